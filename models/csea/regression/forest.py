"""scikit-learn's random forest, with an uncertainty and faster scoring."""

from typing import Any

import numpy as np
from sklearn import ensemble

from csea.arrays import Floats, Integers
from csea.regression.base import UncertainRegressor
from csea.regression.scoring import as_columns, forest


class RandomForestRegressor(UncertainRegressor):
    """The uncertainty is the spread of the training targets in all leaves that an event reaches.

    The parameters are scikit-learn's, and so is the fitted `forest_`.
    """

    def __init__(
        self,
        n_estimators: int = 30,
        min_samples_leaf: int = 5,
        max_features: float = 0.5,
        max_samples: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_samples = max_samples
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self, X: Floats, y: Floats, weights: Floats) -> None:
        self.forest_ = ensemble.RandomForestRegressor(**self.get_params())
        self.forest_.fit(X, y, sample_weight=weights if np.ptp(weights) else None)
        self.scorer_ = flatten(self.forest_)

    def _predict(self, X: Floats) -> tuple[Floats, Floats]:
        return self.scorer_.predict(as_columns(X))


def flatten(fitted: ensemble.RandomForestRegressor) -> forest.Scorer:
    """The same trees as plain arrays."""
    trees = [estimator.tree_ for estimator in fitted.estimators_]
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]], dtype=np.uint32)
    mean = np.concatenate([tree.value[:, 0, 0] for tree in trees])
    variance = np.concatenate([tree.impurity for tree in trees])
    nodes = np.vstack([_nodes(tree, int(root)) for tree, root in zip(trees, roots, strict=True)])
    return forest.Scorer(roots, nodes, np.column_stack([mean, variance + mean**2]))


def _nodes(tree: Any, root: int) -> Integers:
    leaf = tree.children_left < 0
    children = np.where(leaf, np.arange(tree.node_count), [tree.children_left, tree.children_right])
    # Rounded down, a float32 threshold sorts float32 features exactly as the original does.
    threshold = tree.threshold.astype(np.float32)
    threshold = np.where(threshold > tree.threshold, np.nextafter(threshold, -np.inf), threshold)
    fields = [*(children + root), np.where(leaf, 0, tree.feature), threshold.view(np.uint32)]
    return np.column_stack(fields).astype(np.uint32)
