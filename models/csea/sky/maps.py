"""What is drawn of a map of counts and its background."""

import numpy as np

from csea.arrays import Floats, Integers
from csea.sky.pixels import PIXEL, Pixels

SMOOTHING_RADIUS = 2 * PIXEL
SUBPIXELS = 11  # along each side


def significance_map(pixels: Pixels, counts: Integers, expected: Floats) -> Floats:
    """Of the counts within `SMOOTHING_RADIUS` of each pixel; NaN where none are expected.

    It is the signed root of Cash's (1979) statistic, which takes the background as known.
    """
    reach, side = round(SMOOTHING_RADIUS / PIXEL), pixels.side
    padded = np.pad(np.reshape([counts, expected], (2, side, side)), [(0,), (reach,), (reach,)])
    steps = range(2 * reach + 1)
    disc = [(j, i) for j in steps for i in steps if np.hypot(j - reach, i - reach) <= reach]
    n, mean = np.sum([padded[:, j : j + side, i : i + side] for j, i in disc], 0).reshape(2, -1)
    mean = np.where(expected > 0, mean, np.nan)
    cash = 2 * (n * np.log(np.maximum(n, 1) / mean) - n + mean)
    return np.asarray(np.sign(n - mean) * np.sqrt(abs(cash)))


def in_squared_distance(
    pixels: Pixels, maps: Floats, x: float, y: float, step: float, bins: int
) -> Floats:
    """Each map summed in bins of squared distance, with pixels shared among those they overlap."""
    near = np.flatnonzero(pixels.distance(x, y) < (step * bins) ** 0.5 + PIXEL)
    row, column = np.divmod(near, pixels.side)
    within = ((np.arange(SUBPIXELS) + 0.5) / SUBPIXELS - 0.5) * PIXEL
    east, north = pixels.axis[column, None] + within - x, pixels.axis[row, None] + within - y
    squares = east[:, :, None] ** 2 + north[:, None, :] ** 2
    index = np.minimum(squares / step, bins).astype(np.intp).reshape(-1, SUBPIXELS**2)
    index += (bins + 1) * np.arange(len(near))[:, None]
    shares = np.bincount(index.ravel(), minlength=len(near) * (bins + 1)).reshape(-1, bins + 1)
    return np.asarray(maps[:, near] @ shares[:, :bins] / SUBPIXELS**2)
