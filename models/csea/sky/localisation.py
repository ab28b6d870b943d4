"""Where a source is that the search has found, and when it began."""

from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Integers
from csea.sky.pixels import PIXEL, Pixels
from csea.sky.psf import king_containment, king_density
from csea.sky.strengths import STRENGTHS

REACH = 0.25  # degrees to each side of the best pixel
TRIAL_STEP = 0.025
FINE_STEP = 0.003
DEEPEST = 60.0  # nats below the best; pixels that were not searched lie here

WIDTH_SIGMAS = np.linspace(-2.5, 2.5, 9)
"""The widths of the point spread that are tried, in units of its uncertainty."""

NEARBY = 0.7  # degrees
MOST_EVENTS = 500
EM_STEPS = 4

ERROR_SCALE = 1.07
"""With the strength and the onset fitted, the posterior is this much too narrow in simulations."""


class Localisation(NamedTuple):
    """The posterior's mean, and the radius about it that holds 68%."""

    x: float
    y: float
    error: float


def from_statistic(pixels: Pixels, ratios: Floats) -> Localisation:
    """From the search's likelihood ratio in each pixel, which rests on all events so far."""
    reach = round(REACH / PIXEL)
    row, column = divmod(int(ratios.argmax()), pixels.side)
    padded = np.pad(ratios.reshape(pixels.side, -1), reach)
    patch = padded[row : row + 2 * reach + 1, column : column + 2 * reach + 1]
    return _summary(np.log(patch + 1e-300), pixels.axis[column], pixels.axis[row], PIXEL)


def from_events(
    guess: Localisation, x: Floats, y: Floats, r68: Floats, background: Floats, uncertainty: float
) -> Localisation:
    """From the events since the onset, which also tell the width of the point spread.

    Args:
        r68: Of the point spread, for each event.
        background: The background's events per square degree at each event, over the part of a
            source's events that have its energy.
        uncertainty: Of the logarithm of `r68`.
    """
    distance = np.hypot(x - guess.x, y - guess.y)
    near = np.flatnonzero(distance < NEARBY)[-MOST_EVENTS:]
    kept = len(near) / np.count_nonzero(distance < NEARBY)
    x, y, r68, background = x[near], y[near], r68[near], kept * background[near]
    steps = np.arange(-round(REACH / TRIAL_STEP), round(REACH / TRIAL_STEP) + 1) * TRIAL_STEP
    tried = np.hypot(x - guess.x - steps[:, None], y - guess.y - steps[:, None, None])
    by_width = []
    for sigmas in WIDTH_SIGMAS:
        width = r68 * np.exp(sigmas * uncertainty)
        contrasts = king_density(tried, width) / background
        share = float(king_containment(np.array(NEARBY), np.median(width)))
        signal = np.full((len(steps), len(steps), 1), len(near) / 2)
        for _ in range(EM_STEPS):
            signal = (1 - 1 / (1 + signal * contrasts)).sum(axis=2, keepdims=True) / share
        gain = np.log1p(signal * contrasts).sum(axis=2) - share * signal[:, :, 0]
        by_width.append(gain - sigmas**2 / 2)
    return _summary(np.logaddexp.reduce(by_width), guess.x, guess.y, TRIAL_STEP)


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


def gain_per_event(strength: float, r68: float, background: float) -> float:
    """The ln L that a source of this strength gains for each event in the field, on average."""
    edges = np.linspace(0, NEARBY, 100)
    signal = strength * king_density((edges[1:] + edges[:-1]) / 2, np.array(r68))
    gains = (background + signal) * np.log1p(signal / background)
    return float(gains @ np.diff(np.pi * edges**2) - np.log1p(strength))


def _summary(log_posterior: Floats, x: float, y: float, step: float) -> Localisation:
    """A posterior can be narrower than the `step` of its grid about x, y. Its log is smooth."""
    nodes = np.arange(len(log_posterior)) - len(log_posterior) // 2
    fine = np.arange(-REACH, REACH, FINE_STEP)
    weights = _cubic(fine[:, None] / step - nodes)
    weights /= weights.sum(axis=1, keepdims=True)
    relative = np.maximum(log_posterior - log_posterior.max(), -DEEPEST)
    posterior = np.exp(weights @ relative @ weights.T)
    posterior /= posterior.sum()
    east, north = posterior.sum(axis=0) @ fine, posterior.sum(axis=1) @ fine
    distance = np.hypot(fine - east, fine[:, None] - north).ravel()
    order = np.argsort(distance)
    error = np.interp(0.68, np.cumsum(posterior.ravel()[order]), distance[order])
    return Localisation(float(x + east), float(y + north), float(ERROR_SCALE * error))


def _cubic(distance: Floats) -> Floats:
    """Keys' interpolation kernel, which is exact for a parabola."""
    d = abs(distance)
    outer = np.where(d < 2, -0.5 * (d - 1) * (d - 2) ** 2, 0)
    return np.where(d < 1, 1.5 * d**3 - 2.5 * d**2 + 1, outer)
