"""The interface that all regressors share, and the checks of their input."""

from abc import ABC, abstractmethod
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from csea.arrays import Floats, Integers
from csea.validation import normalized_weights


class UncertainRegressor(RegressorMixin, BaseEstimator, ABC):
    """A regressor whose predictions come with an uncertainty.

    Only the ratios of sample weights count, and an event of weight zero is left out.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        features, target = validate_data(
            self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2
        )
        weights = normalized_weights(sample_weight, len(target))
        used = weights > 0
        target, weights = target[used].astype(float), weights[used]
        if np.ptp(target) == 0:
            raise ValueError("y is constant: one class of value leaves nothing to learn")
        self._fit(features[used], target, weights / weights.mean())
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The expected target and, if asked, the standard deviation of a new target about it."""
        features = self._checked(X)
        return self._predict(features) if return_std else self._predict_mean(features)

    def predict_interval(self, X: ArrayLike, coverage: float = 0.68) -> tuple[Floats, Floats]:
        """Lower and upper bounds that hold a new target with probability `coverage`."""
        return self._interval(self._checked(X), upper_level(coverage))

    @abstractmethod
    def _fit(self, X: Floats, y: Floats, weights: Floats) -> None:
        """The weights are positive, with mean 1."""

    @abstractmethod
    def _predict(self, X: Floats) -> tuple[Floats, Floats]:
        """Mean and standard deviation."""

    def _predict_mean(self, X: Floats) -> Floats:
        return self._predict(X)[0]

    def _interval(self, X: Floats, level: float) -> tuple[Floats, Floats]:
        """The quantiles at 1 - `level` and at `level`."""
        mean, std = self._predict(X)
        reach = self._quantile(level) * std
        return mean - reach, mean + reach

    def _quantile(self, level: float) -> float:
        """Of the error in units of its standard deviation."""
        return NormalDist().inv_cdf(level)

    def _checked(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)


def upper_level(coverage: float) -> float:
    """The quantile at which a central interval ends."""
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, not at {coverage}")
    return (1 + coverage) / 2


def effective_size(weights: Floats) -> float:
    """The number of unweighted events that would give a mean of the same precision (Kish)."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def draw_by_weight(weights: Floats, size: int) -> Integers:
    """`size` row numbers in rising order, each as often as is its due."""
    due = np.cumsum(weights) * (size / weights.sum())
    return np.repeat(np.arange(len(weights)), np.diff(np.round(due), prepend=0).astype(int))


def require_at_least(minimum: int, **parameters: float) -> None:
    for name, value in parameters.items():
        if not value >= minimum:
            raise ValueError(f"{name} must be at least {minimum}, not {value}")
