"""The two steps of Chen, Hong and Harris (2007): pick a few kernels, then weight them."""

from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Integers
from csea.compiled import compiled

_SMALLEST_PENALTY = 1e-10
_DEPENDENT = 1e-8  # share of a column's squared norm below which it adds only rounding error

_ROUNDING = 1e-10
_MAX_STEPS_PER_WEIGHT = 10  # against a cycle through rounding errors


class Selection(NamedTuple):
    columns: Integers  # in the order in which they were picked
    errors: Floats  # the leave-one-out mean square error after each pick
    penalties: Floats  # of the picked columns, as the evidence procedure would now set them


def forward_regression(
    design: Floats, target: Floats, penalties: Floats, max_terms: int
) -> Selection:
    """Add the column that lowers the leave-one-out error most, until none lowers it.

    Each candidate is kept orthogonal to the columns already picked, so the hat matrix is a sum of
    terms w w' / (w'w + penalty). A pick therefore updates the residuals e and the leverages h by
    one term each, and the leave-one-out residuals are e / (1 - h) without any refit.
    """
    candidates, residual = np.array(design, float, order="C"), np.array(target, float)
    picks = np.empty((min(max_terms, design.shape[1]), 4))
    count = _pick(candidates, residual, np.asarray(penalties, float), picks)
    columns, history, picked_gains, freedom = picks[:count].T
    noise = residual @ residual / max(len(target) - freedom.sum(), 1)
    updated = freedom * noise / np.maximum(picked_gains**2, _SMALLEST_PENALTY)
    return Selection(columns.astype(int), history, np.maximum(updated, _SMALLEST_PENALTY))


@compiled
def _pick(candidates: Floats, residual: Floats, penalties: Floats, picks: Floats) -> int:
    """Fill rows of `picks` with a column, the error after it, its gain and its degree of freedom.

    Returns their number. `candidates` and `residual` are orthogonalised in place.
    """
    n_rows, n_columns = candidates.shape
    sums = np.zeros((5, n_columns))
    norms, first_norms, scales, gains, errors = sums[0], sums[1], sums[2], sums[3], sums[4]
    leverage, overlaps = np.zeros(n_rows), np.zeros(n_columns)
    for count in range(len(picks)):
        for j in range(n_columns):
            norms[j] = gains[j] = errors[j] = overlaps[j] = 0
        for i in range(n_rows):
            for j in range(n_columns):
                norms[j] += candidates[i, j] * candidates[i, j]
                gains[j] += candidates[i, j] * residual[i]
        for j in range(n_columns):
            first_norms[j], scales[j] = max(first_norms[j], norms[j]), 1 / (norms[j] + penalties[j])
            gains[j] *= scales[j]
        for i in range(n_rows):
            for j in range(n_columns):
                w = candidates[i, j]
                left_out = (residual[i] - gains[j] * w) / (1 - leverage[i] - scales[j] * w * w)
                errors[j] += left_out * left_out
        best, error = 0, np.inf
        for j in range(n_columns):
            if norms[j] > _DEPENDENT * first_norms[j] and errors[j] / n_rows < error:
                best, error = j, errors[j] / n_rows
        if count and error >= picks[count - 1, 1]:
            return count
        picks[count, 0], picks[count, 1] = best, error
        picks[count, 2], picks[count, 3] = gains[best], norms[best] * scales[best]
        for i in range(n_rows):
            w = candidates[i, best]
            residual[i] -= gains[best] * w
            leverage[i] += scales[best] * w * w
            for j in range(n_columns):
                overlaps[j] += candidates[i, j] * w
        for i in range(n_rows):
            share = candidates[i, best] / norms[best]
            for j in range(n_columns):
                candidates[i, j] -= share * overlaps[j]
    return len(picks)


def simplex_weights(design: Floats, target: Floats, updates: int = 100) -> Floats:
    """Least squares with weights that are non-negative and sum to 1. `design` is non-negative.

    These are the multiplicative updates of Chen et al., in which `shift` is the Lagrange
    multiplier of the sum.
    """
    gram, overlap = design.T @ design, design.T @ target
    weights = np.full(len(overlap), 1 / len(overlap))
    for _ in range(updates):
        ratio = weights / (gram @ weights)
        shift = (1 - ratio @ overlap) / ratio.sum()
        # Halving at most keeps a weight alive that one large step would push below zero.
        weights = np.maximum(ratio * (overlap + shift), weights / 2)
    return _settle(gram, overlap, weights / weights.sum())


def _settle(gram: Floats, overlap: Floats, weights: Floats) -> Floats:
    """Finish what the updates need many thousand rounds for: taking idle weights to zero.

    Walk toward the best weights of any sign. Drop the first to reach zero on the way, and repeat.
    At the goal, a dropped one that would lower the error returns (Lawson and Hanson's active set).
    """
    alive, sides = np.ones(len(weights), bool), np.array([overlap, np.ones(len(weights))]).T
    for _ in range(_MAX_STEPS_PER_WEIGHT * len(weights)):
        free, unit = np.linalg.solve(gram[alive][:, alive], sides[alive]).T
        shift, goal = (1 - free.sum()) / unit.sum(), np.zeros(len(weights))
        goal[alive] = free + unit * shift
        if goal[alive].min() > 0:
            weights, gain = goal, np.where(alive, 0, overlap + shift - gram @ goal)
            if gain.max() <= _ROUNDING * np.abs(overlap).max():
                break
            alive[gain.argmax()] = True
        else:
            falling = alive & (goal <= 0)
            reach = np.where(falling, weights / np.maximum(weights - goal, 1e-300), np.inf)
            alive[reach.argmin()] = False
            weights = (weights + reach.min() * (goal - weights)) * alive
    return weights


def sparse_mixture(
    design: Floats, target: Floats, max_kernels: int, *, passes: int = 5, updates: int = 100
) -> tuple[Integers, Floats]:
    """Which columns of `design` (kernels), with what weights, reproduce the density `target`.

    Every pass after the first picks again among the survivors, each under its own penalty.
    """
    peak = design.max()  # the penalties are stated for kernels of unit height
    design, target = design / peak, target / peak
    kept = np.arange(design.shape[1])
    penalties: Floats = np.full(len(kept), 1e-6)
    for _ in range(passes):
        columns, _, penalties = forward_regression(design[:, kept], target, penalties, max_kernels)
        kept = kept[columns]
    weights = simplex_weights(design[:, kept], target, updates)
    return kept[weights > 0], weights[weights > 0]
