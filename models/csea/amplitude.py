"""The number of gamma rays where the spectrum's shape is given, with its error and upper limit."""

import math
from dataclasses import dataclass

import numpy as np

from csea.arrays import Floats
from csea.counts import Counts

CONFIDENCE = 0.95

_SCAN = np.linspace(0, 1, 41)
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Amplitude:
    """The likelihood of each number of gamma rays from 0 up, relative to its peak."""

    events: Floats
    log_likelihood: Floats
    best: float
    error: float

    def upper_limit(self, log_error: float = 0.0) -> float:
        """The 95% limit under a flat prior (Helene 1983): 3.0 events if none were seen.

        Args:
            log_error: Of the factor that turns events into the wanted flux. The limit allows for
                it, and is then in events at that factor's central value.
        """
        cumulative = _cumulative(self.log_likelihood)
        limits = self.events * math.exp(2 * log_error)
        allowed = np.interp(limits * np.exp(log_error * _NODES)[:, None], self.events, cumulative)
        covered = _WEIGHTS @ allowed / _WEIGHTS.sum()
        return max(float(np.interp(CONFIDENCE, covered, limits)), self.best + self.error)


def fit_amplitude(counts: Counts, signal: Floats) -> Amplitude:
    """The number of gamma rays, at least 0, that fall into the cells in proportion to `signal`."""
    cells = signal > 0
    shares, noise = signal[cells] / signal.sum(), counts.noise[cells]
    shifted = counts.excess[cells] + noise
    events = _SCAN * (max(counts.total_excess, 0) + 5 * counts.excess_error + 10)
    log_likelihood = np.log(events[:, None] * shares + (noise + _TINY)) @ shifted - events
    peak = int(log_likelihood.argmax())
    best = float(events[peak])
    if peak or shifted @ (shares / (noise + _TINY)) > 1:
        best = max(best, float(events[1]) / 4)
        for _ in range(3):  # Fisher scoring, from within one step of the peak
            weights = shares / (best * shares + noise + _TINY)
            best = max(best + float((weights @ shifted - 1) / (weights @ shares)), best / 4)
    log_likelihood -= np.log(best * shares + noise + _TINY) @ shifted - best
    beyond = events > best
    fall = np.sqrt(np.maximum(-2 * log_likelihood[beyond], 0))
    error = float(np.interp(1, [0, *fall], [best, *events[beyond]])) - best
    return Amplitude(events, log_likelihood, best, error)


def excess_limits(excess: Floats, variance: Floats) -> Floats:
    """The 95% limits of several counting experiments, as in `Amplitude.upper_limit`.

    Args:
        variance: What the background and its subtraction add to each excess.
    """
    shifted = np.maximum(excess + variance, 0)
    events = (np.maximum(excess, 0) + 5 * np.sqrt(shifted + variance) + 10)[:, None] * _SCAN
    log_likelihood = shifted[:, None] * np.log(events + variance[:, None] + _TINY) - events
    cumulative = _cumulative(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    return np.array([np.interp(CONFIDENCE, *row) for row in zip(cumulative, events, strict=True)])


def _cumulative(log_likelihood: Floats) -> Floats:
    """The posterior's distribution function along the last axis, by the trapezoid rule."""
    density = np.exp(log_likelihood)
    cumulative = density.cumsum(axis=-1) - (density + density[..., :1]) / 2
    return np.asarray(cumulative / cumulative[..., -1:])
