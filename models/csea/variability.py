"""Variability of a light curve: Bayesian blocks, fractional variability and doubling time.

Each function takes independent points in time order, with errors of one standard deviation above
zero. Points without a detection belong among them, with their measured flux: leaving them out
would bias every result.
"""

import math
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from csea.arrays import Floats

FALSE_CHANGE_PROBABILITY = 0.01
"""The chance that a steady light curve shows a change anywhere, by blocks or by doubling."""


class Estimate(NamedTuple):
    """A value and its standard deviation."""

    value: float
    error: float


class Block(NamedTuple):
    """The points from `first` to `last`, inclusive, which are consistent with one flux."""

    first: int
    last: int
    flux: Estimate


class Doubling(NamedTuple):
    """The time in which the flux doubles or halves, at its pace from one point to the next."""

    first: int
    time: Estimate
    rising: bool


def weighted_mean(values: Floats, errors: Floats) -> Estimate:
    weights = errors**-2.0
    return Estimate(float(np.average(values, weights=weights)), float(weights.sum() ** -0.5))


def bayesian_blocks(flux: Floats, error: Floats) -> list[Block]:
    """The best division into blocks of constant flux (Scargle et al. 2013, ApJ 764, 167).

    The fitness of measured points depends on their order alone, so times are not needed.

    >>> [block[:2] for block in bayesian_blocks(np.array([1, 1, 9, 9, 1.0]), np.ones(5))]
    [(0, 1), (2, 3), (4, 4)]
    """
    from astropy import stats

    n = len(flux)
    if n < 2:
        return [Block(0, 0, weighted_mean(flux, error))] if n else []
    # A lone outlier costs two changes and a step one, but both can lie at any of the n points.
    penalty = _sigmas_needed(n) ** 2 / 2
    # astropy joins the first two points if each point is a block. A weightless one prevents that.
    padded = np.r_[flux[0], flux], np.r_[1e6 * error[0], error]
    edges = stats.bayesian_blocks(np.arange(-1, n), *padded, fitness="measures", ncp_prior=penalty)
    bounds = [0, *(math.ceil(edge) for edge in edges[1:-1]), n]
    return [
        Block(first, end - 1, weighted_mean(flux[first:end], error[first:end]))
        for first, end in pairwise(bounds)
    ]


def fractional_variability(flux: Floats, error: Floats) -> Estimate | None:
    """The scatter beyond the errors, as a share of the mean flux.

    Equations 10 and B2 of Vaughan et al. (2003, MNRAS 345, 1271). None where the errors explain all
    of the scatter, or the mean is not above zero.

    >>> round(fractional_variability(np.array([1.0, 2, 3]), np.full(3, 0.6)).value, 3)
    0.4
    """
    n = len(flux)
    if n < 2:
        return None
    mean, noise = float(flux.mean()), float(np.mean(error**2))
    excess_variance = float(flux.var(ddof=1)) - noise
    if mean <= 0 or excess_variance <= 0:
        return None
    value = math.sqrt(excess_variance) / mean
    of_noise = math.sqrt(1 / (2 * n)) * noise / (mean**2 * value)
    return Estimate(value, math.hypot(of_noise, math.sqrt(noise / n) / mean))


def fastest_doubling(time: Floats, flux: Floats, error: Floats) -> Doubling | None:
    """The shortest of dt ln 2 / |ln(F2 / F1)| over neighbouring points, in the unit of `time`.

    Noise between close points would always win, so a pair counts only if its change is significant
    after the trials of all pairs, and if both fluxes are twice their error, without which their
    ratio is not known. None if there is no such pair.

    >>> fastest_doubling(np.array([0.0, 6]), np.array([1.0, 8]), np.full(2, 0.1)).time.value
    2.0
    """
    if len(flux) < 2:
        return None
    measured = flux > 2 * error
    change = np.abs(np.diff(flux)) / np.hypot(error[:-1], error[1:])
    significant = change > _sigmas_needed(len(change))
    pairs = np.flatnonzero(significant & measured[:-1] & measured[1:] & (np.diff(time) > 0))
    if not len(pairs):
        return None
    doublings = np.log2(flux[pairs + 1] / flux[pairs])
    times = np.diff(time)[pairs] / np.abs(doublings)
    best = int(times.argmin())
    pair = slice(pairs[best], pairs[best] + 2)
    relative_error = math.hypot(*(error[pair] / flux[pair])) / abs(doublings[best] * math.log(2))
    fastest = Estimate(float(times[best]), float(times[best] * relative_error))
    return Doubling(int(pairs[best]), fastest, rising=bool(doublings[best] > 0))


def _sigmas_needed(trials: int) -> float:
    """For a deviation of either sign."""
    return -NormalDist().inv_cdf(FALSE_CHANGE_PROBABILITY / (2 * trials))
