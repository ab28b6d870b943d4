"""The discrete problem g = R f (Schmidt 2019, eq. 2.2), and its likelihood."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from csea import grid
from csea.arrays import Floats
from csea.counts import Counts
from csea.response import Response

_FEWEST_EXPECTED = 1e-9


class NoSignal(ValueError):
    """The background accounts for all observed events."""

    def __str__(self) -> str:
        return "no events are left to unfold once the background is subtracted"


@dataclass(frozen=True, eq=False)
class Problem:
    """Counts per cell, and the chance `migration[cell, bin]` that an event of a bin is seen there.

    With background, the excess plus `counts.noise` is treated as a Poisson count. That has the
    right mean and variance, and is exact without background.
    """

    edges: Floats
    migration: Floats
    counts: Counts
    training: Floats  # the simulation's own probability of each bin

    def __post_init__(self) -> None:
        if not self.n_events > 0:
            raise NoSignal

    @classmethod
    def from_events(cls, edges: Floats, events: Floats, counts: Counts) -> Problem:
        """From simulated `events[cell, bin]`. A bin without any keeps a column of zeros."""
        totals = events.sum(axis=0)
        return cls(edges, events / np.where(totals > 0, totals, 1), counts, totals / totals.sum())

    @classmethod
    def from_response(cls, response: Response, counts: Counts, width: float = 0.1) -> Problem:
        """In bins about `width` wide, within which the training's power law is assumed."""
        support = np.flatnonzero(response.acceptance)
        starts = np.arange(support[0], support[-1] + 1, max(round(width / grid.STEP), 1))
        events = np.add.reduceat(response.matrix * grid.power_law(response.index), starts, axis=1)
        return cls.from_events(grid.EDGES[[*starts, support[-1] + 1]], events, counts)

    @cached_property
    def n_events(self) -> float:
        return float(self.counts.excess @ self.migration.any(axis=1))

    @cached_property
    def observed(self) -> Floats:
        return np.maximum(self.counts.excess + self.counts.noise, 0)

    @cached_property
    def curvature(self) -> Floats:
        """The second differences of neighbouring bins, as a matrix."""
        return np.diff(np.eye(self.migration.shape[1]), 2, axis=0)

    def expected(self, probabilities: Floats) -> Floats:
        signal = self.n_events * self.migration @ probabilities
        return np.maximum(signal + self.counts.noise, _FEWEST_EXPECTED)

    def loss(self, probabilities: Floats, tau: float = 0.0) -> float:
        """RUN's regularised negative log-likelihood (section 2.2.2), less a constant."""
        expected = self.expected(probabilities)
        roughness = np.sum((self.curvature @ probabilities) ** 2)
        return float(expected.sum() - self.observed @ np.log(expected) + tau / 2 * roughness)
