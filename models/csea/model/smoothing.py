"""A smooth rate from Poisson counts."""

import numpy as np

from csea.arrays import Floats

STIFFNESS = np.geomspace(1e9, 1e-1, 21)


def smooth_rate(counts: Floats, exposure: Floats) -> Floats:
    """Counts per exposure in evenly spaced bins; a bin without exposure is interpolated.

    The logarithm of the rate is penalised by its third differences (a Whittaker smoother), so a
    power law and the Gaussian flank of a threshold cost nothing. The penalty's weight is the one
    of greatest marginal likelihood.
    """
    n = len(counts)
    second, third = (np.diff(np.eye(n), order, axis=0) for order in (2, 3))
    # A trace of second differences settles the fit where fewer than three bins have counts.
    anchor, roughness = 0.1 * second.T @ second + 1e-9 * np.eye(n), third.T @ third
    modes = np.linalg.eigvalsh(roughness)[3:]
    log_rate = np.full(n, np.log(counts.sum() / exposure.sum()))
    best, best_evidence = log_rate, -np.inf
    for stiffness in STIFFNESS:
        penalty = anchor + stiffness * roughness
        log_rate, fit = _maximise(counts, exposure, penalty, log_rate)
        curvature = np.linalg.slogdet(penalty + np.diag(exposure * np.exp(log_rate)))[1]
        evidence = fit + (np.log(stiffness * modes).sum() - curvature) / 2
        if evidence > best_evidence:
            best, best_evidence = log_rate, evidence
    return np.exp(best)


def _maximise(
    counts: Floats, exposure: Floats, penalty: Floats, log_rate: Floats
) -> tuple[Floats, float]:
    """Newton's method on the penalised log-likelihood. Returns the maximum's place and height."""

    def height(x: Floats) -> float:
        return float(counts @ x - exposure @ np.exp(np.minimum(x, 50)) - x @ penalty @ x / 2)

    for _ in range(100):
        expected = exposure * np.exp(log_rate)
        slope = counts - expected - penalty @ log_rate
        step = np.linalg.solve(penalty + np.diag(expected), slope)
        if slope @ step < 1e-3:
            break
        while height(log_rate + step) < height(log_rate) and np.abs(step).max() > 1e-6:
            step /= 2
        log_rate = log_rate + step
    return log_rate, height(log_rate)
