"""How much each feature tells about the target."""

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from csea.arrays import Floats

MAX_EVENTS = 4000


def relevance(X: Floats, y: Floats, weights: Floats, random: np.random.RandomState) -> Floats:
    """The share of the target's variance that a small forest explains by each feature."""
    rows = random.permutation(len(y))[:MAX_EVENTS]
    forest = RandomForestRegressor(10, min_samples_leaf=min(5, len(y) // 2), random_state=random)
    shares = forest.fit(X[rows], y[rows], weights[rows]).feature_importances_
    return shares if shares.any() else np.full(X.shape[1], 1 / X.shape[1])
