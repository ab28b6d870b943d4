"""What counts as a usual, an unusual and an impossible value of a feature."""

import numpy as np

from csea.arrays import Floats, Mask

REACH = 10
"""A placeholder lies this many times farther from the mean than any training value does."""

MAX_PLACEHOLDER_SHARE = 0.25


def feature_range(column: Floats) -> tuple[float, float, float, float]:
    """The lowest credible value, the training's minimum and maximum, and the highest credible."""
    low, mean, high = float(column.min()), float(column.mean(dtype=float)), float(column.max())
    floor = mean - REACH * (mean - low)
    if low >= 0 and high - mean > 2 * (mean - low):  # a size or a count, where -1 means "none"
        floor = max(floor, -1e-3 * mean)
    return floor, low, high, mean + REACH * (high - mean)


def credible(column: Floats) -> Mask:
    """The finite values of a training column, less a whole number like -999 that stands apart."""
    keep = np.abs(column) < 1e30
    for extreme in (np.min, np.max) if keep.any() else ():
        suspect = extreme(column[keep])
        rest = keep & (column != suspect)
        if suspect == round(suspect) and rest.sum() >= (1 - MAX_PLACEHOLDER_SHARE) * keep.sum():
            floor, _, _, ceiling = feature_range(column[rest])
            # A flag or a small count has no shape from which a value could stand apart.
            if not floor <= suspect <= ceiling and len(np.unique(column[rest])) > 10:
                keep = rest
    return keep
