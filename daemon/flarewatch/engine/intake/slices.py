"""A slice that is still taking events. Its sums are whole numbers, so batching cannot matter."""

import math

import numpy as np
from msgspec import Struct, field

from csea.arrays import Floats, Integers
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.intake.selection import CUTS, Scored
from flarewatch.engine.steps import EventsCounted, ImageSample, SkyEvents

SAMPLED_IMAGES = 8
ON, OFF = 0, 1

Rows = slice | Integers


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
    of_background: Floats | None = None
    kept: list[Floats] = []

    @classmethod
    def empty(cls, conditions: Conditions) -> "OpenSlice":
        return cls(np.zeros((2, len(conditions.usable) + len(CUTS)), dtype=np.int64))

    @property
    def on_off(self) -> Integers:
        return self.counts[:, : -len(CUTS)]

    @property
    def cut(self) -> list[int]:
        """The events left out, by their reason in `CUTS`."""
        on, off = self.counts[:, -len(CUTS) :].tolist()
        return [a + b for a, b in zip(on, off, strict=True)]

    @property
    def zenith(self) -> float | None:
        return self.zenith_millidegrees / self.n_zenith / 1000 if self.n_zenith else None

    def add(self, scored: Scored, rows: Rows, keep_events: bool) -> None:
        """Count these rows of a batch. A range of rows is in time order."""
        events, counts = scored.events, self.counts
        counts += np.bincount(scored.bin[rows], minlength=counts.size).reshape(2, -1)
        time, on = events.time[rows], scored.on[rows]
        for region, times in enumerate((time[on], time[~on])):
            if len(times):
                ends = (
                    (times[0], times[-1]) if isinstance(rows, slice) else (times.min(), times.max())
                )
                self.seen[region] += len(times)
                self.first[region] = min(self.first[region], float(ends[0]))
                self.last[region] = max(self.last[region], float(ends[1]))
        if scored.implausible is not None:
            self.implausible += int(np.count_nonzero(scored.implausible[rows]))
        counted = scored.counted[rows]
        if events.zenith is not None:
            self._add_zenith(events.zenith[rows][counted])
        if scored.outside is not None:
            self.n_outside += int(np.count_nonzero(scored.outside[rows]))
            self._add_images(scored, rows, np.flatnonzero(counted & ~on))
        if events.ra is not None and events.dec is not None:
            columns = (events.time, events.ra, events.dec, scored.energy, scored.cell)
            self.kept.append(np.array([column[rows] for column in columns], float)[:, counted])
        elif keep_events:
            self.kept.append(np.array([time, on, scored.cell[rows]], float)[:, counted])

    def images(self) -> ImageSample:
        return ImageSample(self.zenith, self.n_outside, self.of_background)

    def sky_events(self) -> SkyEvents:
        columns = np.concatenate(self.kept, axis=1) if self.kept else np.zeros((5, 0))
        if not (columns[0, 1:] > columns[0, :-1]).all():
            columns = columns[:, np.lexsort(columns[::-1])]
        time, ra, dec, energy, cell = columns
        return SkyEvents(time, ra, dec, energy, cell.astype(np.intp))

    def counted_events(self) -> EventsCounted:
        time, on, cell = np.concatenate(self.kept, axis=1)
        return EventsCounted(time, on.astype(bool), cell.astype(np.intp))

    def _add_zenith(self, zenith: Floats) -> None:
        zenith = zenith[(zenith >= 0) & (zenith < 90)].astype(float, copy=False)
        self.zenith_millidegrees += int((zenith * 1000).astype(np.int64).sum())
        self.n_zenith += len(zenith)

    def _add_images(self, scored: Scored, rows: Rows, background: Integers) -> None:
        kept = [] if self.of_background is None else [self.of_background]
        first = background[: SAMPLED_IMAGES - sum(map(len, kept))]
        if len(first) and (model := scored.conditions.model) is not None:
            first = first + rows.start if isinstance(rows, slice) else rows[first]
            images = np.array(
                [scored.events.features[name][first] for name in model.features], float
            )
            self.of_background = np.vstack([*kept, images.T]) if kept else images.T


def add_to_slices(
    slices: dict[int, OpenSlice], scored: Scored, rows: Rows, length: int, keep_events: bool
) -> list[OpenSlice]:
    """Count these rows in the slices of their times, and return those. The keys are starts."""
    time = scored.events.time[rows]
    start = int(time[0] // length * length)
    if isinstance(rows, slice) and time[-1] < start + length:
        parts: list[tuple[int, Rows]] = [(start, rows)]
    else:
        index = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        starts = (time // length * length).astype(np.int64)
        parts = [(start, index[starts == start]) for start in np.unique(starts).tolist()]
    for start, part in parts:
        if start not in slices:
            slices[start] = OpenSlice.empty(scored.conditions)
        slices[start].add(scored, part, keep_events)
    return [slices[start] for start, _ in parts]
