"""An uncertainty for any regressor, from a second one (thesis section 3.7)."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold
from sklearn.utils.validation import has_fit_parameter

from csea.arrays import Floats
from csea.regression.base import UncertainRegressor, draw_by_weight


class CompositeRegressor(UncertainRegressor):
    """`estimator` predicts the target, and `error_estimator` the size of its error.

    The errors are those of `cv`-fold cross-validation, since a flexible estimator has almost none
    on its own training events. Both default to gradient-boosted trees. An estimator that takes no
    weights is given events drawn by weight.
    """

    def __init__(
        self,
        estimator: Any = None,
        error_estimator: Any = None,
        cv: int = 3,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.error_estimator = error_estimator
        self.cv = cv
        self.random_state = random_state

    def _fit(self, X: Floats, y: Floats, weights: Floats) -> None:
        main, second = self.estimator, self.error_estimator
        if main is None:
            main = HistGradientBoostingRegressor(max_leaf_nodes=15)
        if second is None:
            second = HistGradientBoostingRegressor(max_iter=50, max_leaf_nodes=6)
        error = np.empty(len(y))
        folds = KFold(min(self.cv, len(y)), shuffle=True, random_state=self.random_state)
        for rest, held_out in folds.split(X):
            fold = self._fitted(main, X[rest], y[rest], weights[rest])
            error[held_out] = np.abs(fold.predict(X[held_out]) - y[held_out])
        self.estimator_ = self._fitted(main, X, y, weights)
        self.error_estimator_ = self._fitted(second, X, error, weights)
        self.least_error_ = 0.1 * np.median(error)

    def _predict_mean(self, X: Floats) -> Floats:
        return self.estimator_.predict(X)

    def _predict(self, X: Floats) -> tuple[Floats, Floats]:
        error = np.maximum(self.error_estimator_.predict(X), self.least_error_)
        return self._predict_mean(X), np.sqrt(np.pi / 2) * error  # a Gaussian's std over its MAE

    def _fitted(self, template: Any, X: Floats, y: Floats, weights: Floats) -> Any:
        model = clone(template)
        seeds = [key for key, seed in model.get_params().items() if seed is None]
        model.set_params(
            **{key: self.random_state for key in seeds if key.endswith("random_state")}
        )
        if not np.ptp(weights):
            return model.fit(X, y)
        if has_fit_parameter(model, "sample_weight"):
            return model.fit(X, y, sample_weight=weights)
        rows = draw_by_weight(weights, len(y))
        return model.fit(X[rows], y[rows])
