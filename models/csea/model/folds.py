"""Cross-validation: a prediction for each simulated event by a regressor that has not seen it."""

from collections.abc import Callable

import numpy as np
from sklearn.base import clone

from csea import regression
from csea.arrays import Floats, Integers
from csea.regression.base import UncertainRegressor

FOLDS = 5
MAX_FITTED_EVENTS = 100_000
"""More would hardly improve the regressor. The rest sharpen the response."""
MIN_SHOWERS = 50
"""With fewer distinct true energies, the simulation was thrown at fixed ones."""

Progress = Callable[[int, int], None]
"""Is told the steps done and the steps in all."""


def folds_by_shower(true: Floats, seed: int) -> list[Integers]:
    """The rows of each fold, `MAX_FITTED_EVENTS` or a few more in all.

    A shower has several rows if it was reused or seen by several telescopes. A regressor that has
    seen one of them knows the others' energy, so they stay together. They are told by their equal
    true energies, since identifiers are often absent or start again in each run.
    """
    energies, shower = np.unique(true, return_inverse=True)
    if len(energies) < MIN_SHOWERS:
        shower = np.arange(len(true))
    rank = np.random.default_rng(seed).permutation(shower.max() + 1)[shower]
    last = np.sort(rank)[:MAX_FITTED_EVENTS][-1]
    return [np.flatnonzero((rank <= last) & (rank % FOLDS == fold)) for fold in range(FOLDS)]


def fit_and_predict(
    estimator: UncertainRegressor,
    views: list[Floats],
    true: Floats,
    weights: Floats,
    seed: int,
    progress: Progress | None,
) -> tuple[Floats, Floats]:
    """Fit `estimator` to the first of `views`, which are versions of one matrix of features.

    Returns:
        The out-of-sample energies and spreads, of shape (views, 2, events), and the errors of the
        first view's energies.
    """
    X, folds = views[0], folds_by_shower(true, seed)
    fitted = np.concatenate(folds)
    report = progress or (lambda done, total: None)
    report(0, FOLDS + 1)
    estimator.fit(X[fitted], true[fitted], weights[fitted])
    predictions = np.array([estimator.predict(view, return_std=True) for view in views])
    error = predictions[0, 0] - true
    for step, held_out in enumerate(folds, 1):
        report(step, FOLDS + 1)
        rest = np.setdiff1d(fitted, held_out)
        twin = clone(estimator).fit(X[rest], true[rest], weights[rest])
        for view, retained in zip(views, predictions, strict=True):
            fold = np.array(twin.predict(view[held_out], return_std=True))
            if view is X:
                error[held_out] = fold[0] - true[held_out]
            if isinstance(estimator, regression.MLPRegressor):
                fold = _aligned(fold, retained[:, held_out])
            retained[:, held_out] = fold
    report(FOLDS + 1, FOLDS + 1)
    return predictions, error


def _aligned(fold: Floats, retained: Floats) -> Floats:
    """A fold's energies and spreads, distributed like the retained network's on the same events.

    Each network has slight biases of its own, which a forest averages away. The fold keeps the
    say in which event ranks where, so the result stays out of sample.
    """
    aligned = np.empty_like(fold)
    groups = max(len(fold[0]) // 300, 1)
    ours, theirs = (np.array_split(np.argsort(p[0]), groups) for p in (fold, retained))
    for rows, models in zip(ours, theirs, strict=True):
        aligned[0, rows] = retained[0, models]
        aligned[1, rows[np.argsort(fold[1, rows])]] = np.sort(retained[1, models])
    return aligned
