"""The engine under supervision: an error in it costs one message or one stream, never the rest.

Between commits the supervisor keeps each stream's saved state and a journal of what has happened
since. After an error it restores the streams that were touched, and repeats their journal.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache, partial

import msgspec

from flarewatch.config.analysis import Analysis
from flarewatch.config.targets import catalogue_for
from flarewatch.data.errors import InputError, LaterReleaseError
from flarewatch.data.messages import Events, Message, RunStart, StreamKey
from flarewatch.data.names import plain_name
from flarewatch.data.records import Record, Status
from flarewatch.engine import MAX_STREAMS, Engine
from flarewatch.service.problems import Problems
from flarewatch.service.saved import Changes, SavedStreams

ERRORS_BEFORE_RESET = 3
"""After so many in a row, the fault lies in the stream's state rather than in its messages."""

EVENTS_WORTH_KEEPING = 1000
"""A stream with fewer may be a mistyped name, and makes way when the table is full."""

EVICTED_SHARE = 0.1


type Identity = tuple[str, str]
"""What all spellings of a stream have in common."""


def identities(config: Analysis) -> Callable[[StreamKey], Identity]:
    """The function that gives them under this configuration."""
    catalogue = catalogue_for(config.targets)

    @lru_cache(maxsize=2 * MAX_STREAMS)
    def identity(key: StreamKey) -> Identity:
        return plain_name(key.telescope), catalogue.identity(key.target)

    return identity


@dataclass(eq=False)
class Unsaved:
    """What has happened to some streams since they were saved.

    Streams that one message has touched, such as the sources in a field, share one of these. They
    are saved together, and restored together.

    Attributes:
        journal: Each action on the engine.
    """

    keys: set[StreamKey] = field(default_factory=set)
    history: dict[tuple[StreamKey, str], bytes | None] = field(default_factory=dict)
    journal: list[Callable[[], object]] = field(default_factory=list)


class Supervisor:
    """The only one that changes the daemon's engine.

    Attributes:
        is_configured: Whether the configuration names a stream's target.
    """

    def __init__(
        self,
        engine: Engine,
        problems: Problems,
        identity: Callable[[StreamKey], Identity],
        is_configured: Callable[[StreamKey], bool],
    ) -> None:
        self.engine = engine
        self.saved: SavedStreams = {}
        self.unsaved: dict[Identity, Unsaved] = {}
        self.problems = problems
        self._identity, self._is_configured = identity, is_configured
        self._errors: Counter[StreamKey] = Counter()
        self._crowded = False

    def load(self, streams: SavedStreams) -> None:
        self.saved |= streams
        for key in streams:
            self._restore(key)

    def rewind(self, changes: Changes) -> None:
        """Put the streams into a state that they were saved in. All must be saved at present."""
        changes.apply(self.saved)
        for key in changes.snapshots:
            self._restore(key)

    def clear(self) -> None:
        for key in {*self.engine.stored_keys, *self.saved}:
            self.engine.forget(key)
        self.saved = {}
        self.unsaved.clear()

    def process(self, message: Message) -> list[Record]:
        """Raises `InputError` for a message that cannot be used, which then has no effect."""
        self._make_room(message)
        action = partial(self.engine.process, message)
        try:
            records = _publishable(action())
        except Exception as error:
            self._roll_back(self.engine.take_changed())
            raise self._refusal(message, error) from error
        self._note(action)
        if self._errors and isinstance(message, Events) and len(message):
            self._errors.pop(self.engine.stream_of(message.stream), None)
        return records

    def process_all(self, messages: Iterable[Message]) -> list[Record]:
        """All or none of them, for input too large for the journal. Save straight afterwards."""
        records: list[Record] = []
        message = None
        try:
            for message in messages:
                self._make_room(message)
                records += _publishable(self.engine.process(message))
        except Exception as error:
            self._roll_back(self.engine.take_changed())
            raise self._refusal(message, error) from error
        self._note(lambda: None)
        return records

    def reset(self, key: StreamKey) -> None:
        """Start a stream afresh, with its history."""
        history = dict(self.saved[key].history) if key in self.saved else {}
        for (owner, name), chunk in self._unsaved_of({key}).history.items():
            if owner == key and chunk is None:
                history.pop(name, None)
            elif owner == key and chunk is not None:
                history[name] = chunk
        action = partial(self.engine.reset, key, history)
        try:
            action()
        except Exception as error:
            self._report(key, "its history cannot be used, so it starts without", error)
            self.forget(key)
        else:
            self._note(action)

    def forget(self, key: StreamKey) -> None:
        """Remove a stream and its history."""
        self.engine.forget(key)
        unsaved = self._unsaved_of({key})
        names = [name for owner, name in unsaved.history if owner == key]
        names += self.saved[key].history if key in self.saved else []
        unsaved.history |= dict.fromkeys((key, name) for name in names)
        self._note(partial(self.engine.forget, key), {key})
        self._crowded = False

    def status(self, key: StreamKey) -> Status | None:
        try:
            return self.engine.status(key)
        except Exception as error:
            self._report(key, "its status is unknown", error)
            return None

    def changes(self, groups: Iterable[Unsaved]) -> Changes:
        """What is to be saved of these streams. Call `confirm` once it is."""
        try:
            chunks = self.engine.take_history()
        except Exception as error:
            chunks = []
            self.problems.happened("engine_error", f"History is not saved: {error!r}", error)
        for key, name, chunk in chunks:
            self._unsaved_of({key}).history[key, name] = chunk
        changes, present = Changes(), set(self.engine.stored_keys)
        for unsaved in groups:
            for key in sorted(unsaved.keys):
                if key in present or key in self.saved:
                    changes.snapshots[key] = self._snapshot(key) if key in present else None
            changes.history |= unsaved.history
        return changes

    def confirm(self, groups: Iterable[Unsaved], changes: Changes) -> None:
        changes.apply(self.saved)
        for unsaved in groups:
            for key in unsaved.keys:
                self.unsaved.pop(self._identity(key), None)

    def _unsaved_of(self, keys: set[StreamKey]) -> Unsaved:
        """The one that these streams share from now on."""
        known = {self.unsaved[name] for name in map(self._identity, keys) if name in self.unsaved}
        shared = known.pop() if known else Unsaved()
        for other in known:
            keys = keys | other.keys
            shared.history |= other.history
            shared.journal += other.journal
        for key in keys - shared.keys:
            shared.keys.add(key)
            self.unsaved[self._identity(key)] = shared
        return shared

    def _note(self, action: Callable[[], object], touched: set[StreamKey] | None = None) -> None:
        if touched := touched or self.engine.take_changed():
            self._unsaved_of(touched).journal.append(action)

    def _roll_back(self, keys: set[StreamKey]) -> None:
        """Put these streams back to where the journal ends, with those that they share it with."""
        unsaved = self._unsaved_of(keys)
        for key in list(unsaved.keys):
            self._restore(key)
        for action in list(unsaved.journal):
            try:
                action()
            except Exception as error:
                self._report(min(unsaved.keys), "its latest data are lost", error)
        self.engine.take_changed()

    def _restore(self, key: StreamKey) -> None:
        self.engine.forget(key)
        if (saved := self.saved.get(key)) is not None:
            try:
                self.engine.restore(saved.snapshot, saved.history)
            except LaterReleaseError:
                raise
            except Exception as error:
                self._report(key, "its saved state is damaged, so it starts afresh", error)
                self.reset(key)

    def _snapshot(self, key: StreamKey) -> bytes | None:
        try:
            return self.engine.snapshot(key)
        except Exception as error:
            self._report(key, "it cannot be saved, and goes back to its last saved state", error)
            self._restore(key)
            return self.saved[key].snapshot if key in self.saved else None

    def _refusal(self, message: Message | None, error: Exception) -> InputError:
        if isinstance(error, InputError):
            return InputError(str(error))
        if message is not None:
            key = self.engine.stream_of(message.stream)
            self._errors[key] += 1
            if self._errors[key] >= ERRORS_BEFORE_RESET and key in self.engine.streams:
                del self._errors[key]
                self._report(key, "it starts afresh, with its history", error)
                self.reset(key)
            else:
                self._report(key, "a message is lost", error)
        return InputError(f"it caused an internal error, {error!r}. Please report that.")

    def _report(self, key: StreamKey, consequence: str, error: Exception) -> None:
        text = f"Internal error in {'/'.join(key)}: {consequence}. {error!r}"
        self.problems.happened("engine_error", text, error)

    def _make_room(self, message: Message) -> None:
        """A full table loses its slightest streams, so that typing errors lock nobody out."""
        engine = self.engine
        if len(engine.streams) < MAX_STREAMS or not isinstance(message, Events | RunStart):
            return
        if self._crowded or engine.stream_of(message.stream) in engine.streams:
            return
        slight = sorted(
            (self._is_configured(key), status.accepted, key)
            for key in engine.streams
            if (status := self.status(key))
            and status.accepted < EVENTS_WORTH_KEEPING
            and status.episode is None
        )[: int(EVICTED_SHARE * MAX_STREAMS)]
        for *_, key in slight:
            self.forget(key)
        self._crowded = not slight
        self.problems.happened(
            "streams_full",
            f"There are {MAX_STREAMS} streams, so {len(slight)} with few events were forgotten. "
            "Is `target` really a name? See `flarewatch streams list`.",
        )


def _publishable(records: list[Record]) -> list[Record]:
    """One that cannot be encoded must fail here, and not in the commit of all streams."""
    msgspec.json.encode(records)
    return records
