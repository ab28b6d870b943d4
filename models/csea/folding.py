"""Forward folding: the likelihood of cell counts under a spectrum, and steps towards its peak.

The background enters as a *shifted Poisson* model: excess plus `noise` is taken as Poisson about
signal plus `noise`. That has the right mean and variance in every cell, is exact without
background, and is free of the bias that profiling empty OFF cells brings.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from csea import grid
from csea.arrays import Floats, Mask
from csea.counts import Counts
from csea.response import Response

TINY = 1e-30

SURE_STEP = 0.5
"""E-folds within which a step is taken without looking whether it climbs."""


@dataclass(frozen=True, eq=False)
class Folding:
    """A response and its counts, cut to the usable cells and to the true energies that they see.

    `matrix @ weights` is the expected signal, with weights relative to the `reference` flux.
    """

    matrix: Floats
    shifted: Floats
    noise: Floats
    reference: Floats
    cells: Mask
    support: slice

    @classmethod
    def of(cls, response: Response, counts: Counts, reference: Floats | None = None) -> Folding:
        """`reference` is a flux per true bin; by default, the response's own power law."""
        typical = grid.power_law(response.index)
        reference = typical if reference is None else reference
        detected = response.acceptance * typical
        seen = (detected > 1e-7 * detected.max()).nonzero()[0]
        support = slice(seen[0], seen[-1] + 1)
        cells = response.matrix[:, support] @ typical[support] > 0
        matrix, noise = response.matrix[cells, support] * reference[support], counts.noise[cells]
        return cls(matrix, counts.excess[cells] + noise, noise, reference[support], cells, support)

    @cached_property
    def detected(self) -> Floats:
        """The gamma rays that the reference flux would give, in each true bin."""
        return np.asarray(self.matrix.sum(axis=0))

    @property
    def log10_energy(self) -> Floats:
        return grid.CENTERS[self.support]

    def log_likelihood(self, signal: Floats, trust: Floats | float = 1.0) -> Floats:
        """Up to a constant, for expected signals along the last axis."""
        mean = signal + self.noise + TINY
        return (trust * (self.shifted * np.log(mean) - mean)).sum(axis=-1)

    def flat_start(self, parameters: int) -> Floats:
        """The reference spectrum scaled to the excess, for a basis whose first column is 1."""
        start = np.zeros(parameters)
        start[0] = np.log(max((self.shifted - self.noise).sum(), 1.0) / self.detected.sum())
        return start

    def linearise(self, basis: Floats, theta: Floats, trust: Floats | float = 1.0) -> Tangent:
        """At `weights = exp(basis @ theta)`; `trust` scales each cell's information."""
        weights = np.exp(basis @ theta)
        signal = self.matrix @ weights
        jacobian = self.matrix @ (weights[:, None] * basis)
        mean = signal + self.noise + TINY
        leverage = jacobian.T * (trust / mean)
        return Tangent(
            theta, weights, signal, leverage, leverage @ (self.shifted - mean), leverage @ jacobian
        )

    def climb(
        self, basis: Floats, at: Tangent, penalty: Floats, trust: Floats | float = 1.0
    ) -> tuple[Floats, float]:
        """One Fisher-scoring step under a diagonal penalty: new parameters and promised gain."""
        gradient = at.score - penalty * at.theta
        step = np.linalg.solve(at.information + np.diag(penalty), gradient)
        gain = float(gradient @ step) / 2
        reach = np.abs(basis @ step).max()
        if reach < SURE_STEP:
            return at.theta + step, gain
        step *= 4 / max(reach, 4)  # The tangent is a poor guide beyond a few e-folds.
        height = self.log_likelihood(at.signal, trust) - penalty @ at.theta**2 / 2
        for _ in range(12):
            theta = at.theta + step
            signal = self.matrix @ np.exp(basis @ theta)
            if self.log_likelihood(signal, trust) - penalty @ theta**2 / 2 >= height:
                return theta, gain
            step /= 2
        return at.theta, 0.0


@dataclass(frozen=True, eq=False)
class Tangent:
    """The log-likelihood to second order about `theta`. `leverage` maps counts to the score."""

    theta: Floats
    weights: Floats
    signal: Floats
    leverage: Floats
    score: Floats
    information: Floats


def limited_to_events(response: Response, counts: Counts) -> Response:
    """Give a face-value response the threshold that the events show. Others know their own."""
    if response.kind != "face value":
        return response
    events = counts.on + counts.background
    occupied = np.flatnonzero(events)
    first, last = (occupied[0], occupied[-1]) if len(occupied) else (0, len(events))
    acceptance = np.zeros(len(events))
    acceptance[max(min(first, len(events) - 8), 0) : last + 20] = 1
    if first + 1 < len(events) and events[first + 1] > events[first] > 0:
        # A hard cut seldom falls on a bin's edge.
        acceptance[first] = min((events[first] + events[first] ** 0.5) / events[first + 1], 1)
    return replace(response, matrix=response.matrix * acceptance)
