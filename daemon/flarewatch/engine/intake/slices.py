"""A slice that is still taking events. Its sums are whole numbers, so batching cannot matter."""

import math
from operator import add
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from csea.arrays import Floats, Integers
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.intake.selection import CUTS, Scored
from flarewatch.engine.steps import EventsCounted, ImageSample, SkyEvents

SAMPLED_IMAGES = 8
ON, OFF = 0, 1
_NO_SKY = np.zeros((5, 0))

Rows = slice | Integers


class SliceGrid(NamedTuple):
    """Where slices begin and end: on multiples of `length`, and before `fine_until` each second."""

    length: int
    fine_until: float = 0.0

    def start(self, time: float) -> int:
        return int(time if time < self.fine_until else time // self.length * self.length)

    def stop(self, time: float) -> int:
        return self.start(time) + (1 if time < self.fine_until else self.length)


class OpenSlice(Struct):
    """The events so far of a few seconds.

    Attributes:
        counts: An ON and an OFF row of cells, followed by the `CUTS`.
        seen, first, last: For ON and for OFF, the number of events and their extent in time.
            Events that fail a cut still show that the telescope was live.
        implausible: The events whose energy looks like GeV.
        n_outside, of_background: See `ImageSample`.
        kept: Columns of single events, if they have directions or their contributions are wanted.
    """

    counts: Integers
    seen: list[int] = field(default_factory=lambda: [0, 0])
    first: list[float] = field(default_factory=lambda: [math.inf, math.inf])
    last: list[float] = field(default_factory=lambda: [-math.inf, -math.inf])
    implausible: int = 0
    zenith_millidegrees: int = 0
    n_zenith: int = 0
    n_outside: int = 0
    of_background: list[list[float]] = []
    kept: list[Floats] = []

    @classmethod
    def empty(cls, conditions: Conditions) -> OpenSlice:
        return cls(np.zeros((2, len(conditions.usable) + len(CUTS)), dtype=np.int64))

    @property
    def on_off(self) -> Integers:
        return self.counts[:, : -len(CUTS)]

    @property
    def cut(self) -> list[int]:
        """The events left out, by their reason in `CUTS`."""
        return list(map(add, *self.counts[:, -len(CUTS) :].tolist(), strict=True))

    @property
    def zenith(self) -> float | None:
        return self.zenith_millidegrees / self.n_zenith / 1000 if self.n_zenith else None

    def add(self, scored: Scored, rows: Rows, keep_events: bool) -> None:
        """Count these rows of a batch. A range of rows is in time order."""
        counts, time = self.counts, scored.events.time[rows]
        counts += np.bincount(scored.bin[rows], minlength=counts.size).reshape(2, -1)
        # For the few events of a slice, searching bytes is many times faster than numpy.
        if isinstance(rows, slice):
            regions = scored.on[rows].tobytes()
        else:
            time, regions = np.sort(time), scored.on[rows[time.argsort()]].tobytes()
        for region, byte in (ON, True), (OFF, False):
            if (first := regions.find(byte)) >= 0:
                self.seen[region] += regions.count(byte)
                self.first[region] = min(self.first[region], time.item(first))
                self.last[region] = max(self.last[region], time.item(regions.rfind(byte)))
        if scored.implausible is not None:
            self.implausible += int(np.count_nonzero(scored.implausible[rows]))
        if scored.millidegrees is not None:
            n = int(np.count_nonzero(millidegrees := scored.millidegrees[rows]))
            self.zenith_millidegrees += int(np.add.reduce(millidegrees)) - n
            self.n_zenith += n
        if scored.outside is not None:
            self.n_outside += scored.outside[rows].tobytes().count(True)
            if False in regions:
                self._add_images(scored, rows)
        if keep_events or scored.events.ra is not None:
            columns = scored.columns[:, rows]
            self.kept.append(columns if scored.all_counted else columns[:, scored.counted[rows]])

    def images(self) -> ImageSample:
        of_background = np.array(self.of_background, float) if self.of_background else None
        return ImageSample(self.zenith, self.n_outside, of_background)

    def sky_events(self) -> SkyEvents:
        columns = self.kept[0] if len(self.kept) == 1 else np.hstack([_NO_SKY, *self.kept])
        if np.count_nonzero(columns[0, 1:] <= columns[0, :-1]):
            columns = columns.take(np.lexsort(columns[::-1]), axis=1)
        time, ra, dec, energy, cell = columns
        return SkyEvents(time, ra, dec, energy, cell.astype(np.intp))

    def counted_events(self) -> EventsCounted:
        time, on, cell = np.concatenate(self.kept, axis=1)
        return EventsCounted(time, on.astype(bool), cell.astype(np.intp))

    def _add_images(self, scored: Scored, rows: Rows) -> None:
        wanted, at = scored.background[rows].tobytes(), -1
        while len(self.of_background) < SAMPLED_IMAGES and (at := wanted.find(True, at + 1)) >= 0:
            row = rows.start + at if isinstance(rows, slice) else rows[at]
            self.of_background.append([column.item(row) for column in scored.features])


def add_to_slices(
    slices: dict[int, OpenSlice], scored: Scored, rows: Rows, grid: SliceGrid, keep_events: bool
) -> list[OpenSlice]:
    """Count these rows in the slices of their times, and return those. The keys are starts."""
    time = scored.events.time[rows]
    start = grid.start(time.item(0))
    if isinstance(rows, slice) and time.item(-1) < grid.stop(start):
        parts: list[tuple[int, Rows]] = [(start, rows)]
    else:
        index = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        length = np.where(time < grid.fine_until, 1, grid.length)
        starts = (time // length * length).astype(np.int64)
        parts = [(start, index[starts == start]) for start in np.unique(starts).tolist()]
    for start, part in parts:
        if start not in slices:
            slices[start] = OpenSlice.empty(scored.conditions)
        slices[start].add(scored, part, keep_events)
    return [slices[start] for start, _ in parts]
