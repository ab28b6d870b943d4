"""Forward folding: the likelihood of cell counts under a spectrum, and steps towards its peak.

The background enters as a *shifted Poisson* model: excess plus `noise` is taken as Poisson about
signal plus `noise`. That has the right mean and variance in every cell, is exact without
background, and is free of the bias that profiling empty OFF cells brings.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csea import grid
from csea.arrays import Floats, Integers
from csea.compiled import compiled
from csea.counts import Counts
from csea.linear import newton_step
from csea.response import Response

TINY = 1e-30

SURE_STEP = 0.5
"""E-folds within which a step is taken without looking whether it climbs."""

LONGEST_STEP = 4.0  # e-folds; the tangent is a poor guide beyond a few


class Tangent(NamedTuple):
    """The log-likelihood to second order about `theta`.

    Attributes:
        weights: `exp(basis @ theta)`.
        mean: Of each cell's shifted count.
        trust: The share of each cell's variance that is the data's and not the simulation's.
        rows: For each cell, the slopes of its mean and then its residual, over their error.
        normal: `rows.T @ rows`: the information, with the score as one more row and column.
    """

    theta: Floats
    weights: Floats
    mean: Floats
    trust: Floats
    rows: Floats
    normal: Floats


class Folding:
    """A response and its counts, cut to the usable cells and to the true energies that they see.

    `matrix @ (exposure * weights)` is the expected signal, for weights on the `reference` flux.

    Args:
        reference: A flux per true bin.
        livetime: The seconds over which the response made the counts; 1 if it is an exposure.
        sampling: The relative variance of the simulated events in each of those true bins.

    Attributes:
        detected: The gamma rays that the reference flux would give, in each true bin.
    """

    def __init__(
        self,
        response: Response,
        counts: Counts,
        reference: Floats,
        livetime: float = 1.0,
        sampling: Floats | None = None,
    ) -> None:
        self.cells, self.support, self.matrix, self._spans = response.visible
        self.reference = reference[self.support]
        self.exposure = self.reference * livetime
        self.detected = response.acceptance[self.support] * self.exposure
        self._excess, noise = counts.excess[self.cells], counts.noise[self.cells]
        self.shifted, self.noise = self._excess + noise, noise + TINY
        self._scatter = self.detected * (0.0 if sampling is None else sampling)

    @property
    def log10_energy(self) -> Floats:
        return grid.CENTERS[self.support]

    def flat_start(self, parameters: int) -> Floats:
        """The reference spectrum scaled to the excess, for a basis whose first column is 1."""
        start = np.zeros(parameters)
        start[0] = math.log(max(self._excess.sum(), 1.0) / self.detected.sum())
        return start

    def mean(self, weights: Floats) -> Floats:
        """Of each cell's shifted count."""
        return self.matrix.dot(self.exposure * weights) + self.noise

    def linearise(self, basis: Floats, theta: Floats) -> Tangent:
        """At `weights = exp(basis @ theta)`, for a basis whose first column is 1."""
        weights = np.exp(basis.dot(theta))
        mean, trust, rows = _linearise(
            self.matrix,
            self._spans,
            self.exposure,
            self._scatter,
            weights,
            basis,
            self.shifted,
            self.noise,
        )
        return Tangent(theta, weights, mean, trust, rows, rows.T.dot(rows))

    def climb(self, basis: Floats, at: Tangent, penalty: Floats) -> tuple[Floats, float]:
        """One Fisher-scoring step under a diagonal penalty: new parameters and promised gain."""
        step, gain = newton_step(at.normal, at.theta, penalty)
        change = basis.dot(step)
        reach = np.abs(change).max()
        if reach < SURE_STEP:
            return at.theta + step, gain
        length = LONGEST_STEP / max(reach, LONGEST_STEP)
        pull = penalty * step
        slope, bend = pull.dot(at.theta), pull.dot(step) / 2  # of the penalty along the step
        for _ in range(12):
            mean = self.mean(at.weights * np.exp(length * change))
            rise = at.trust.dot(self.shifted * np.log(mean / at.mean) - mean + at.mean)
            if rise >= length * (slope + length * bend):
                return at.theta + length * step, gain
            length /= 2
        return at.theta, 0.0


@compiled
def _linearise(
    matrix: Floats,
    spans: Integers,
    exposure: Floats,
    scatter: Floats,
    weights: Floats,
    basis: Floats,
    shifted: Floats,
    noise: Floats,
) -> tuple[Floats, Floats, Floats]:
    """`Tangent.mean`, `trust` and `rows`."""
    cells, parameters = len(matrix), basis.shape[1]
    mean, trust, rows = np.zeros(cells), np.zeros(cells), np.zeros((cells, parameters + 1))
    for cell in range(cells):
        simulation = 0.0  # the variance that the response's sampling error adds
        for b in range(spans[cell, 0], spans[cell, 1]):
            signal = matrix[cell, b] * exposure[b] * weights[b]
            simulation += signal * weights[b] * scatter[b]
            for k in range(parameters):
                rows[cell, k] += signal * basis[b, k]
        mean[cell] = rows[cell, 0] + noise[cell]
        trust[cell] = mean[cell] / (mean[cell] + simulation)
        rows[cell, parameters] = shifted[cell] - mean[cell]
        scale = 1 / math.sqrt(mean[cell] + simulation)
        for k in range(parameters + 1):
            rows[cell, k] *= scale
    return mean, trust, rows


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
