"""A field's latest events, kept to date a find, to measure it, and to draw it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from csea.arrays import Floats, Integers
from csea.sky.pixels import BAND_EDGES, BANDS, Pixels
from flarewatch.engine.field.search.layout import Frame
from flarewatch.engine.steps import SkyEvents, Slice

MOST_EVENTS = 3000
MOST_SLICES = 200

UNIT = 0.0005
"""Of the stored degrees and log10 energies, which then fit into 16 bits."""

_UNITS_IN_BAND = round((BAND_EDGES[1] - BAND_EDGES[0]) / UNIT)
_LOWEST = round(BAND_EDGES[0] / UNIT)


class Placed(NamedTuple):
    """Events in a frame."""

    x: Floats
    y: Floats
    band: Integers
    pixel: Integers


class PackedSlice(Struct, frozen=True):
    """`rows` holds the events' x, y and log10 energy in `UNIT`, and their cells."""

    start: float
    stop: float
    livetime: float
    rows: Integers

    @classmethod
    def of(cls, step: Slice, frame: Frame) -> "PackedSlice":
        sky, dataset = step.sky, step.dataset
        assert sky is not None
        measures = np.array([*frame.project(sky.ra, sky.dec), np.log10(sky.energy)])
        rows = np.empty((4, len(sky.time)), np.int16)
        rows[:3], rows[3] = np.floor(np.minimum(np.maximum(measures, -16), 16) / UNIT), sky.cell
        return cls(dataset.start, dataset.stop, dataset.livetime, rows)

    def __len__(self) -> int:
        return int(self.rows.shape[1])


def placed(slices: Sequence[PackedSlice], pixels: Pixels) -> Placed:
    rows = np.concatenate([piece.rows for piece in slices], axis=1)
    x, y = (rows[:2] + 0.5) * UNIT
    band = (rows[2].astype(np.intp) - _LOWEST) // _UNITS_IN_BAND
    return Placed(x, y, np.minimum(np.maximum(band, 0), BANDS - 1), pixels.index(x, y))


def unpacked(slices: Sequence[PackedSlice], frame: Frame) -> SkyEvents:
    """Each event gets the middle of its slice as its time."""
    rows = np.concatenate([piece.rows for piece in slices], axis=1)
    x, y, log10_energy = (rows[:3] + 0.5) * UNIT
    time = np.repeat([(piece.start + piece.stop) / 2 for piece in slices], list(map(len, slices)))
    return SkyEvents(time, *frame.unproject(x, y), 10**log10_energy, rows[3].astype(np.intp))


class RecentEvents(Struct):
    """The latest slices, in order of arrival.

    Attributes:
        events: How many they hold.
        fresh, fresh_events: The last so many slices are not in the background model yet.
    """

    slices: list[PackedSlice] = []
    events: int = 0
    fresh: int = 0
    fresh_events: int = 0

    @property
    def full(self) -> bool:
        """Whether the fresh slices alone fill it."""
        return self.fresh_events >= MOST_EVENTS or self.fresh >= MOST_SLICES

    def add(self, piece: PackedSlice) -> None:
        self.slices.append(piece)
        self.events += len(piece)
        self.fresh, self.fresh_events = self.fresh + 1, self.fresh_events + len(piece)
        while len(self.slices) > self.fresh and (
            len(self.slices) > MOST_SLICES or self.events - len(self.slices[0]) > MOST_EVENTS
        ):
            self.events -= len(self.slices.pop(0))

    def take_fresh(self) -> list[PackedSlice]:
        fresh = self.slices[len(self.slices) - self.fresh :]
        self.fresh = self.fresh_events = 0
        return fresh
