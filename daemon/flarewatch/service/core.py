"""The engine with all that surrounds it in a daemon, wherever the events come from."""

import logging
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from flarewatch.data.errors import InputError
from flarewatch.data.messages import Message, StreamKey, Tick
from flarewatch.data.records import Record, Status
from flarewatch.engine import Engine
from flarewatch.service import systemd
from flarewatch.service.commands import Command, Forget
from flarewatch.service.metrics import Monitor
from flarewatch.service.outputs import Outputs
from flarewatch.service.saved import Changes, SavedStreams
from flarewatch.service.setup import load_setup
from flarewatch.service.silence import Silence
from flarewatch.service.supervisor import Identity, Supervisor, Unsaved, identities

log = logging.getLogger(__name__)

NEED_RESTART = ("kafka", "metrics", "output", "watch")
FILE_PATIENCE = 2400.0  # seconds; longer than a run, since a file comes only when its run is over
REFRESH_SECONDS = 0.5
REFRESH_SHARE = 0.03  # of the time, which many streams would otherwise exceed
COMPLAINT_SECONDS = 10.0
STATE_LINES = 100  # for one refresh; a flood of new names must not become a flood in the log


class Service:
    """What the loops on Kafka and on a folder share.

    Signal handlers only set `stopping` and `reload_wanted`; all work is the loop's.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.config, model, self._baselines = load_setup(path)
        self._identities = identities(self.config)
        self.model = model
        self.engine = Engine(self.config, model, self._baselines)
        self.feature_sets: tuple[tuple[str, ...], ...] = (model.features,) if model else ()
        self.monitor = Monitor()
        self.problems = self.monitor.problems
        self.supervisor = Supervisor(self.engine, self.problems, self.identity, self._is_configured)
        self.silence = Silence(FILE_PATIENCE if self.config.watch else self.config.kafka.idle_after)
        self.outputs = Outputs(self.config, self.monitor)
        self.stopping = self.reload_wanted = False
        self._statuses: dict[StreamKey, Status] = {}
        self._complained = self._next_refresh = -math.inf

    def identity(self, key: StreamKey) -> Identity:
        """The same for all spellings of a stream, even before it exists."""
        return self._identities(key)

    def _is_configured(self, key: StreamKey) -> bool:
        named = (key._replace(target=target) for target in self.config.targets)
        return self.identity(key) in map(self.identity, named)

    def process(self, message: Message) -> list[Record]:
        """Raises `InputError` for a message that cannot be used, which then has no effect."""
        records = self.supervisor.process(message)
        self._hear(message)
        return records

    def process_all(self, messages: Iterable[Message]) -> list[Record]:
        """All of them, or else none and `InputError`."""
        latest: dict[StreamKey, Message] = {}

        def noted() -> Iterator[Message]:
            for message in messages:
                latest[message.stream] = message
                yield message

        records = self.supervisor.process_all(noted())
        for message in latest.values():
            self._hear(message)
        return records

    def _hear(self, message: Message) -> None:
        if not isinstance(message, Tick):
            key = self.engine.stream_of(message.stream)
            if key in self.engine.streams:
                self.silence.hear(key)

    def obey(self, command: Command) -> None:
        """Carry out an operator's command."""
        key = command.stream
        key = key if key in self.engine.streams else self.engine.stream_of(key)
        if key not in self.engine.streams:
            raise InputError("there is no such stream. See `flarewatch streams list`.")
        if isinstance(command, Forget):
            self.supervisor.forget(key)
        else:
            self.supervisor.reset(key)
        self.silence.forget(key)
        log.warning("%s/%s: done as commanded: %s", *key, type(command).__name__.lower())

    def ticks(self, seen_until: float) -> list[Tick]:
        """For the streams that were silent up to this monotonic time."""
        return [t for t in self.silence.ticks(seen_until) if t.stream in self.engine.streams]

    def changes(self, groups: Iterable[Unsaved]) -> Changes:
        changes = self.supervisor.changes(groups)
        for key, snapshot in changes.snapshots.items():
            if snapshot is None:
                self.silence.forget(key)
            changes.heard[key] = self.silence.wall_time(key)
        return changes

    def load(self, streams: SavedStreams) -> None:
        self.supervisor.load(streams)
        for key, saved in streams.items():
            if (stream := self.engine.streams.get(key)) and stream.intake is not None:
                self.silence.hear(key, saved.heard)
            if stream and (status := self.supervisor.status(key)):
                self.monitor.inherit(key, status)

    def unload(self) -> None:
        """Drop every stream, saved or not."""
        self.supervisor.clear()
        for key in list(self.silence.heard):
            self.silence.forget(key)
        self._statuses = {}
        self.monitor.show({}, {})

    def deliver(self, records: Sequence[Record], again: bool = False) -> None:
        """Hand on committed records. `again` if a crash may have come before or after."""
        self.outputs.add(records, again)
        if not again:
            self.monitor.count(records, self.config.windows.step)

    def refuse(self, reason: str) -> None:
        self.monitor.dead_letters += 1
        if time.monotonic() > self._complained + COMPLAINT_SECONDS:
            self._complained = time.monotonic()
            log.warning("Refused (%d so far): %s", self.monitor.dead_letters, reason)

    def alive(self) -> None:
        """The loop calls this between messages, and only while it reaches its input."""
        if (began := time.monotonic()) > self._next_refresh:
            first = self.monitor.alive_at == -math.inf
            self._refresh()
            now = self.monitor.alive_at = time.monotonic()
            self._next_refresh = now + min(max(REFRESH_SECONDS, (now - began) / REFRESH_SHARE), 10)
            if first or self.monitor.healthy:
                systemd.notify("READY=1" if first else "WATCHDOG=1")

    def _refresh(self) -> None:
        statuses = {key: s for key in self.engine.streams if (s := self.supervisor.status(key))}
        changed = [
            (key, status)
            for key, status in statuses.items()
            if key not in self._statuses or self._statuses[key].state != status.state
        ]
        for key, status in changed[:STATE_LINES]:
            reason = f": {status.reason}" if status.reason else ""
            log.info("%s/%s is %s%s", *key, status.state, reason)
        self._statuses = statuses
        self.monitor.version += bool(changed)
        self.monitor.show(statuses, self.silence.heard)
        self.outputs.tidy(statuses, self.engine, self._baselines or {})

    def reload(self) -> None:
        """Only while all streams are saved: no journal is to be repeated under other settings."""
        self.reload_wanted = False
        try:
            config, model, baselines = load_setup(self._path)
            for key in NEED_RESTART:
                if getattr(config, key) != getattr(self.config, key):
                    raise InputError(f"{self._path}: `{key}` has changed. That needs a restart.")
            self.engine.reconfigure(config, model, baselines)
        except InputError as error:
            log.error("Keeping the old configuration and model. %s", error)
            self.monitor.reload_failed = True
            return
        self.config, self._baselines, self.monitor.reload_failed = config, baselines, False
        self.model, self._identities = model, identities(config)
        if model:  # the newest comes last
            older = (names for names in self.feature_sets if names != model.features)
            self.feature_sets = (*older, model.features)
        self.outputs.reconfigure(config)
        log.info("Reloaded %s, model %s", self._path, model.id if model else "none")

    def close(self) -> None:
        if self._statuses:
            self._refresh()
        self.outputs.close()
