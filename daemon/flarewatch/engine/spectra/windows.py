"""Sliding windows in event time. They end on multiples of the step, and span run gaps."""

import math
from collections.abc import Iterable

from msgspec import Struct

from flarewatch.data.nights import NIGHT_GAP
from flarewatch.engine.dataset import OnOffDataset, total

MOST_SERIES = 64
"""Of published windows that are remembered: those that grew last."""


class SlidingWindows(Struct):
    """The windows of one stream, whose observations may arrive in any order, or interleaved.

    Attributes:
        blocks: Datasets by the time at which their block ends, as far as any window needs them.
        filling: For each open observation, the end of the window that holds its newest slice.
        pending: The ends of the windows that have data and are not closed yet.
        closed: The ends of the closed windows that a later one may be compared with, in the order
            in which they closed.
        published: The first and last end of each unbroken series of closed windows. None of these
            is published again.
        now: The time that has passed last. Older observations are being caught up with.
    """

    length: float
    step: float
    blocks: dict[int, OnOffDataset] = {}
    filling: dict[str, float] = {}
    pending: list[float] = []
    closed: list[float] = []
    published: list[tuple[float, float]] = []
    now: float = 0.0

    def add(self, observation: str, piece: OnOffDataset) -> None:
        """A piece without live time holds late events, which count only beside their slice."""
        block = math.gcd(int(self.length), int(self.step))
        end = int(piece.start // block + 1) * block
        if end in self.blocks:
            self.blocks[end] += piece
        elif piece.livetime:
            self.blocks[end] = piece
        stop = (piece.start // self.step + 1) * self.step
        if piece.livetime and self.filling.get(observation) != stop:
            self.filling[observation] = stop
            if stop not in self.pending and not any(a <= stop <= b for a, b in self.published):
                self.pending = sorted([*self.pending, stop])

    def close(self, time: float, observation: str | None = None) -> list[float]:
        """Close the windows that are complete, now that `observation`, or the clock, is at `time`.

        A window is complete once the time has left its last step, in either direction, since a
        clock can be put back. But one that an older observation is filling waits for that one.
        """
        step = self.step
        stops = [stop for stop in self.pending if not stop - step <= time < stop]
        if stops and time < math.inf:
            waiting = {stop for name, stop in self.filling.items() if name != observation}
            if observation is None:
                stops = [s for s in stops if s <= time and (s > self.now or s not in waiting)]
            else:
                stops = [stop for stop in stops if stop not in waiting]
        if observation is None and time < math.inf:
            self.now = time
        for stop in stops:
            self.pending.remove(stop)
            self.closed.append(stop)
            self._publish(stop)
        if stops:
            self._keep_only_for({*stops, max(self.closed), *self.pending, *self.filling.values()})
        return stops

    def disown(self, start: float, stop: float) -> None:
        """Leave out every block that holds any of this time."""
        self.blocks = {e: b for e, b in self.blocks.items() if not b.overlaps(start, stop)}
        self.pending = [end for end in self.pending if self._blocks_of(end)]
        self.closed = [end for end in self.closed if self._blocks_of(end)]
        self.filling = {name: end for name, end in self.filling.items() if end in self.pending}

    def previous(self, stop: float) -> float | None:
        """The end of the latest window of that night that does not overlap this one."""
        dusk, start = stop - NIGHT_GAP, stop - self.length
        return max([end for end in self.closed if dusk < end <= start], default=None)

    def dataset(self, stop: float) -> OnOffDataset:
        return total(self._blocks_of(stop))

    def _blocks_of(self, stop: float) -> list[OnOffDataset]:
        start = stop - self.length
        return [block for end, block in self.blocks.items() if start < end <= stop]

    def _keep_only_for(self, ends: set[float]) -> None:
        """Drop all that these windows, their predecessors and their successors do not need."""
        spans = [(self.previous(end) or end - self.length, end) for end in ends]
        self.closed = _within(self.closed, spans)
        needed = _within(self.blocks, [(first - self.length + 1, last) for first, last in spans])
        self.blocks = {end: self.blocks[end] for end in needed}

    def _publish(self, stop: float) -> None:
        near = [(a, b) for a, b in self.published if a - self.step <= stop <= b + self.step]
        ends = [stop, *(end for series in near for end in series)]
        others = [series for series in self.published if series not in near]
        self.published = [*others[1 - MOST_SERIES :], (min(ends), max(ends))]


def _within[End: (int, float)](ends: Iterable[End], spans: list[tuple[float, float]]) -> list[End]:
    """Those that lie in any of the spans, in their order."""
    ends = list(ends)
    inside = {end for first, last in spans for end in ends if first <= end <= last}
    return [end for end in ends if end in inside]
