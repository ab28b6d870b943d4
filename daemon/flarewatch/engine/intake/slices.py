"""A slice that is still taking events. Its sums are whole numbers, so batching cannot matter."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from csea.arrays import Floats, Integers
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.intake.loops import count_events, disorder, sum_images
from flarewatch.engine.intake.selection import CUTS, Scored
from flarewatch.engine.steps import EventsCounted, ImageSample, SkyEvents

SAMPLED_IMAGES = 8
ON, OFF = 0, 1
_NO_SKY = np.zeros((5, 0))


class SliceGrid(NamedTuple):
    """Where slices begin and end: on multiples of `length`, and before `fine_until` each second."""

    length: int
    fine_until: float = 0.0

    def span(self, time: float) -> tuple[int, int]:
        length = 1 if time < self.fine_until else self.length
        start = int(time // length) * length
        return start, start + length

    def start(self, time: float) -> int:
        return self.span(time)[0]

    def stop(self, time: float) -> int:
        return self.span(time)[1]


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
    def cut(self) -> dict[str, int]:
        """The events left out, by reason."""
        on, off = self.counts[:, -len(CUTS) :].tolist()
        if not any(on + off):
            return {}
        return {reason: on[i] + off[i] for i, reason in enumerate(CUTS) if on[i] or off[i]}

    @property
    def zenith(self) -> float | None:
        return self.zenith_millidegrees / self.n_zenith / 1000 if self.n_zenith else None

    def add(self, time: Floats, scored: Scored, row: int, end: int, start: int, stop: int) -> float:
        """Count a batch's rows from `row` to `end` that lie in this slice, from `start` to `stop`.

        Returns the earliest time of the later ones.
        """
        events = time, scored.bin, scored.implausible
        on, off, n_passed, implausible, following = count_events(
            self.counts, scored.n_cells, *events, row, end, start, stop, scored.passed
        )
        for region, (n, first, last) in (ON, on), (OFF, off):
            if n:
                self.seen[region] += n
                self.first[region] = min(self.first[region], first)
                self.last[region] = max(self.last[region], last)
        self.implausible += implausible
        rows = scored.passed[:n_passed]
        if scored.columns is not None:
            self.kept.append(scored.columns.take(rows, axis=1))
        if scored.has_images:
            self._add_images(scored, rows)
        return following

    def images(self) -> ImageSample:
        of_background = np.array(self.of_background, float) if self.of_background else None
        return ImageSample(self.zenith, self.n_outside, of_background)

    def sky_events(self) -> SkyEvents:
        columns = self.kept[0] if len(self.kept) == 1 else np.hstack([_NO_SKY, *self.kept])
        if any(disorder(columns[0])):
            columns = columns.take(np.lexsort(columns[::-1]), axis=1)
        return SkyEvents(columns[0], columns[1], columns[2], columns[3], columns[4].astype(np.intp))

    def counted_events(self) -> EventsCounted:
        time, on, cell = np.concatenate(self.kept, axis=1)
        return EventsCounted(time, on.astype(bool), cell.astype(np.intp))

    def _add_images(self, scored: Scored, rows: Integers) -> None:
        width, wanted = self.counts.shape[1], SAMPLED_IMAGES - len(self.of_background)
        millidegrees, n_zenith, n_outside, n_sampled = sum_images(
            rows, scored.zenith, scored.outside, scored.bin, width, wanted
        )
        self.zenith_millidegrees += millidegrees
        self.n_zenith += n_zenith
        self.n_outside += n_outside
        if n_sampled:
            self.of_background += scored.features.take(rows[:n_sampled], axis=1).T.tolist()
