"""Which time has been handed on as live. All other time is still open to late data."""

import math
from bisect import bisect_right
from operator import attrgetter

from msgspec import Struct

MAX_INTERVALS = 64
MAX_MARKERS = 120
MARKER_SPACING = 60.0  # s

_START = attrgetter("start")


class Interval(Struct):
    """An unbroken stretch of live time.

    Attributes:
        first_event: The time of one of its first events; see `Coverage.markers`.
        forgotten_until: Up to this time, a late event cannot be told from a repeated one.
    """

    start: float
    stop: float
    first_event: float = math.inf
    forgotten_until: float = -math.inf


class Coverage(Struct):
    """The live intervals, in time order.

    Attributes:
        markers: The exact times of some recent events. Data that are sent again have these too,
            while data that lack them show that the clock was wrong the first time.
    """

    intervals: list[Interval] = []
    markers: list[float] = []

    def add(self, start: float, stop: float, first_event: float) -> None:
        """`first_event` is infinite for a stretch without events."""
        index = self._after(start)
        if not index or self.intervals[index - 1].stop < start:
            self.intervals.insert(index, Interval(start, stop))
            index += 1
        interval = self.intervals[index - 1]
        interval.stop = max(interval.stop, stop)
        interval.first_event = min(interval.first_event, first_event)
        if first_event < math.inf and (
            not self.markers or abs(first_event - self.markers[-1]) > MARKER_SPACING
        ):
            self.markers = [*self.markers[1 - MAX_MARKERS :], first_event]
        if len(self.intervals) > MAX_INTERVALS:
            # Closing the oldest gap can refuse very late data, but never counts any twice.
            oldest, following = self.intervals[0], self.intervals.pop(1)
            oldest.stop = oldest.forgotten_until = following.stop

    def at(self, time: float) -> Interval | None:
        index = self._after(time)
        return (
            self.intervals[index - 1] if index and time < self.intervals[index - 1].stop else None
        )

    def gap_around(self, time: float) -> tuple[float, float]:
        """The ends of the live time before and after a time that is not covered."""
        if self.intervals and self.intervals[-1].start <= time:
            return self.intervals[-1].stop, math.inf
        index = self._after(time)
        before = self.intervals[index - 1].stop if index else -math.inf
        return before, self.intervals[index].start if index < len(self.intervals) else math.inf

    def marker_after(self, time: float, interval: Interval) -> float:
        later = (m for m in (interval.first_event, *self.markers) if time < m < interval.stop)
        return min(later, default=math.inf)

    def reopen(self, interval: Interval, time: float) -> None:
        """Take back the interval from `time` on, since its data were wrongly stamped."""
        self.markers = [m for m in self.markers if not time <= m < interval.stop]
        interval.stop = time
        if time <= interval.start:
            self.intervals.remove(interval)

    def forget_events(self, first: float, last: float) -> None:
        """Events between these times are no longer remembered."""
        for interval in self.intervals:
            if interval.start <= last and first < interval.stop:
                interval.forgotten_until = max(interval.forgotten_until, min(last, interval.stop))

    def _after(self, time: float) -> int:
        if self.intervals and self.intervals[-1].start <= time:
            return len(self.intervals)
        return bisect_right(self.intervals, time, key=_START)
