"""How much each feature tells about the target."""

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from csea.arrays import Floats

EVENTS_PER_TREE = 1000


def relevance(
    X: Floats, y: Floats, weights: Floats, random: np.random.RandomState, n_trees: int = 6
) -> Floats:
    """The share of the target's variance that a small forest explains by each feature."""
    rows = random.permutation(len(y))[: n_trees * EVENTS_PER_TREE]
    forest = RandomForestRegressor(
        n_trees,
        min_samples_leaf=int(np.clip(len(y) // 50, 1, 10)),
        max_samples=min(len(y), EVENTS_PER_TREE),
        random_state=random,
    )
    shares = forest.fit(X[rows], y[rows], weights[rows]).feature_importances_
    return shares if shares.any() else np.full(X.shape[1], 1 / X.shape[1])
