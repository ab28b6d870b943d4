"""Gradient-boosted quantiles (thesis section 3.7)."""

from statistics import NormalDist

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from csea.arrays import Floats
from csea.regression.base import UncertainRegressor, upper_level


class QuantileBoostingRegressor(UncertainRegressor):
    """Three boosted models under the pinball loss: the median and both ends of an interval.

    The prediction is the median. The interval is fitted at `coverage` and may be lopsided; for
    another coverage each side is stretched as a Gaussian's would be.
    """

    def __init__(
        self,
        coverage: float = 0.68,
        n_estimators: int = 100,
        max_leaf_nodes: int = 15,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.coverage = coverage
        self.n_estimators = n_estimators
        self.max_leaf_nodes = max_leaf_nodes
        self.random_state = random_state

    def _fit(self, X: Floats, y: Floats, weights: Floats) -> None:
        level = upper_level(self.coverage)
        self.reach_ = NormalDist().inv_cdf(level)
        self.median_ = self._boost(0.5, X, y, weights)
        # Boosting a far quantile of the target itself creeps; of the residual it is quick.
        residual = y - self.median_.predict(X)
        self.sides_ = [self._boost(side, X, residual, weights) for side in (1 - level, level)]

    def _boost(
        self, quantile: float, X: Floats, y: Floats, weights: Floats
    ) -> HistGradientBoostingRegressor:
        model = HistGradientBoostingRegressor(
            loss="quantile",
            quantile=quantile,
            max_iter=self.n_estimators,
            max_leaf_nodes=self.max_leaf_nodes if quantile == 0.5 else 4,
            early_stopping=False,
            random_state=self.random_state,
        )
        return model.fit(X, y, weights if np.ptp(weights) else None)

    def _predict_mean(self, X: Floats) -> Floats:
        return self.median_.predict(X)

    def _predict(self, X: Floats) -> tuple[Floats, Floats]:
        below, above = self._sides(X)
        return self._predict_mean(X), (below + above) / 2

    def _interval(self, X: Floats, level: float) -> tuple[Floats, Floats]:
        median, (below, above) = self._predict_mean(X), self._sides(X) * self._quantile(level)
        return median - below, median + above

    def _sides(self, X: Floats) -> Floats:
        """The standard deviations below and above the median."""
        return np.abs([side.predict(X) for side in self.sides_]) / self.reach_
