"""Training a model on simulated gamma rays."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from csea import grid, regression
from csea.arrays import Floats, Integers, Mask
from csea.model import zenith as zeniths
from csea.model.cells import Cells, choose_cells
from csea.model.file import ModelError
from csea.model.migration import Predictions, fits_grid, migration, simulated_range, smooth_counts
from csea.model.ranges import credible, feature_range
from csea.model.retained import DEFAULT_REGRESSOR, REGRESSORS, Description, Model
from csea.model.thrown import Thrown
from csea.regression.base import UncertainRegressor

FOLDS = 5
MIN_EVENTS = 100
MAX_FITTED_EVENTS = 100_000
"""More would hardly improve the regressor. The rest sharpen the response."""

Progress = Callable[[int, int], None]
"""Is told the steps done and the steps in all."""


def make_regressor(name: str, seed: int = 0) -> UncertainRegressor:
    """One of `REGRESSORS`, as `train_model` sets it up."""
    if name not in REGRESSORS:
        raise ModelError(f"no regressor is called {name!r}. Choose from {', '.join(REGRESSORS)}")
    classes = "MLPRegressor", "RandomForestRegressor", "MondrianForestRegressor"
    return getattr(regression, classes[REGRESSORS.index(name)])(random_state=seed)


def train_model(
    features: Mapping[str, Floats],
    log10_energy: Floats,
    *,
    zenith: Floats | None = None,
    thrown: Thrown | None = None,
    index: float = grid.TYPICAL_INDEX,
    regressor: str = DEFAULT_REGRESSOR,
    sample_weight: Floats | None = None,
    read_zenith: bool = True,
    zenith_distribution: zeniths.ZenithDistribution | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Model:
    """Fit a regressor, and measure its response on predictions for events that it has not seen.

    Events with a value that is not finite or is a placeholder are left out, as are constant
    features. The same arguments give the same model.

    Args:
        log10_energy: True log10(E / TeV).
        zenith: In degrees. Where it varies, the response follows it.
        thrown: With these numbers the response is an effective area.
        index: The simulation's spectral index, where `thrown` is not known.
        sample_weight: For the regressor alone. The response describes the events as they are.
        read_zenith: Whether the regressor takes the zenith angle as one more feature.
        zenith_distribution: If not stated, "angle" is assumed as far as that is credible.
    """
    estimator = make_regressor(regressor, seed)
    usable = usable_events(features, log10_energy, zenith)
    # Sorted, so that the order of a table's rows does not matter.
    rows = np.lexsort([next(iter(features.values())), log10_energy])
    rows = rows[usable[rows]]
    true = np.asarray(log10_energy, float)[rows]
    _check_energies(true, thrown)
    notes = []
    if not usable.all():
        notes.append(f"{np.count_nonzero(~usable)} events with NaN or a placeholder were left out.")
    columns = {name: np.asarray(column)[rows].astype("f4") for name, column in features.items()}
    columns = {name: column for name, column in columns.items() if np.ptp(column) > 0}
    if not columns:
        raise ModelError("every feature is constant. Name features that vary")
    zenith = None if zenith is None else np.asarray(zenith, float)[rows]
    if zenith is not None and np.ptp(np.quantile(zenith, [0.01, 0.99])) < zeniths.MIN_SPREAD:
        zenith = None
        notes.append(
            f"The zenith angle spans less than {zeniths.MIN_SPREAD:g} deg, so the model holds for "
            "that one pointing."
        )
    inputs, typical = list(columns.values()), None
    if zenith is not None and read_zenith:
        inputs, typical = [*inputs, zenith], float(np.median(zenith))
    weights = np.ones(len(true)) if sample_weight is None else np.asarray(sample_weight)[rows]

    with threadpool_limits(1):  # the same sums, and so the same model, with any number of cores
        seen, blind, resolution = _fit_and_predict(
            estimator, np.column_stack(inputs), true, weights, typical, seed, progress
        )
        cells = choose_cells(seen.energy, seen.spread)
        responses, doubts = _responses(seen, blind, zenith, cells, thrown, zenith_distribution)
    index = thrown.index if thrown else index
    scale = len(true) / thrown.exposure if thrown else 1
    responses["matrix"] = (responses["matrix"] * scale / grid.power_law(index)).astype(np.float32)

    cell = cells.find(seen.energy, seen.spread)
    arrays = {
        **{f"regressor_{name}": array for name, array in estimator.scorer_._asdict().items()},
        **responses,
        "ranges": np.array([feature_range(column) for column in columns.values()], np.float32),
        "cell_first": cells.first,
        "cell_cuts": cells.cuts,
        "cell_energy": _cell_energies(cells, cell, seen.energy),
        "cell_spread": np.bincount(cell, seen.spread) / np.bincount(cell),
    }
    description = Description(
        regressor=regressor,
        features=list(columns),
        kind="area" if thrown else "relative",
        index=float(index),
        resolution=resolution,
        events=len(true),
        typical_zenith=typical,
        notes=notes + doubts,
    )
    return Model(asdict(description), arrays)


def usable_events(features: Mapping[str, Floats], true: Floats, zenith: Floats | None) -> Mask:
    """The events whose values are all finite, and none a placeholder."""
    columns = [true, *features.values(), *([] if zenith is None else [zenith])]
    if not features or any(np.shape(column) != (len(true),) for column in columns):
        raise ModelError("training needs 1-D features, each as long as the true energies")
    masks = {name: credible(np.asarray(column, float)) for name, column in features.items()}
    masks["the true energy"] = np.isfinite(true)
    if zenith is not None:
        masks["zenith"] = (np.asarray(zenith) >= 0) & (np.asarray(zenith) < 90)
    usable = np.logical_and.reduce(list(masks.values()))
    if usable.sum() < MIN_EVENTS:
        worst = min(masks, key=lambda name: masks[name].sum())
        cause = "" if usable.all() else f" (most of the others lack {worst})"
        raise ModelError(
            f"only {usable.sum()} events are usable{cause}. Training needs at least {MIN_EVENTS}"
        )
    return usable


def _check_energies(true: Floats, thrown: Thrown | None) -> None:
    low, high = 10 ** true.min(), 10 ** true.max()
    span = f"the true energies run from {low:.3g} to {high:.3g} TeV"
    if not fits_grid(true):
        raise ModelError(f"{span}, but must lie within 0.01 to 1000 TeV. Check their unit")
    if np.ptp(true) < 0.4:
        raise ModelError(f"{span}, too narrow for a spectrum. Were they logarithms already?")
    if thrown and not (0.99 * thrown.energy_min <= low and high <= 1.01 * thrown.energy_max):
        raise ModelError(
            f"{span}, beyond the thrown {thrown.energy_min:g} to {thrown.energy_max:g} TeV. "
            "Give the thrown range in TeV"
        )
    if thrown and thrown.events < len(true):
        raise ModelError(
            f"{len(true)} events cannot come from {thrown.events:g} thrown showers. "
            "Count all showers, the undetected too"
        )


def _fit_and_predict(
    estimator: UncertainRegressor,
    X: Floats,
    true: Floats,
    weights: Floats,
    typical_zenith: float | None,
    seed: int,
    progress: Progress | None,
) -> tuple[Predictions, Predictions, float]:
    """Fit `estimator`. Returns out-of-sample predictions with and without zenith, and their RMS."""
    views = [X]
    if typical_zenith is not None:
        views.append(np.column_stack([X[:, :-1], np.full(len(X), typical_zenith)]))
    order = np.random.default_rng(seed).permutation(len(true))
    fitted = order[:MAX_FITTED_EVENTS]
    report = progress or (lambda done, total: None)
    report(0, FOLDS + 1)
    estimator.fit(X[fitted], true[fitted], weights[fitted])
    predictions = np.array([estimator.predict(view, return_std=True) for view in views])
    error = predictions[0, 0] - true
    for step, held_out in enumerate(np.array_split(fitted, FOLDS), 1):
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
    seen, blind = Predictions(true, *predictions[0]), Predictions(true, *predictions[-1])
    return seen, blind, float(np.sqrt(np.mean(error**2)))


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


def _responses(
    seen: Predictions,
    blind: Predictions,
    zenith: Floats | None,
    cells: Cells,
    thrown: Thrown | None,
    distribution: zeniths.ZenithDistribution | None,
) -> tuple[dict[str, Any], list[str]]:
    """The shares of the training events by cell and true bin: over all angles, then at nodes."""
    bounds = simulated_range(seen.true)
    if thrown:
        low, high = np.log10([thrown.energy_min, thrown.energy_max])
        bounds = max(bounds[0], low), min(bounds[1], high)
    simulated = smooth_counts(seen.true, bounds, np.zeros(1))[None]
    migrations = migration(blind, cells, simulated[0] > 0)[None]
    angles: Floats = np.zeros(0)
    rate, notes = np.ones(1), []
    if zenith is not None:
        nodes = zeniths.responses_at_nodes(seen, zenith, cells, bounds)
        node_rate = zeniths.detection_rate(zenith, nodes.zenith, distribution or "angle")
        if not distribution and (geometric := zeniths.geometric_rate(nodes, node_rate)) is not None:
            uneven = "The showers do not seem to have been thrown evenly in zenith angle"
            if thrown:
                raise ModelError(
                    f"{uneven.lower()}, so the thrown numbers give no effective area. Set "
                    "zenith_distribution, or train on a range that was thrown evenly"
                )
            node_rate = geometric
            notes.append(f"{uneven}: the area at high energies is taken to grow as 1 / cos.")
        angles, rate = nodes.zenith, np.concatenate([rate, node_rate])
        simulated = np.concatenate([simulated, nodes.simulated])
        migrations = np.concatenate([migrations, nodes.migration])
    shares = simulated * (rate / simulated.sum(axis=1))[:, None]
    matrix = migrations * shares[:, None]
    return {"zenith": angles, "rate": rate, "simulated": simulated, "matrix": matrix}, notes


def _cell_energies(cells: Cells, cell: Integers, energy: Floats) -> Floats:
    """The mean of each energy bin, the same for all its classes so that cells stay in order."""
    starts = np.unique(cells.first)
    energy_bin = np.searchsorted(starts, np.arange(cells.size), side="right") - 1
    return (np.bincount(energy_bin[cell], energy) / np.bincount(energy_bin[cell]))[energy_bin]
