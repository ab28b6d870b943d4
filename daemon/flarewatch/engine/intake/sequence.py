"""Events that follow each other in time. The engine has no clock, so only they can tell the time.

An event that does not follow any sequence begins a new one, which is tentative: the next night, a
late file and a wrong clock all look like that at first. It is confirmed once it has carried on for
a while, and dropped if another sequence carries on instead.
"""

import math

from msgspec import Struct, field

from flarewatch.engine.conditions import Conditions
from flarewatch.engine.intake.slices import OpenSlice

NEAR = 60.0
"""An event follows a sequence if it is at most so many seconds ahead, or a usual lull."""

CONFIRMATION = 25.0
"""Seconds of events that confirm a tentative sequence, or refute it if they are another's."""


class EventSequence(Struct):
    """A sequence of events with its open slices.

    Attributes:
        observation: Its name.
        directions: Whether the events have them.
        sliced_until: Where the open slices begin.
        newest: The latest ON and the latest OFF event.
        handed: Likewise before `sliced_until`, or else the time at which slicing began.
        due: When an event makes it worth looking for complete slices again.
        started: Whether slicing has begun. Until then, earlier events can still join.
        alone_since: Since when no other sequence has carried on; infinite if one just has.
        overtaken: The seconds that other sequences have carried on: since its last event if it
            is confirmed, and else since its first.
    """

    observation: str
    conditions: Conditions
    directions: bool
    sliced_until: float
    open: dict[int, OpenSlice] = {}
    newest: list[float] = field(default_factory=lambda: [-math.inf, -math.inf])
    handed: list[float] = field(default_factory=lambda: [-math.inf, -math.inf])
    due: float = -math.inf
    confirmed: bool = False
    started: bool = False
    alone_since: float = math.inf
    overtaken: float = 0.0

    @property
    def front(self) -> float:
        """The time of its latest event."""
        return newest if (newest := max(self.newest)) > -math.inf else self.sliced_until

    @property
    def n_open(self) -> int:
        return sum(sum(piece.seen) for piece in self.open.values())

    def next_event(self, region: int, time: float) -> float:
        """The region's first event in the slices from `time` on; infinite if none has come."""
        if self.newest[region] < time:
            return math.inf
        later = (piece.first[region] for start, piece in self.open.items() if start >= time)
        return min((self.newest[region], *later))

    def absorb(self, later: EventSequence) -> None:
        self.open |= later.open
        self.newest = [max(pair) for pair in zip(self.newest, later.newest, strict=True)]
        self.due, self.overtaken = later.due, 0.0
