"""Weighted least squares with its classical intervals (thesis section 3.2)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.linear_model import LinearRegression

from csea.arrays import Floats
from csea.regression.base import UncertainRegressor, effective_size, upper_level


class LinearRegressor(UncertainRegressor):
    """A plane through the data. Weights tell how much an event matters, not how precise it is.

    `predict_interval` is equation 3.5, and `confidence_interval` equation 3.4.
    """

    def confidence_interval(self, X: ArrayLike, coverage: float = 0.68) -> tuple[Floats, Floats]:
        """Bounds on the expected target; narrower than those on a new one."""
        features = self._checked(X)
        std = self.noise_ * np.sqrt(self._leverage(features))
        mean, reach = self._predict_mean(features), self._quantile(upper_level(coverage)) * std
        return mean - reach, mean + reach

    def _fit(self, X: Floats, y: Floats, weights: Floats) -> None:
        self.center_ = np.average(X, axis=0, weights=weights)
        variance = np.average((X - self.center_) ** 2, axis=0, weights=weights)
        self.scale_ = np.where(np.ptp(X, axis=0) > 0, np.sqrt(variance), np.inf)
        design = self._design(X)
        plane = LinearRegression().fit(design[:, 1:], y, weights)
        self.coef_ = plane.coef_ / self.scale_
        self.intercept_ = plane.intercept_ - self.center_ @ self.coef_
        # Without weights this sandwich is the pseudo-inverse of X'X.
        estimator = np.linalg.pinv(design.T * weights @ design, 1e-12) @ design.T * weights
        self.covariance_ = estimator @ estimator.T
        size = effective_size(weights)
        self.degrees_of_freedom_ = max(size - plane.rank_ - 1, 1)
        mean_square = np.average((y - self._predict_mean(X)) ** 2, weights=weights)
        self.noise_ = np.sqrt(mean_square * size / self.degrees_of_freedom_)

    def _predict_mean(self, X: Floats) -> Floats:
        return X @ self.coef_ + self.intercept_

    def _predict(self, X: Floats) -> tuple[Floats, Floats]:
        return self._predict_mean(X), self.noise_ * np.sqrt(1 + self._leverage(X))

    def _quantile(self, level: float) -> float:
        return special.stdtrit(self.degrees_of_freedom_, level)

    def _design(self, X: Floats) -> Floats:
        return np.column_stack([np.ones(len(X)), (X - self.center_) / self.scale_])

    def _leverage(self, X: Floats) -> Floats:
        design = self._design(X)
        return np.maximum((design @ self.covariance_ * design).sum(axis=1), 0)
