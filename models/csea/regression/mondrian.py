"""Mondrian trees and forests (thesis section 3.6; Lakshminarayanan, Roy and Teh 2016)."""

from typing import Any, Literal

import numpy as np
from scipy import special
from sklearn.utils import check_random_state

from csea.arrays import Floats, Integers
from csea.regression.base import UncertainRegressor, effective_size, require_at_least
from csea.regression.relevance import relevance
from csea.regression.scoring import as_columns, compiled, mondrian

STRETCH = 0.75
"""The power of a feature's relevance that sets its range; at 1, weak features are starved."""


class MondrianTreeRegressor(UncertainRegressor):
    """A tree of random splits, which falls back to the prior away from its training events.

    Args:
        min_samples_split: Nodes with fewer events are leaves.
        scaling: Splits fall on a feature in proportion to its range. "relevance" standardises
            the features and stretches those that tell most about the target; None, as in the
            thesis, takes them as they come.
        interval: "simple" is the mean give or take a t quantile of standard deviations;
            "mixture" takes the quantiles of the nodes' Gaussian mixture (section 3.6.2).
    """

    def __init__(
        self,
        min_samples_split: int = 5,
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
        require_at_least(2, min_samples_split=self.min_samples_split)
        if self.scaling not in ("relevance", None) or self.interval not in ("simple", "mixture"):
            raise ValueError('scaling is "relevance" or None, and interval "simple" or "mixture"')
        random = check_random_state(self.random_state)
        origin, gain = X.mean(axis=0), np.ones(X.shape[1])
        if self.scaling:
            spread = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
            gain = relevance(X, y, weights, random) ** STRETCH / spread
        points = mondrian.scaled(as_columns(X), origin, gain)
        trees = [_tree(points, y, weights, self.min_samples_split, random) for _ in range(n_trees)]
        depths, *fields = zip(*trees, strict=True)
        roots = np.cumsum([0] + [len(links) for links in fields[0][:-1]])
        self.scorer_ = mondrian.Scorer(
            origin, gain, np.array([max(depths)]), roots, *map(np.concatenate, fields)
        )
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
        min_samples_split: int = 5,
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


def _tree(
    points: Floats, y: Floats, weights: Floats, min_split: int, random: np.random.RandomState
) -> tuple[Any, ...]:
    """One tree's depth, and its share of the scorer's arrays from `links` on."""
    most = 2 * len(points)
    arrays = (
        np.zeros((most, 2), np.uint32),
        np.zeros(most, np.float32),
        np.zeros(most, np.float32),
        np.empty((most, 2, points.shape[1]), np.float32),
        np.empty((most, 2)),
    )
    draws = random.random_sample((len(points), 2))
    spans = np.zeros((most, 3), np.int64)
    size = _grow(points, y, weights, min_split, draws, np.arange(len(y)), spans, *arrays)
    return spans[size - 1, 2] + 1, *(array[:size].copy() for array in arrays)


@compiled
def _grow(
    points: Floats,
    y: Floats,
    weights: Floats,
    min_split: int,
    draws: Floats,
    order: Integers,
    spans: Integers,
    links: Integers,
    threshold: Floats,
    wait: Floats,
    boxes: Floats,
    moments: Floats,
) -> int:
    """Fill the nodes level by level, and return their number.

    A node's row of `spans` holds the start and stop of its events in `order`, and its depth.
    """
    spans[0, 1] = len(order)
    node, size = 0, 1
    while node < size:
        start, stop, depth = spans[node, 0], spans[node, 1], spans[node, 2]
        events, lower, upper = order[start:stop], boxes[node, 0], boxes[node, 1]
        moments[node, 0], moments[node, 1] = _weighted_moments(y, weights, events)
        sides = _enclose(points, events, lower, upper)
        if len(events) >= min_split and sides > 0:
            wait[node] = -np.log1p(-draws[size // 2, 0]) / sides
            feature, cut = _place_cut(lower, upper, draws[size // 2, 1] * sides)
            links[node, 0], links[node, 1], threshold[node] = feature, size, cut
            middle = start + _partition(points, feature, threshold[node], events)
            spans[size, 0], spans[size, 1], spans[size, 2] = start, middle, depth + 1
            spans[size + 1, 0], spans[size + 1, 1], spans[size + 1, 2] = middle, stop, depth + 1
            size += 2
        node += 1
    return size


@compiled
def _weighted_moments(y: Floats, weights: Floats, events: Integers) -> tuple[float, float]:
    total = first = second = 0.0
    reference = y[events[0]]
    for event in events:
        total += weights[event]
        first += weights[event] * (y[event] - reference)
        second += weights[event] * (y[event] - reference) ** 2
    return reference + first / total, max(second / total - (first / total) ** 2, 0.0)


@compiled
def _enclose(points: Floats, events: Integers, lower: Floats, upper: Floats) -> float:
    """Set the corners of the events' box, and return the sum of its sides."""
    for f in range(len(lower)):
        lower[f] = upper[f] = points[events[0], f]
    for event in events:
        for f in range(len(lower)):
            lower[f] = min(lower[f], points[event, f])
            upper[f] = max(upper[f], points[event, f])
    sides = 0.0
    for f in range(len(lower)):
        sides += np.float64(upper[f]) - lower[f]
    return sides


@compiled
def _place_cut(lower: Floats, upper: Floats, along: float) -> tuple[int, np.float32]:
    """The feature and the threshold at a distance `along` the box's sides, laid end to end."""
    feature, cut = 0, np.float32(0)
    for f in range(len(lower)):
        if upper[f] > lower[f] and along >= 0:
            feature, cut = f, np.float32(lower[f] + along)
            along -= np.float64(upper[f]) - lower[f]
    # Rounding must not leave the right child empty.
    return feature, cut if cut < upper[feature] else lower[feature]


@compiled
def _partition(points: Floats, feature: int, cut: float, events: Integers) -> int:
    """Move the events at or below the cut to the front, and return their number."""
    left = 0
    for i in range(len(events)):
        event = events[i]
        events[i], events[left] = events[left], event
        left += points[event, feature] <= cut
    return left
