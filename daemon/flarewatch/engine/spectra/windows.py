"""Sliding windows in event time. They end on multiples of the step, and span run gaps."""

import math

from msgspec import Struct

from flarewatch.engine.dataset import OnOffDataset, total


class SlidingWindows(Struct):
    """
    Attributes:
        blocks: Datasets by the time at which their block ends, as far back as is needed.
        due: The end of the window that holds the newest slice, unless it has been closed.
        closed: The ends of tonight's closed windows, from the latest that overlaps no later one.
        published: The end of the last window of all. None is published twice.
    """

    length: float
    step: float
    blocks: dict[int, OnOffDataset] = {}
    due: float | None = None
    closed: list[float] = []
    published: float = 0.0

    def add(self, piece: OnOffDataset) -> None:
        block = math.gcd(int(self.length), int(self.step))
        end = int(piece.start // block + 1) * block
        self.blocks[end] = self.blocks[end] + piece if end in self.blocks else piece
        stop = (piece.start // self.step + 1) * self.step
        if stop > self.published:
            self.due = stop

    def close(self) -> float:
        """Close the due window, and return its end."""
        assert self.due is not None
        stop, self.due = self.due, None
        self.closed.append(stop)
        self.published = stop
        oldest = self.previous(stop) or self.closed[0]
        self.closed = [end for end in self.closed if end >= oldest]
        self.blocks = {end: b for end, b in self.blocks.items() if end > oldest - self.length}
        return stop

    def previous(self, stop: float) -> float | None:
        """The end of the latest window that does not overlap the one that ends at `stop`."""
        return max((end for end in self.closed if end <= stop - self.length), default=None)

    def dataset(self, stop: float) -> OnOffDataset:
        return total(b for end, b in self.blocks.items() if stop - self.length < end <= stop)
