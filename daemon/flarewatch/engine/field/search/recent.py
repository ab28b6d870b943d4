"""A field's latest events, kept to date a find, to measure it, and to draw it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from csea.arrays import Floats, Integers
from csea.sky.events import pack, place, unpack
from csea.sky.pixels import Pixels
from flarewatch.engine.field.search.layout import Frame
from flarewatch.engine.steps import SkyEvents, Slice

MOST_EVENTS = 3000
MOST_SLICES = 200


class Placed(NamedTuple):
    """Events in a frame."""

    x: Floats
    y: Floats
    band: Integers
    pixel: Integers


class RecalledSlice(NamedTuple):
    """A `PackedSlice` with its events back on the sky."""

    start: float
    stop: float
    livetime: float
    events: SkyEvents


class PackedSlice(Struct, frozen=True):
    """`rows` holds the events, as `csea.sky.events.pack` gives them.

    Late events come in a slice of their own, which has no live time.
    """

    start: float
    stop: float
    livetime: float
    rows: Integers

    @classmethod
    def of(cls, step: Slice, frame: Frame) -> PackedSlice:
        events, dataset = step.sky, step.new
        assert events is not None
        rows = pack(
            events.ra, events.dec, events.energy, events.cell, (*frame.anchor,), frame.centre
        )
        return cls(float(dataset.start), float(dataset.stop), float(dataset.livetime), rows)

    def placed(self, pixels: Pixels) -> Placed:
        return Placed(*place(self.rows, pixels.half))

    def recalled(self, frame: Frame) -> RecalledSlice:
        """Each event gets the middle of the slice as its time."""
        x, y, energy, cell = unpack(self.rows)
        time = np.full(len(x), (self.start + self.stop) / 2)
        events = SkyEvents(time, *frame.unproject(x, y), energy, cell)
        return RecalledSlice(self.start, self.stop, self.livetime, events)

    def __len__(self) -> int:
        return int(self.rows.shape[1])


def placed(slices: Sequence[PackedSlice], pixels: Pixels) -> Placed:
    return Placed(*place(np.concatenate([piece.rows for piece in slices], axis=1), pixels.half))


class RecentEvents(Struct):
    """The latest slices, in order of arrival.

    Attributes:
        events: How many they hold.
        fresh, fresh_events: The last so many slices are not in the background model yet.
        forgotten: Whether any slice has been dropped.
    """

    slices: list[PackedSlice] = []
    events: int = 0
    fresh: int = 0
    fresh_events: int = 0
    forgotten: bool = False

    @property
    def full(self) -> bool:
        """Whether the fresh slices alone fill it."""
        return self.fresh_events >= MOST_EVENTS or self.fresh >= MOST_SLICES

    def add(self, piece: PackedSlice) -> None:
        self.slices.append(piece)
        self.events += (n := len(piece))
        self.fresh, self.fresh_events = self.fresh + 1, self.fresh_events + n
        while len(self.slices) > self.fresh and (
            len(self.slices) > MOST_SLICES or self.events - len(self.slices[0]) > MOST_EVENTS
        ):
            self.events -= len(self.slices.pop(0))
            self.forgotten = True

    @property
    def learned(self) -> list[PackedSlice]:
        return self.slices[: len(self.slices) - self.fresh]

    def take_fresh(self) -> list[PackedSlice]:
        fresh = self.slices[len(self.slices) - self.fresh :]
        self.fresh = self.fresh_events = 0
        return fresh
