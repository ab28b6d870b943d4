"""The number of gamma rays where the spectrum's shape is given, with its error and upper limit."""

import math
from statistics import NormalDist
from typing import NamedTuple

from csea.arrays import Floats
from csea.counts import Counts

CONFIDENCE = 0.95

_NORMAL = NormalDist()
_DEEPEST_DEFICIT = 30.0  # standard deviations; beyond it the normal tail underflows


class Amplitude(NamedTuple):
    """A counting experiment: `excess + noise` is Poisson about the gamma rays plus `noise`.

    Attributes:
        noise: The variance that the background and its subtraction add.
        unit: The gamma rays that one count stands for.
    """

    excess: float
    noise: float
    unit: float = 1.0

    @property
    def best(self) -> float:
        return self.unit * max(self.excess, 0)

    @property
    def error(self) -> float:
        """Without any event, the likelihood falls by one half at half an event."""
        return self.unit * math.sqrt(max(max(self.excess, 0) + self.noise, 0.25))

    def upper_limit(self, log_error: float = 0.0) -> float:
        """The 95% limit under a flat prior (Helene 1983): 3.0 events if none were seen.

        Args:
            log_error: Of the factor that turns events into the wanted flux. The limit allows for
                it, and is then in events at that factor's central value.
        """
        limit = self._quantile(CONFIDENCE)
        if not log_error:
            return self.unit * limit
        median, widening = self._quantile(0.5), _NORMAL.inv_cdf(CONFIDENCE) * log_error
        return self.unit * median * math.exp(math.hypot(math.log(limit / median), widening))

    def _quantile(self, probability: float) -> float:
        """Of the posterior, a gamma distribution cut off at no signal.

        The cube root of a gamma variable is close to normal (Wilson and Hilferty 1931).
        """
        shape = max(self.excess + self.noise, 0) + 1
        mean, spread = 1 - 1 / (9 * shape), 1 / (3 * math.sqrt(shape))
        cut = (self.noise / shape) ** (1 / 3)
        deficit = min((cut - mean) / spread, _DEEPEST_DEFICIT)
        beyond = (1 - probability) * math.erfc(deficit / math.sqrt(2)) / 2
        return float(shape * (cut - spread * (_NORMAL.inv_cdf(beyond) + deficit)) ** 3 - self.noise)


def fit_amplitude(counts: Counts, signal: Floats) -> Amplitude:
    """For gamma rays that fall into the cells in proportion to `signal`.

    Each cell's excess is weighted by its purity for a source that would just be seen.
    """
    shares, noise = signal / signal.sum(), counts.noise
    weights = shares / ((1 + 2 * counts.excess_error) * shares + noise + 1e-30)
    squares = weights * weights
    per_event, scatter = float(weights.dot(shares)), float(squares.dot(shares))
    one_count = scatter / per_event
    return Amplitude(
        float(weights.dot(counts.excess)) / one_count,
        float(squares.dot(noise)) / one_count**2,
        one_count / per_event,
    )
