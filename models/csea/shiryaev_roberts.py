"""The Shiryaev-Roberts statistic of several flare templates, and how it spends its false alarms.

Each template's statistic is multiplied by the likelihood ratio of every slice (`csea.sequential`),
and gains an *allowance* for a flare that might start just then. Under the null hypothesis their sum
less the allowances is a supermartingale. So if the allowances come to at most 1 for each live
second, the sum reaches T by chance at most once in T seconds. The threshold needs no simulation,
and similar templates share their evidence.

Two rules bring the false alarms closer to that bound, and so the alerts sooner:

- *The reserve.* An allowance may depend on the past in any way. Part of it is held back until a
  *pretrigger* suggests that a flare has begun. That is the same statistic against the sky as it is
  expected to be, which responds sooner and proves nothing.
- *The credit.* An alarm overshoots the threshold, which wastes the rest. The overshoot that the
  next slice is expected to bring is credited in advance, as a factor on the statistic.
"""

import math

import numpy as np

from csea.arrays import Floats
from csea.compiled import compiled

LARGEST_RESERVE = 0.01  # of the threshold, and so of one false alarm

RELEASED, PRETRIGGER_LEFT = 1 / 3, 0.5
"""A pretrigger that has outgrown the reserve releases this share of it, and keeps that share of
itself. The delays hardly depend on either."""

LARGEST_GAIN = 200.0  # nats in one slice; more could overflow

NEAR, MOST_EVENTS = 1e-3, 100.0
"""The credit is not worth working out below this share of the threshold, or with more tolerated
events than these in a slice."""


@compiled
def update(
    statistic: Floats,
    pretrigger: Floats,
    reserve: float,
    credit: float,
    gains: Floats,
    costs: Floats,
    prior: Floats,
    deferred: Floats,
    allowance: float,
    head_start: float,
    signal: float,
    seconds: float,
    threshold: float,
) -> tuple[float, float]:
    """Take one slice. `statistic` and `pretrigger` change in place.

    Args:
        gains, costs: As in `csea.sequential.log_likelihoods`.
        prior, deferred: Each template's share of the allowance, and how much of that is reserved.
        allowance, head_start: This slice's, and a further one of which nothing is reserved.
        signal, seconds: The tolerated events a second, or 0 for no credit, and the time for which
            the slice was exposed to them.

    Returns:
        The reserve and the credit. The test fires when the credit times the sum of the statistics
        reaches the threshold.
    """
    before, suspicion = _sum(statistic), _sum(pretrigger)
    if suspicion > reserve:
        for k in range(len(prior)):
            statistic[k] += RELEASED * reserve * (pretrigger[k] / suspicion)
            pretrigger[k] *= PRETRIGGER_LEFT
        reserve *= 1 - RELEASED
    for k in range(len(prior)):
        room = max(LARGEST_RESERVE * threshold - reserve, 0.0)
        kept = min(allowance * prior[k] * deferred[k], room)
        statistic[k] += (allowance + head_start) * prior[k] - kept
        pretrigger[k] += allowance * prior[k]
        reserve += kept

    after = _sum(statistic)
    if after > 0:  # The new allowances have earned no credit yet.
        credit = 1 + (credit - 1) * before / after
    credit *= overshoot_credit(statistic, costs, signal, seconds, threshold / credit)

    for k in range(len(prior)):
        statistic[k] *= math.exp(min(gains[0, k], LARGEST_GAIN))
        pretrigger[k] = min(pretrigger[k] * math.exp(min(gains[1, k], LARGEST_GAIN)), threshold)
    return reserve, credit


@compiled
def overshoot_credit(
    statistic: Floats, costs: Floats, signal: float, seconds: float, threshold: float
) -> float:
    """A factor b with which the next sum, cut off at the threshold, does not grow on average.

    Given n events of a source at the tolerance, the mean of L is at most
    (1 + cost / signal)**n * exp(-cost * seconds), whatever the background. A background only
    spreads the sum further about that mean, so that more is cut off (Jensen's inequality).
    Newton's method approaches the largest b from below, so each of its steps is safe.
    """
    now, mean = _sum(statistic), signal * seconds
    if not (NEAR * threshold < now < threshold and 0 < mean < MOST_EVENTS):
        return 1.0
    sums = np.zeros(3 * int(mean) + 12)  # for each n; leaving out the rarest only lowers b
    for k in range(len(statistic)):
        value = statistic[k] * math.exp(-costs[0, k] * seconds)
        for n in range(len(sums)):
            sums[n] += value
            value = min(value * (1 + costs[0, k] / signal), 1e300)
    factor = 1.0
    for _ in range(3):
        probability, at_threshold, below = math.exp(-mean), 0.0, now
        for n in range(len(sums)):
            if factor * sums[n] >= threshold:
                at_threshold += probability * threshold
                below -= probability * sums[n]
            probability *= mean / (n + 1)
        factor = max((now - at_threshold) / max(below, 1e-6 * now), factor)
    return factor


@compiled
def _sum(values: Floats) -> float:
    """This compiles far faster than `values.sum()`."""
    result = 0.0
    for value in values:
        result += value
    return result
