"""Where a source is that the search has found, and when it began."""

import numpy as np

from csea.arrays import Floats, Integers
from csea.sky.pixels import PIXEL, Pixels
from csea.sky.strengths import STRENGTHS

REACH = 5  # pixels to each side of the best
FINE_STEPS = 8  # in a pixel
DEEPEST = 40.0  # nats below the best; pixels that were not searched lie here


def localise(pixels: Pixels, ratios: Floats) -> tuple[float, float, float]:
    """The posterior's mean x and y, and the radius about them that holds 68% of it.

    The posterior is often narrower than a pixel, but its logarithm is smooth, and is interpolated.
    """
    row, column = divmod(int(ratios.argmax()), pixels.side)
    padded = np.pad(ratios.reshape(pixels.side, -1), REACH)
    patch = padded[row : row + 2 * REACH + 1, column : column + 2 * REACH + 1].astype(float)
    log_patch = np.log(np.maximum(patch / patch.max(), np.exp(-DEEPEST)))
    steps = np.linspace(-REACH, REACH, 2 * REACH * FINE_STEPS + 1)
    weights = _cubic(steps[:, None] - np.arange(-REACH, REACH + 1))
    weights /= weights.sum(axis=1, keepdims=True)
    posterior = np.exp(weights @ log_patch @ weights.T)
    posterior /= posterior.sum()
    x, y = posterior.sum(axis=0) @ steps, posterior.sum(axis=1) @ steps
    distance = np.hypot(steps - x, steps[:, None] - y).ravel()
    order = np.argsort(distance)
    error = np.interp(0.68, np.cumsum(posterior.ravel()[order]), distance[order])
    axis = pixels.axis
    return float(axis[column] + x * PIXEL), float(axis[row] + y * PIXEL), float(error * PIXEL)


def best_onset(contrasts: Floats, weights: Floats, starts: Integers) -> tuple[int, float]:
    """Which of the `starts` gives the highest ln L up to the last event, and that ln L.

    Args:
        contrasts, weights: Each event's PSF / B and band weight, as in `csea.sky.scan`.
    """
    strengths = np.outer(STRENGTHS, weights)
    gains = np.log1p(strengths * contrasts) - np.log1p(strengths)
    before = np.pad(np.cumsum(gains, axis=1), ((0, 0), (1, 0)))
    best = (before[:, -1:] - before[:, starts]).max(axis=0)
    return int(best.argmax()), float(best.max())


def _cubic(distance: Floats) -> Floats:
    """Keys' interpolation kernel, which is exact for a parabola."""
    d = abs(distance)
    outer = np.where(d < 2, -0.5 * (d - 1) * (d - 2) ** 2, 0)
    return np.where(d < 1, 1.5 * d**3 - 2.5 * d**2 + 1, outer)
