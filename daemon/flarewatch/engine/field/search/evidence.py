"""A field's evidence for sources, which passes from one run to the next."""

import numpy as np
from msgspec import Struct, structs

from csea.arrays import Floats
from csea.sky.strengths import STRENGTHS
from flarewatch.engine.field.search.layout import Frame

PROMISING = np.minimum(0.1, 0.0004 / STRENGTHS + 0.005)
"""The part of the pixels that keep their own statistics between runs; most for faint sources."""

KEPT_BITS = 0xFFF80000
"""Between runs the statistics are rounded down to four bits of mantissa."""

SPENT = 0.6
"""Degrees around a find in which the evidence starts afresh."""


class Evidence(Struct):
    """The statistics of `csea.sky.scan`.

    Attributes:
        start, stop: The data that they rest on.
    """

    frame: Frame
    statistic: Floats
    start: float
    stop: float

    @classmethod
    def fresh(cls, frame: Frame, time: float) -> Evidence:
        return cls(frame, np.zeros((len(STRENGTHS), frame.pixels.side**2), np.float32), time, time)

    def moved_to(self, frame: Frame) -> Evidence:
        """In another frame with the same anchor."""
        return Evidence(frame, frame.moved(self.statistic, self.frame), self.start, self.stop)

    def condensed(self) -> Evidence:
        """Far smaller when stored. The other pixels share their mean, which keeps the bound."""
        statistic = self.statistic.copy()
        for values, promising in zip(statistic, PROMISING, strict=True):
            if (dull := (values > 0) & (values < np.quantile(values, 1 - promising))).any():
                values[dull] = values[dull].mean()
        statistic.view(np.uint32)[:] &= KEPT_BITS
        return structs.replace(self, statistic=statistic)

    def spend(self, x: float, y: float) -> None:
        self.statistic[:, self.frame.pixels.distance(x, y) < SPENT] = 0
