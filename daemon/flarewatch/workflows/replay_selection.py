"""The part of an archive that `--target`, `--since` and `--until` select."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from flarewatch.data.catalogue import Catalogue
from flarewatch.data.errors import InputError
from flarewatch.data.messages import (
    EARLIEST_TIME,
    LATEST_TIME,
    Events,
    Message,
    RunStart,
    RunStop,
    StreamKey,
)

FIELD_RADIUS = 5.0
"""Degrees from its pointing beyond which no camera's run can hold a source."""

LONGEST_RUN = 86400.0
MJD_OF_1970 = 40587


def parse_time(text: str) -> float:
    """Unix seconds from ISO 8601, which is UTC unless it says otherwise, or from an MJD."""
    try:
        if text.partition(".")[0].isdigit() and len(text.partition(".")[0]) == 5:
            time = (float(text) - MJD_OF_1970) * 86400
        else:
            moment = datetime.fromisoformat(text)
            time = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError:
        time = math.nan
    if not EARLIEST_TIME <= time <= LATEST_TIME:
        raise InputError(
            f"{text!r} is no time between 1980 and 2100. "
            "Give 2006-07-29, 2006-07-29T21:30 (both UTC), or an MJD such as 53945.9."
        )
    return time


class Selection:
    """Some targets, or all, from `since` up to but not including `until`.

    A target may lie in the field of a run that is named after another. Such runs are kept, and
    it is the records of their other sources that are left out.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        targets: Sequence[str] = (),
        since: str | None = None,
        until: str | None = None,
    ) -> None:
        self._catalogue, self.targets = catalogue, targets
        self._identities = {catalogue.identity(name) for name in targets}
        self._since = -math.inf if since is None else parse_time(since)
        self._until = math.inf if until is None else parse_time(until)
        if self._since >= self._until:
            raise InputError(f"nothing lies between {since} and {until}. Swap them.")
        self._timed = since is not None or until is not None
        self.narrows = self._timed or bool(targets)

    def has_target(self, name: str) -> bool:
        return not self._identities or self._catalogue.identity(name) in self._identities

    def may_hold(self, run: RunStart) -> bool:
        """Whether a run is worth reading, going by its announcement alone."""
        if not self._since - LONGEST_RUN < run.start < self._until:
            return False
        if self.has_target(run.stream.target):
            return True
        if run.pointing_ra is None or run.pointing_dec is None:
            return False
        in_field = self._catalogue.within(run.pointing_ra, run.pointing_dec, FIELD_RADIUS)
        return any(self.has_target(source.name) for source in in_field)

    def holds_whole(self, run: RunStart, stop: float) -> bool:
        return self.may_hold(run) and self._since <= run.start and stop <= self._until

    def apply(self, messages: Iterable[Message]) -> Iterator[Message]:
        """A run that straddles `since` or `until` is cut there."""
        if not self.narrows:
            yield from messages
            return
        # A run's announcement is held back until something shows that it reaches `since`.
        held: dict[StreamKey, RunStart] = {}
        kept: dict[StreamKey, bool] = {}
        for message in messages:
            key = message.stream
            if isinstance(message, RunStart):
                held[key] = replace(message, start=max(message.start, self._since))
                kept[key] = self.may_hold(held[key])
            elif self._keeps(message, kept.get(key)) and (part := self._cut(message)) is not None:
                if key in held:
                    yield held.pop(key)
                yield part
            if isinstance(message, RunStop):
                held.pop(key, None)
                kept.pop(key, None)

    def _keeps(self, message: Message, run_is_kept: bool | None) -> bool:
        if run_is_kept is not None:
            return run_is_kept
        has_directions = isinstance(message, Events) and message.ra is not None
        return has_directions or self.has_target(message.stream.target)

    def _cut(self, message: Message) -> Message | None:
        if isinstance(message, RunStop):
            stop = min(message.stop, self._until)
            return replace(message, stop=stop) if stop > self._since else None
        if isinstance(message, Events) and self._timed:
            inside = (message.time >= self._since) & (message.time < self._until)
            if not inside.any():
                return None
            return message if inside.all() else message[inside]
        return message
