"""Mondrian trees and forests (thesis section 3.6; Lakshminarayanan, Roy and Teh 2016)."""

from typing import Literal

import numpy as np
from scipy import special
from sklearn.utils import check_random_state

from csea.arrays import Floats
from csea.regression.base import UncertainRegressor, effective_size, require_at_least
from csea.regression.mondrian_growth import grow_forest
from csea.regression.relevance import relevance
from csea.regression.scoring import as_columns, mondrian

STRETCH = 0.75
"""The power of a feature's relevance that sets its range; at 1, weak features are starved."""


class MondrianTreeRegressor(UncertainRegressor):
    """A tree of random splits, which falls back to the prior away from its training events.

    Args:
        min_samples_split: Nodes with fewer events are leaves. By default it grows with the cube
            root of the events, from 5 at 4,000 to 15 at 100,000.
        scaling: Splits fall on a feature in proportion to its range. "relevance" standardises
            the features and stretches those that tell most about the target; None, as in the
            thesis, takes them as they come.
        interval: "simple" is the mean give or take a t quantile of standard deviations;
            "mixture" takes the quantiles of the nodes' Gaussian mixture (section 3.6.2).
    """

    def __init__(
        self,
        min_samples_split: int | None = None,
        scaling: Literal["relevance"] | None = "relevance",
        interval: Literal["simple", "mixture"] = "simple",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.min_samples_split = min_samples_split
        self.scaling = scaling
        self.interval = interval
        self.random_state = random_state

    def _fit(self, X: Floats, y: Floats, weights: Floats) -> None:
        self._grow_trees(1, X, y, weights)

    def _grow_trees(self, n_trees: int, X: Floats, y: Floats, weights: Floats) -> None:
        min_split = self.min_samples_split
        if min_split is None:
            min_split = max(5, round(len(y) ** (1 / 3) / 3))
        require_at_least(2, min_samples_split=min_split)
        if self.scaling not in ("relevance", None) or self.interval not in ("simple", "mixture"):
            raise ValueError('scaling is "relevance" or None, and interval "simple" or "mixture"')
        random = check_random_state(self.random_state)
        origin, gain = X.mean(axis=0), np.ones(X.shape[1])
        if self.scaling:
            spread = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
            gain = relevance(X, y, weights, random) ** STRETCH / spread
        points = mondrian.scaled(as_columns(X), origin, gain)
        trees = grow_forest(points, y, weights, n_trees, min_split, random.randint(2**31))
        self.scorer_ = mondrian.Scorer(origin, gain, *trees)
        self.degrees_of_freedom_ = max(effective_size(weights) - 1, 1)

    def _predict(self, X: Floats) -> tuple[Floats, Floats]:
        return self.scorer_.predict(as_columns(X))

    def _quantile(self, level: float) -> float:
        return special.stdtrit(self.degrees_of_freedom_, level)

    def _interval(self, X: Floats, level: float) -> tuple[Floats, Floats]:
        if self.interval == "simple":
            return super()._interval(X, level)
        bounds = np.empty((2, len(X)))
        for start in range(0, len(X), 1000):
            mixture = self.scorer_.mixture(as_columns(X[start : start + 1000]))
            for bound, quantile in zip(bounds, (1 - level, level), strict=True):
                bound[start : start + 1000] = mixture_quantile(*mixture, quantile)
        return bounds[0], bounds[1]


class MondrianForestRegressor(MondrianTreeRegressor):
    """An even mixture of `n_estimators` Mondrian trees, whose other parameters it shares.

    >>> X = np.linspace(0, 1, 200)[:, None]
    >>> forest = MondrianForestRegressor(random_state=0).fit(X, 2 * X[:, 0])
    >>> mean, std = forest.predict([[0.75], [1e6]], return_std=True)
    >>> mean.round(1), std.round(1)
    (array([1.5, 1. ]), array([0. , 0.6]))
    """

    def __init__(
        self,
        n_estimators: int = 30,
        min_samples_split: int | None = None,
        scaling: Literal["relevance"] | None = "relevance",
        interval: Literal["simple", "mixture"] = "simple",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        super().__init__(min_samples_split, scaling, interval, random_state)
        self.n_estimators = n_estimators

    def _fit(self, X: Floats, y: Floats, weights: Floats) -> None:
        require_at_least(1, n_estimators=self.n_estimators)
        self._grow_trees(self.n_estimators, X, y, weights)


def mixture_quantile(weights: Floats, means: Floats, stds: Floats, level: float) -> Floats:
    """For each row's Gaussian mixture, the root of equation 3.13 by bisection."""
    rows, _ = used = np.nonzero(weights)
    weights, means, stds = weights[used], means[used], np.maximum(stds[used], 1e-150)
    # The mixture's quantile lies between those of its components.
    own = means + stds * special.ndtri(level)
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    low, high = np.minimum.reduceat(own, starts), np.maximum.reduceat(own, starts)
    for _ in range(30):
        middle = (low + high) / 2
        below = np.bincount(rows, weights * special.ndtr((middle[rows] - means) / stds)) < level
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return (low + high) / 2
