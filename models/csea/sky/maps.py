"""What is drawn of a map of counts and its background."""

import numpy as np

from csea.arrays import Floats, Integers
from csea.compiled import compiled
from csea.sky.pixels import PIXEL, Pixels

SMOOTHING_RADIUS = 2 * PIXEL
SUBPIXELS = 11  # along each side

_WITHIN = ((np.arange(SUBPIXELS) + 0.5) / SUBPIXELS - 0.5) * PIXEL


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
    shares = _shares_of_bins(pixels.axis[column] - x, pixels.axis[row] - y, float(step), bins)
    return np.asarray(maps[:, near] @ shares)


@compiled
def _shares_of_bins(east: Floats, north: Floats, step: float, bins: int) -> Floats:
    shares = np.zeros((len(east), bins))
    for pixel in range(len(east)):
        for across in _WITHIN:
            for up in _WITHIN:
                number = int(((east[pixel] + across) ** 2 + (north[pixel] + up) ** 2) / step)
                if number < bins:
                    shares[pixel, number] += 1 / SUBPIXELS**2
    return shares
