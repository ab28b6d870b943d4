"""The two steps of Chen, Hong and Harris (2007): pick a few kernels, then weight them."""

from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Integers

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
    candidates = np.array(design.T, order="C")
    smallest_norm = _DEPENDENT * np.einsum("ij,ij->i", candidates, candidates)
    residual, slack = target, np.ones(len(target))
    picks: list[tuple[int, float, float, float]] = []
    best_error = np.inf
    left_out, scratch = np.empty((2, *candidates.shape))
    for _ in range(min(max_terms, len(candidates))):
        norms = np.einsum("ij,ij->i", candidates, candidates)
        scales = 1 / (norms + penalties)
        gains = candidates @ residual * scales
        # In place, since fresh arrays of this size cost more than the arithmetic.
        np.subtract(residual, np.multiply(candidates, gains[:, None], left_out), left_out)
        np.multiply(np.square(candidates, scratch), scales[:, None], scratch)
        with np.errstate(divide="ignore", invalid="ignore"):
            left_out /= np.subtract(slack, scratch, scratch)
        errors = np.einsum("ij,ij->i", left_out, left_out) / len(target)
        errors[(norms <= smallest_norm) | np.isnan(errors)] = np.inf
        best = int(errors.argmin())
        if picks and errors[best] >= best_error:
            break
        best_error, column = errors[best], candidates[best].copy()
        picks.append((best, best_error, gains[best], norms[best] * scales[best]))
        residual = residual - gains[best] * column
        slack = slack - scales[best] * column**2
        candidates -= np.outer(candidates @ column / norms[best], column, scratch)

    columns, history, picked_gains, freedom = np.array(picks).T
    noise = residual @ residual / max(len(target) - freedom.sum(), 1)
    updated = freedom * noise / np.maximum(picked_gains**2, _SMALLEST_PENALTY)
    return Selection(columns.astype(int), history, np.maximum(updated, _SMALLEST_PENALTY))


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
    alive = np.ones(len(weights), bool)
    for _ in range(_MAX_STEPS_PER_WEIGHT * len(weights)):
        free, unit = np.linalg.solve(
            gram[np.ix_(alive, alive)], np.stack([overlap[alive], np.ones(alive.sum())], axis=1)
        ).T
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
