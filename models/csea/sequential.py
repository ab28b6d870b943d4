"""Likelihood ratios of flares that the background cannot fool.

For a cell with tolerated signal s0 and any weight x with 0 <= x < 1 / alpha that is chosen from the
past alone,

    L = (1 + x)**n_on * (1 - alpha * x)**n_off * exp(-s0 * x)

has a mean of at most 1 whatever the background does, as long as the signal is at most s0. Each
flare template has its own weights. `csea.shiryaev_roberts` makes a sequential test of their L.
"""

import math
from functools import cache

import numpy as np

from csea import grid
from csea.arrays import Floats
from csea.compiled import compiled

ALPHA_MARGIN = 1.05
"""The ON/OFF exposure ratio is known to a few percent; the test allows for this much too little."""

LARGEST_ALPHA_X = 0.95  # At 1, a single OFF event would wipe out all evidence.
LARGEST_WEIGHT = 100.0  # without OFF events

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
PRIOR = PRIOR / PRIOR.sum()


def flare_fluxes(acceptance: Floats, flux: Floats) -> Floats:
    """(templates, true bins): each flare of a baseline `flux`, for a telescope's `acceptance`."""
    detected = np.cumsum(acceptance * flux)
    return _factors(int(np.searchsorted(detected, detected[-1] / 2))) * flux


@cache
def _factors(pivot: int) -> Floats:
    # No source stays that hard for ever, and unbounded templates would weigh the last cell only.
    decades = np.minimum(grid.CENTERS - grid.CENTERS[pivot], 1.6)
    factors = BRIGHTNESS[:, None] * 10 ** (HARDENING[:, None] * decades)
    return np.where(decades >= START[:, None], factors, 1.0)


@compiled
def best_weights(flares: Floats, quiet: Floats, background: Floats, alpha: float) -> Floats:
    """(flares, cells): the x that make ln L grow fastest. All three are rates in the ON region.

    It solves (flare + b) / (1 + x) = b' / (1 - alpha' x) + quiet, where primes carry the margin.
    A deficit earns nothing: with x < 0, every cloud would look like a hardening.
    """
    alpha *= ALPHA_MARGIN
    largest = LARGEST_ALPHA_X / alpha if alpha else LARGEST_WEIGHT
    weights = np.empty(flares.shape)
    for k in range(len(flares)):
        for cell in range(len(quiet)):
            feared = ALPHA_MARGIN * background[cell]
            beyond_quiet = flares[k, cell] + background[cell] - quiet[cell]
            surplus = max(beyond_quiet - feared, 0.0)
            slope = alpha * beyond_quiet + feared + quiet[cell]
            root = math.sqrt(max(slope * slope - 4 * alpha * quiet[cell] * surplus, 0.0))
            weights[k, cell] = min(2 * surplus / max(slope + root, 1e-300), largest)
    return weights


def log_factors(weights: Floats, alpha: float) -> Floats:
    """What one ON event, then one OFF event, of each cell adds to ln L, side by side."""
    factors = np.concatenate([weights, -alpha * ALPHA_MARGIN * weights], axis=-1)
    factors += 1
    return np.log(factors, out=factors)


@compiled
def log_likelihoods(
    counts: Floats, factors: Floats, costs: Floats, alpha: float, seconds: float, sky: float
) -> Floats:
    """Two rows of templates: ln L over the null hypothesis, and over the expected sky.

    The expected sky has the source at its quiet level and a steady background. Its ln L grows
    faster in a flare, but moonlight can fake it.

    Args:
        counts: Two rows of cells: ON events, and OFF events times alpha.
        factors: From `log_factors`.
        costs: Three rows of templates: their weights times the rates of the tolerated signal, the
            quiet signal and the background.
        sky: A factor on both signals.
    """
    templates, cells = len(factors), counts.shape[1]
    gains = np.empty((2, templates))
    for k in range(templates):
        gains[0, k] = -seconds * sky * costs[0, k]
        gains[1, k] = -seconds * (sky * costs[1, k] + costs[2, k])
    for cell in range(cells):
        if counts[0, cell] or counts[1, cell]:
            n_off = counts[1, cell] / alpha if alpha else 0.0
            for k in range(templates):
                of_on_events = counts[0, cell] * factors[k, cell]
                gains[0, k] += of_on_events + n_off * factors[k, cells + cell]
                gains[1, k] += of_on_events
    return gains
