"""Checks of per-event arguments that the density estimators and the unfolding methods share."""

import numpy as np
from numpy.typing import ArrayLike

from csea.arrays import Floats


def per_event(values: ArrayLike, n_events: int, name: str) -> Floats:
    """One finite, non-negative number for each event."""
    array = np.asarray(values, dtype=float)
    if array.shape != (n_events,):
        raise ValueError(f"{name} has shape {array.shape}, but there are {n_events} samples")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity")
    if (array < 0).any():
        raise ValueError(f"{name} contains negative values")
    return array


def normalized_weights(sample_weight: ArrayLike | None, n_events: int) -> Floats:
    """Weights that sum to 1."""
    if sample_weight is None:
        return np.full(n_events, 1 / n_events)
    weights = per_event(sample_weight, n_events, "sample_weight")
    if not weights.any():
        raise ValueError("sample_weight is all zero: at least one weight must be positive")
    return weights / weights.sum()
