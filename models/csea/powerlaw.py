"""Flux and index of a power law folded through the response."""

import math
from typing import NamedTuple

import numpy as np

from csea import grid
from csea.amplitude import Amplitude, fit_amplitude
from csea.counts import Counts
from csea.folding import Folding, limited_to_events
from csea.linear import sweep
from csea.response import Response

MIN_SIGNAL_TO_NOISE = 2.0
"""Below this the index is assumed instead of fitted."""

INDEX_RANGE = (-5.0, 20.0)
"""Beyond it the events lie at one end of the response, and no power law describes them."""


_BASIS = np.column_stack([np.ones_like(grid.CENTERS), -grid.LN_CENTERS])
# A prior of +-10 on the index only keeps a handful of events in one cell from running away.
_PENALTY = np.array([0, 10.0**-2])


class PowerLaw(NamedTuple):
    """`amplitude * grid.power_law(index)`, with the variances and covariance of these two."""

    amplitude: float
    index: float  # type: ignore[assignment]  # hides the tuple's method
    amplitude_variance: float
    index_variance: float = 0.0
    covariance: float = 0.0

    @classmethod
    def scaled(cls, events: Amplitude, per_amplitude: float, index: float) -> PowerLaw:
        """Of an assumed index, which would give `per_amplitude` events at an amplitude of 1."""
        return cls(events.best / per_amplitude, index, (events.error / per_amplitude) ** 2)

    @property
    def index_error(self) -> float | None:
        """None where the index was assumed."""
        return math.sqrt(self.index_variance) or None

    def flux(self, energy: float = 1.0) -> float:
        """Integral flux above `energy` (TeV)."""
        return self.amplitude * grid.integral_above(self.index, energy)

    def flux_error(self, energy: float = 1.0) -> float:
        below, at, above = (grid.integral_above(self.index + d, energy) for d in (-1e-4, 0, 1e-4))
        slope = self.amplitude * (above - below) / 2e-4
        by_index = slope * (slope * self.index_variance + 2 * at * self.covariance)
        return math.sqrt(max(at**2 * self.amplitude_variance + by_index, 0))


def fit_power_law(
    response: Response, counts: Counts, assumed_index: float, livetime: float = 1.0
) -> PowerLaw:
    """Fit amplitude and index from `assumed_index` on or, with too few events, the amplitude.

    Args:
        livetime: The seconds over which the response made the counts; 1 if it is an exposure.
    """
    if counts.signal_to_noise < MIN_SIGNAL_TO_NOISE:
        return _fit_amplitude_alone(response, counts, assumed_index, livetime)

    response = limited_to_events(response, counts)
    assumed_index = min(max(assumed_index, 1.0), 6.0)
    folding = Folding(response, counts, grid.power_law(assumed_index), livetime)
    basis, theta = _BASIS[folding.support], folding.flat_start(2)
    for _ in range(50):
        tangent = folding.linearise(basis, theta)
        theta, gain = folding.climb(basis, tangent, _PENALTY)
        if gain < 0.01:  # The step that was just taken leaves a hundredth of that.
            break
    amplitude, index = float(np.exp(theta[0])), float(assumed_index + theta[1])
    if not INDEX_RANGE[0] < index < INDEX_RANGE[1]:
        return _fit_amplitude_alone(response, counts, response.index, livetime)
    (of_log, mixed), (_, of_index) = sweep(tangent.normal, _PENALTY)[:2, :2].tolist()
    return PowerLaw(amplitude, index, amplitude**2 * of_log, of_index, amplitude * mixed)


def _fit_amplitude_alone(
    response: Response, counts: Counts, index: float, livetime: float
) -> PowerLaw:
    signal = response.matrix.dot(grid.power_law(index))
    return PowerLaw.scaled(fit_amplitude(counts, signal), float(signal.sum()) * livetime, index)
