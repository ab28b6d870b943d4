"""Rules of thumb for the bandwidth (Schmidt 2019, sections 4.2.1 and 6.7)."""

import numpy as np

from csea.arrays import Floats

RULES = ("normal", "robust", "silverman", "scott")
_IQR_OF_NORMAL = 1.349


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


def constant_feature(n_events: int) -> ValueError:
    return ValueError(
        f"no bandwidth follows from {n_events} sample(s) in which a feature is constant: "
        "drop that feature, or give the bandwidth as a number"
    )
