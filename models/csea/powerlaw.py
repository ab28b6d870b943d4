"""Flux and index of a power law folded through the response."""

from dataclasses import dataclass

import numpy as np

from csea import grid
from csea.amplitude import Amplitude, fit_amplitude
from csea.arrays import Floats
from csea.counts import Counts
from csea.folding import Folding, limited_to_events
from csea.response import Response

MIN_SIGNAL_TO_NOISE = 2.0
"""Below this the index is assumed instead of fitted."""

INDEX_RANGE = (-5.0, 20.0)
"""Beyond it the events lie at one end of the response, and no power law describes them."""


@dataclass(frozen=True, eq=False)
class PowerLaw:
    """`amplitude * grid.power_law(index)`; `covariance` is of these two."""

    amplitude: float
    index: float
    covariance: Floats

    @classmethod
    def scaled(cls, events: Amplitude, per_amplitude: float, index: float) -> PowerLaw:
        """Of an assumed index, which would give `per_amplitude` events at an amplitude of 1."""
        covariance = np.diag([(events.error / per_amplitude) ** 2, 0])
        return cls(float(events.best / per_amplitude), index, covariance)

    @property
    def index_error(self) -> float | None:
        """None where the index was assumed."""
        return float(np.sqrt(self.covariance[1, 1])) or None

    def flux(self, energy: float = 1.0) -> float:
        """Integral flux above `energy` (TeV)."""
        return self.amplitude * grid.integral_above(self.index, energy)

    def flux_error(self, energy: float = 1.0) -> float:
        below, at, above = (grid.integral_above(self.index + d, energy) for d in (-1e-4, 0, 1e-4))
        gradient = np.array([at, self.amplitude * (above - below) / 2e-4])
        return float(np.sqrt(gradient @ self.covariance @ gradient))


def fit_power_law(response: Response, counts: Counts, assumed_index: float) -> PowerLaw:
    """Fit amplitude and index from `assumed_index` on or, with too few events, the amplitude."""
    if counts.signal_to_noise < MIN_SIGNAL_TO_NOISE:
        return _fit_amplitude_alone(response, counts, assumed_index)

    response = limited_to_events(response, counts)
    assumed_index = min(max(assumed_index, 1.0), 6.0)
    folding = Folding.of(response, counts, grid.power_law(assumed_index))
    basis = np.array([np.ones_like(grid.CENTERS), -grid.LN_CENTERS]).T[folding.support]
    # A prior of +-10 on the index only keeps a handful of events in one cell from running away.
    penalty = np.array([0, 10.0**-2])
    theta = folding.flat_start(2)
    for _ in range(50):
        tangent = folding.linearise(basis, theta)
        theta, gain = folding.climb(basis, tangent, penalty)
        if gain < 0.01:  # The step that was just taken leaves a hundredth of that.
            break
    if not INDEX_RANGE[0] < assumed_index + theta[1] < INDEX_RANGE[1]:
        return _fit_amplitude_alone(response, counts, response.index)
    scale = np.array([np.exp(theta[0]), 1])
    covariance = np.linalg.inv(tangent.information + np.diag(penalty)) * scale * scale[:, None]
    return PowerLaw(float(scale[0]), float(assumed_index + theta[1]), covariance)


def _fit_amplitude_alone(response: Response, counts: Counts, index: float) -> PowerLaw:
    signal = response.matrix @ grid.power_law(index)
    return PowerLaw.scaled(fit_amplitude(counts, signal), signal.sum(), index)
