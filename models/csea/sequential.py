"""A sequential likelihood-ratio test for flares that the background cannot fool.

For a cell with baseline signal s0 and any stake x with 0 <= x < 1 / alpha that is chosen from the
past alone,

    L = (1 + x)**n_on * (1 - alpha * x)**n_off * exp(-s0 * x)

has a mean of at most 1 whatever the background does, as long as the signal is at most s0. Each
flare template multiplies its statistic by the L of every slice, and receives a small allowance for
a flare that might start just then (Shiryaev and Roberts). The sum of the statistics less the
allowances is a supermartingale. So if the allowances add up to 1 in T hours, that sum reaches 1
by chance at most once in T hours: the threshold needs no simulation, and similar templates share
their evidence.
"""

from functools import cache

import numpy as np

from csea import grid
from csea.arrays import Floats

ALPHA_MARGIN = 1.05
"""The ON/OFF exposure ratio is known to a few percent; the test allows for this much too little."""

# Above `start` decades from the pivot, which is the median detected energy, a template is the
# baseline times `brightness * (E / pivot)**hardening`. `prior` is its share of the allowance.
_BRIGHTER = [
    (1.2, 1),
    (1.4, 2.5),
    (1.7, 4),
    (2.2, 3),
    (3, 2),
    (5, 1.5),
    (10, 1.5),
    (20, 1),
    (80, 0.3),
]
_HARDER = [
    *[(0.8, 0.3, 1), (0.75, 0.6, 1.5), (1.15, 0.4, 1.5), (1.5, 0.8, 0.7), (0.15, 1.5, 0.5)],
    *[(3, 0.5, 1), (8, 0.6, 0.5), (20, 0.5, 1), (60, 0.5, 0.5)],
]
_NEW_TAIL = [(1, 0.5, 0.5, 0.7), (1.5, 0.6, 1.1, 0.7), (2, 0.7, 1.5, 0.5)]
BRIGHTNESS, HARDENING, START, PRIOR = np.array(
    [(brightness, 0, -np.inf, prior) for brightness, prior in _BRIGHTER]
    + [(brightness, hardening, -np.inf, prior) for brightness, hardening, prior in _HARDER]
    + _NEW_TAIL
).T
PRIOR /= PRIOR.sum()


def flare_fluxes(acceptance: Floats, flux: Floats) -> Floats:
    """(templates, true bins): each flare of a baseline `flux`, for a telescope's `acceptance`."""
    detected = np.cumsum(acceptance * flux)
    return _factors(int(np.searchsorted(detected, detected[-1] / 2))) * flux


@cache
def _factors(pivot: int) -> Floats:
    # No source stays that hard for ever, and unbounded templates would bet on the last cell only.
    decades = np.minimum(grid.CENTERS - grid.CENTERS[pivot], 1.6)
    factors = BRIGHTNESS[:, None] * 10 ** (HARDENING[:, None] * decades)
    return np.where(decades >= START[:, None], factors, 1.0)


def best_stakes(flare: Floats, quiet: Floats, background: Floats, alpha: float) -> Floats:
    """The x that makes log L grow fastest during the flare. All three are rates in the ON region.

    It solves (flare + b) / (1 + x) = b' / (1 - alpha' x) + quiet, where primes carry the margin.
    A deficit earns nothing: with x < 0, every cloud would look like a hardening.
    """
    alpha, feared = alpha * ALPHA_MARGIN, background * ALPHA_MARGIN
    gain = np.maximum(flare + background - feared - quiet, 0)
    slope = alpha * (flare + background - quiet) + feared + quiet
    root = np.sqrt(np.maximum(slope**2 - 4 * alpha * quiet * gain, 0))
    stakes = 2 * gain / np.maximum(slope + root, 1e-300)
    return np.minimum(stakes, 0.95 / alpha if alpha else 100)


def payoffs(stakes: Floats, alpha: float) -> Floats:
    """What one ON event, then one OFF event, of each cell adds to log L, side by side."""
    return np.log1p(np.concatenate([stakes, -alpha * ALPHA_MARGIN * stakes], axis=-1))
