"""A sequential test for a spectrum that hardens, in which the events that go missing count too.

With weights x for the ON events and y for the OFF events of each cell, the product

    L = prod (1 + x)**n_on * (1 + y)**n_off * exp(-cost * time)

has the mean exp(time * (sum x (s + b) + sum y b / alpha - cost)) under a signal rate s and a
background rate b. Each hardening is held against three explanations, by weights under which that
explanation leaves the mean at 1 or less:

- *The same shape*, however bright: y = -alpha x cancels any background, and sum x s = 0.
- *A cloud*, which takes any share of each cell's signal and background alike. A surplus is paid
  for at the clear sky's rate. A deficit counts as far as the OFF events do not share it:
  y = -alpha x (s + b) / b cancels the cell's term whatever that share is.
- *A tolerated level*: only a surplus over it counts.

A hardening is found when it beats all three, so each of them alone bounds the false alarms.
"""

import math
from typing import NamedTuple

import numpy as np

from csea import grid
from csea.arrays import Floats
from csea.compiled import compiled
from csea.folding import TINY
from csea.response import RESPONSE_ERROR
from csea.sequential import ALPHA_MARGIN

# The evidence for a change of index lies in the mean of log E, whose shift is the EMD. That for a
# step lies in the share of events above it, whose shift is the KS distance.
INDEX_CHANGES = np.array([0.3, 0.6, 1.0])
STEP_QUANTILES, STEP_FACTORS = np.array([(0.5, 2.0), (0.8, 2.5), (0.95, 4.0)]).T
DISTANCES = ("emd",) * len(INDEX_CHANGES) + ("ks",) * len(STEP_FACTORS)
PRIOR = np.array([0.25, 0.4, 0.2, 0.05, 0.05, 0.05])

TILT_REACH = (-0.6, 1.6)
"""Decades about the median energy beyond which a change of index goes no further."""

CUTS = np.array([0.1, 0.25, 0.4, 0.55, 0.7, 0.8, 0.9, 0.95, 0.98])
"""The quantiles at which a range of changed energies may begin or end."""

TYPICAL_THRESHOLD = 14.0  # nats
LARGEST_CANCELLED, LARGEST_WEIGHT = 0.9, 30.0
"""Of alpha x, which an OFF event must be able to cancel, and of x where there are none."""

EXPLANATIONS, HARDENINGS = 3, len(PRIOR)
DIMMED, DIMMED_AT = 0.8, 5.0
"""The sky counts as dimmed while a CUSUM has so many nats for this share of the usual events."""


class SteadySource(NamedTuple):
    """What the earlier data lead one to expect now. Rates are per cell, in the ON region.

    Attributes:
        flux: Per true bin.
        errors: (bins, modes): independent errors of that flux, at one standard deviation.
        signal_then: Its rate under the response of the earlier data.
        background: Under a clear sky.
        clear: The highest signal that a clear sky may bring.
        tolerated: The signal that raises no alert.
    """

    flux: Floats
    errors: Floats
    signal_then: Floats
    background: Floats
    clear: Floats
    tolerated: Floats


def hardenings(matrix: Floats, flux: Floats) -> Floats:
    """(hardenings, cells): the rates of harder spectra that are detected as often as `flux`."""
    detected = np.cumsum(matrix.sum(axis=0) * flux)
    median, *steps = grid.CENTERS[detected.searchsorted(detected[-1] * np.r_[0.5, STEP_QUANTILES])]
    tilts = 10 ** (INDEX_CHANGES[:, None] * np.clip(grid.CENTERS - median, *TILT_REACH))
    raised = np.where(np.array(steps)[:, None] < grid.CENTERS, STEP_FACTORS[:, None], 1.0)
    rates = (np.concatenate([tilts, raised]) * flux) @ matrix.T
    return np.asarray(rates * detected[-1] / rates.sum(axis=1, keepdims=True))


def weights(matrix: Floats, source: SteadySource, alpha: float) -> tuple[Floats, Floats]:
    """For each explanation and hardening, what the events add to ln L, and the cost per second.

    Returns:
        (3, hardenings, 2 * cells), for an ON event and then an OFF event of each cell, and
        (3, hardenings). The explanations are in the module's order.
    """
    signal, background = matrix @ source.flux, source.background
    harder, errors = hardenings(matrix, source.flux), matrix @ source.errors

    largest = LARGEST_CANCELLED / alpha if alpha else LARGEST_WEIGHT

    def best(null: Floats) -> Floats:
        """The x that makes ln L grow fastest where y = -alpha x. It solves a quadratic equation."""
        slope = alpha * (harder + background - null) + background + null
        root = np.sqrt(np.maximum(slope**2 - 4 * alpha * null * (harder - null), 0))
        return np.minimum(2 * (harder - null) / (slope + root + TINY), largest)

    def allowance(x: Floats, errors: Floats) -> Floats:
        """The cost at which an error of the earlier spectrum, on average, gains nothing."""
        growth = np.abs((x * (harder - signal)).sum(axis=1)) / 2
        return ((x @ errors) ** 2).sum(axis=1) * TYPICAL_THRESHOLD / (2 * growth + TINY)

    x, purity = best(signal), signal / (signal + (1 + alpha) * background + TINY)
    shape = np.clip(x - np.outer(x @ signal / (purity @ signal), purity), -0.9, largest)
    then = source.signal_then / source.signal_then.sum() * signal.sum()
    shape_cost = np.maximum(shape @ signal, 0) + allowance(shape, errors)
    shape_cost += RESPONSE_ERROR * np.abs(shape @ (then - signal))

    controlled = (signal + background) / (background + TINY)
    noise = signal + background + alpha * controlled * (harder + background)
    deficit = np.minimum(harder - signal, 0) / (noise + TINY) * (background > 0)
    surplus = np.maximum(best(source.clear), 0)
    cloud_cost = surplus @ source.clear + allowance(surplus + deficit, errors) / 2

    intolerable = np.maximum(best(source.tolerated), 0)
    on = np.array([shape, surplus + deficit, intolerable])
    off = -alpha * np.array([shape, surplus + deficit * controlled, intolerable * ALPHA_MARGIN])
    costs = np.array([shape_cost, cloud_cost, intolerable @ source.tolerated])
    return np.log1p(np.concatenate([on, off], axis=-1)), costs


@compiled
def advance(
    statistic: Floats,
    dimming: float,
    gains: Floats,
    allowances: Floats,
    livetime: float,
    ceiling: float,
) -> tuple[float, float, int]:
    """Take the Shiryaev-Roberts statistics, (explanations, hardenings), through one slice in place.

    Args:
        dimming: The CUSUM for a dimmed sky.
        gains: The slice's ln L for each statistic in turn, and last for that CUSUM.
        allowances: What each statistic gains a second, under a clear and under a dimmed sky.
        ceiling: So that one explanation's long defeat, as under a cloud, is soon forgotten.

    Returns:
        The new `dimming`; the evidence, which is the sum of each hardening's weakest statistic;
        and the hardening that has the most.
    """
    sky, evidence, most, likeliest = int(dimming > DIMMED_AT), 0.0, 0.0, 0
    for h in range(HARDENINGS):
        weakest = math.inf
        for e in range(EXPLANATIONS):
            ratio = math.exp(min(gains[e * HARDENINGS + h], 200.0))
            grown = (statistic[e, h] + allowances[sky, e, h] * livetime) * ratio
            statistic[e, h], weakest = min(grown, ceiling), min(grown, weakest)
        evidence += weakest
        if weakest > most:
            most, likeliest = weakest, h
    return min(max(dimming + gains[-1], 0.0), 2 * DIMMED_AT), evidence, likeliest


def strongest_surplus(
    excess: Floats, noise: Floats, expected: Floats
) -> tuple[int, int, float] | None:
    """The run of cells whose share of the events exceeds that expected most significantly.

    Returns:
        Its first cell, the cell after its last, and the factor by which it has grown against the
        other cells. None if no run has grown.
    """
    expected = expected * excess.sum() / expected.sum()
    sums = np.cumsum([excess, expected, noise], axis=1)
    cuts = np.unique(np.r_[0, sums[1].searchsorted(sums[1, -1] * CUTS) + 1, len(excess)])
    sums = np.concatenate([np.zeros((3, 1)), sums], axis=1)[:, cuts]
    inside = sums[:, None, :] - sums[:, :, None]
    parts = np.array([inside, sums[:, -1, None, None] - inside]).swapaxes(0, 1)
    seen, foreseen = np.maximum(parts[:2] + parts[2], TINY)
    deviance = (seen * np.log(seen / foreseen) - seen + foreseen).sum(axis=0)
    deviance[(inside[0] <= inside[1]) | (inside[1] <= 0) | (parts[1, 1] <= 0)] = 0
    first, last = np.unravel_index(deviance.argmax(), deviance.shape)
    if not deviance[first, last] > 0:
        return None
    within, without = np.maximum(parts[0, :, first, last], 1) / parts[1, :, first, last]
    factor = float(within / without)
    return (int(cuts[first]), int(cuts[last]), factor) if math.isfinite(factor) else None
