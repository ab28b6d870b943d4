"""A field's evidence for sources, which passes from one run to the next."""

import numpy as np
from msgspec import Struct, field

from csea.arrays import Floats, Mask
from csea.sky.strengths import STRENGTHS
from flarewatch.engine.field.search.layout import Frame, prior

PROMISING = np.minimum(0.1, 0.0004 / STRENGTHS + 0.005)
"""The part of the pixels that keep their own statistics between runs; most for faint sources."""

KEPT_BITS = 0xFFF80000
"""Between runs the statistics are rounded down to four bits of mantissa."""

SPENT = 0.6
"""Degrees around a find in which the evidence starts afresh."""


class Evidence(Struct):
    """The statistics of `csea.sky.scan`.

    Attributes:
        statistic, shared: Its `stored` and `shared`. Only `settled` gives the statistics
            themselves.
        start, stop: The data that they rest on.
        searched: The pixels that get an allowance; None between runs, when nothing is shared.
    """

    frame: Frame
    statistic: Floats
    start: float
    stop: float
    shared: Floats = field(default_factory=lambda: np.zeros((3, len(STRENGTHS))))
    searched: Mask | None = None

    @classmethod
    def fresh(cls, frame: Frame, time: float) -> Evidence:
        return cls(frame, np.zeros((len(STRENGTHS), frame.pixels.side**2), np.float32), time, time)

    def settled(self) -> Floats:
        """The statistic of each strength and pixel, as a new array."""
        if self.searched is None:
            return self.statistic.copy()
        scale, allowance, _ = self.shared[:, :, None].astype(np.float32)
        allowed = allowance * prior(self.frame.pixels, self.searched)
        return np.asarray(scale * (self.statistic + allowed))

    def confine(self, searched: Mask) -> None:
        """Search these pixels from now on, and forget the evidence in the others."""
        if self.searched is None or not np.array_equal(searched, self.searched):
            self._keep_only(searched)
            self.searched = searched

    def spend(self, x: float, y: float) -> None:
        self._keep_only(self.frame.pixels.distance(x, y) >= SPENT)

    def moved_to(self, frame: Frame) -> Evidence:
        """In another frame with the same anchor."""
        return Evidence(frame, frame.moved(self.settled(), self.frame), self.start, self.stop)

    def condensed(self) -> Evidence:
        """Far smaller when stored. The other pixels share their mean, which keeps the bound."""
        statistic = self.settled()
        for values, promising in zip(statistic, PROMISING, strict=True):
            if (dull := (values > 0) & (values < np.quantile(values, 1 - promising))).any():
                values[dull] = values[dull].mean()
        statistic.view(np.uint32)[:] &= KEPT_BITS
        return Evidence(self.frame, statistic, self.start, self.stop)

    def _keep_only(self, pixels: Mask) -> None:
        self.statistic = self.settled() * pixels
        sums = self.statistic.sum(axis=1, dtype=float)
        self.shared = np.array([np.ones_like(sums), np.zeros_like(sums), sums])
