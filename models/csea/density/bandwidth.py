"""Bandwidths by rule of thumb (Schmidt 2019, sections 4.2.1 and 6.7) and by cross-validation."""

import numpy as np
from scipy.spatial.distance import cdist

from csea.arrays import Floats

RULES = ("normal", "robust", "silverman", "scott")
_IQR_OF_NORMAL = 1.349
_TRIAL_FACTORS = np.geomspace(0.01, 3, 28)  # times the robust rule
_EM_STEPS = 8
_MOST_UNEVEN = 4.0
_FAR = 1e300


def spread(events: Floats, weights: Floats, *, robust: bool) -> Floats:
    """Each feature's standard deviation; if `robust`, at most what its quartiles suggest."""
    centered = events - events[weights.argmax()]  # exactly zero for a constant feature
    variance = weights @ (centered - weights @ centered) ** 2
    deviation = np.sqrt(variance / max(1 - weights @ weights, 1e-12))
    if not robust:
        return deviation
    if np.ptp(weights):
        low, high = np.quantile(events, [0.25, 0.75], 0, method="inverted_cdf", weights=weights)
    else:
        low, high = np.quantile(events, [0.25, 0.75], 0)
    return np.where(high > low, np.minimum(deviation, (high - low) / _IQR_OF_NORMAL), deviation)


def rule_of_thumb(rule: str, events: Floats, weights: Floats) -> Floats:
    """One bandwidth for each feature. `weights` sum to 1 and set the effective sample size."""
    if rule not in RULES:
        raise ValueError(f"bandwidth must be a positive number or one of {RULES}, not {rule!r}")
    dimensions = events.shape[1]
    exponent = 1 / (dimensions + 4)
    factor = {"silverman": 0.9, "scott": 1.0}.get(rule, (4 / (2 * dimensions + 1)) ** exponent)
    scale = spread(events, weights, robust=rule in ("robust", "silverman"))
    return factor * scale * (weights @ weights) ** exponent


def cross_validated_width(events: Floats, weights: Floats) -> Floats:
    """The Gaussian widths under which each event is likeliest given the others. Quadratic in time.

    Two things steady them: the loneliest events have no say, since one outlier would ask for a
    width of its own distance; and trial widths are averaged by their likelihood.
    """
    reference = rule_of_thumb("robust", events, weights)
    if not reference.min() > 0:
        raise constant_feature(len(events))
    distance = _squared_distances(events / reference)
    nearest = distance.min(axis=1)
    beyond_nearest = distance - nearest[:, None]

    scores, n_outliers = [], int(np.sqrt(len(events)) / 5)
    for factor in _TRIAL_FACTORS:
        rate = -0.5 / factor**2
        neighbours = np.exp(np.maximum(rate * beyond_nearest, -60)) @ weights
        likelihoods = rate * nearest + np.log(neighbours) - events.shape[1] * np.log(factor)
        usual = likelihoods.argsort()[n_outliers:]
        scores.append(np.average(likelihoods[usual], weights=weights[usual]) / (weights @ weights))
    belief = np.exp(np.array(scores) - max(scores))
    width = np.exp(np.average(np.log(_TRIAL_FACTORS), weights=belief)) * reference
    if len(width) == 1:
        return width
    usual = nearest.argsort()[: len(events) - n_outliers]
    return width * _proportions(events[usual] / width, weights[usual])


def _proportions(events: Floats, weights: Floats) -> Floats:
    """Factors of product 1 that narrow the kernel along features with structure, such as two peaks.

    These are EM steps on the leave-one-out likelihood.
    """
    events, factors = events - events.mean(axis=0), np.ones(events.shape[1])
    for _ in range(_EM_STEPS):
        distance = _squared_distances(events / factors)
        pairs = (
            np.exp(np.maximum(distance.min(axis=1, keepdims=True) - distance, -120) / 2) * weights
        )
        pairs *= (weights / pairs.sum(axis=1))[:, None]
        squares = (pairs.sum(axis=0) + weights) @ events**2 - 2 * (pairs @ events * events).sum(
            axis=0
        )
        factors = np.sqrt(np.maximum(squares, 0) / weights.sum())
        # A feature with few distinct values would shrink its width to nothing.
        factors = factors.clip(1 / _MOST_UNEVEN, _MOST_UNEVEN)
    return factors / np.exp(np.log(factors).mean())


def _squared_distances(events: Floats) -> Floats:
    """Between all pairs; an event is infinitely far from itself."""
    distance = cdist(events, events, "sqeuclidean")
    # Rounding makes events coincide that really lie about halfway to the next distinct value.
    distinct = distance.min(axis=1, where=distance > 0, initial=_FAR, keepdims=True)
    distance = np.where(distance > 0, distance, distinct / 4)
    np.fill_diagonal(distance, np.inf)
    return distance


def constant_feature(n_events: int) -> ValueError:
    return ValueError(
        f"no bandwidth follows from {n_events} sample(s) in which a feature is constant: "
        "drop that feature, or give the bandwidth as a number"
    )
