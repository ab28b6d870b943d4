"""What the density estimators have in common."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from csea.arrays import Floats


class DensityEstimator(DensityMixin, BaseEstimator, ABC):
    @abstractmethod
    def _log_density(self, points: Floats) -> Floats: ...

    @abstractmethod
    def contributions(self, X: ArrayLike) -> Floats:
        """Shape (fitted events, points). Summed over the events, it is the density."""

    def score_samples(self, X: ArrayLike) -> Floats:
        """The natural logarithm of the density at each row of `X`."""
        return self._log_density(self._points(X))

    def density(self, X: ArrayLike) -> Floats:
        return np.exp(self.score_samples(X))

    def score(self, X: ArrayLike, y: None = None) -> float:
        """The log-likelihood of all rows together."""
        return float(self.score_samples(X).sum())

    def _points(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)


def certainty_weights(weights: Floats, sigma: Floats) -> Floats:
    """Weights proportional to exp(-sigma): Schmidt's eq. 4.9, the right way up."""
    weights = weights * np.exp(np.minimum(sigma[weights > 0].min() - sigma, 0))
    return weights / weights.sum()
