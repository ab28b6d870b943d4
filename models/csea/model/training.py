"""Training a model on simulated gamma rays."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from csea import grid, regression
from csea.arrays import Floats, Integers, Mask
from csea.model import zenith as zeniths
from csea.model.cells import Cells, choose_cells
from csea.model.file import ModelError
from csea.model.folds import Progress, fit_and_predict
from csea.model.migration import Predictions, fits_grid, migration, simulated_range, smooth_counts
from csea.model.ranges import credible, feature_range
from csea.model.retained import DEFAULT_REGRESSOR, REGRESSORS, Description, Model
from csea.model.thrown import Thrown
from csea.regression.base import UncertainRegressor

MIN_EVENTS = 100


def make_regressor(name: str, seed: int = 0) -> UncertainRegressor:
    """One of `REGRESSORS`, as `train_model` sets it up."""
    if name not in REGRESSORS:
        raise ModelError(f"no regressor is called {name!r}. Choose from {', '.join(REGRESSORS)}")
    classes = "MLPRegressor", "RandomForestRegressor", "MondrianForestRegressor"
    options = {"n_jobs": -1} if name == "forest" else {}
    return getattr(regression, classes[REGRESSORS.index(name)])(random_state=seed, **options)


def train_model(
    features: Mapping[str, Floats],
    log10_energy: Floats,
    *,
    zenith: Floats | None = None,
    thrown: Thrown | None = None,
    index: float = grid.TYPICAL_INDEX,
    regressor: str = DEFAULT_REGRESSOR,
    event_weight: Floats | None = None,
    sample_weight: Floats | None = None,
    read_zenith: bool = True,
    zenith_distribution: zeniths.ZenithDistribution | None = None,
    on_radius: float | None = None,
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
        event_weight: How many events each one stands for in the even simulation that `thrown`,
            `index` and `zenith_distribution` describe.
        sample_weight: A further factor for the regressor alone, and not for the response.
        read_zenith: Whether the regressor takes the zenith angle as one more feature.
        zenith_distribution: If not stated, "angle" is assumed as far as that is credible.
        on_radius: Of the ON cut that the events have passed, in degrees; it is kept on record.
    """
    estimator = make_regressor(regressor, seed)
    usable = usable_events(features, log10_energy, zenith, event_weight)
    # Sorted, so that the order of a table's rows does not matter.
    rows = np.lexsort([next(iter(features.values())), log10_energy])
    rows = rows[usable[rows]]
    true = np.asarray(log10_energy, float)[rows]
    weight = np.ones(len(true)) if event_weight is None else np.asarray(event_weight, float)[rows]
    _check_energies(true, weight, thrown)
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
    views, typical = [np.column_stack(list(columns.values()))], None
    gaps: Floats = np.zeros((0, 2))
    if zenith is not None and read_zenith:
        typical, gaps = (
            float(np.quantile(zenith, 0.5, method="lower")),
            zeniths.unsimulated_ranges(zenith),
        )
        views = [np.column_stack([views[0], z]) for z in (zenith, np.full(len(true), typical))]
    emphasis = weight if sample_weight is None else weight * np.asarray(sample_weight)[rows]

    # Sums are taken on one thread and trees are grown on all, so any host gives the same model.
    with threadpool_limits(1):
        predictions, error = fit_and_predict(estimator, views, true, emphasis, seed, progress)
        seen, blind = (Predictions(true, p[0], p[1], weight) for p in predictions[[0, -1]])
        cells = choose_cells(seen.energy, seen.spread)
        responses, doubts = _responses(seen, blind, zenith, cells, thrown, zenith_distribution)
    index = thrown.index if thrown else index
    scale = weight.sum() / thrown.exposure if thrown else 1
    responses["matrix"] = (responses["matrix"] * scale / grid.power_law(index)).astype(np.float32)

    cell = cells.find(seen.energy, seen.spread)
    arrays = {
        **{f"regressor_{name}": array for name, array in estimator.scorer_._asdict().items()},
        **responses,
        "ranges": np.array([feature_range(column) for column in columns.values()], np.float32),
        "zenith_gaps": gaps,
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
        resolution=float(np.sqrt(np.average(error**2, weights=weight))),
        events=len(true),
        typical_zenith=typical,
        notes=notes + doubts,
        on_radius=on_radius,
    )
    return Model(asdict(description), arrays)


def usable_events(
    features: Mapping[str, Floats],
    true: Floats,
    zenith: Floats | None,
    weight: Floats | None = None,
) -> Mask:
    """The events whose values are all finite, and none a placeholder."""
    columns = [true, *features.values(), *(x for x in (zenith, weight) if x is not None)]
    if not features or any(np.shape(column) != (len(true),) for column in columns):
        raise ModelError("training needs 1-D features, each as long as the true energies")
    masks = {name: credible(np.asarray(column, float)) for name, column in features.items()}
    masks["the true energy"] = np.isfinite(true)
    if zenith is not None:
        masks["zenith"] = (np.asarray(zenith) >= 0) & (np.asarray(zenith) < 90)
    if weight is not None:
        if (np.asarray(weight) < 0).any():
            raise ModelError("some events have a negative weight. Correct them")
        masks["a weight"] = np.isfinite(weight) & (np.asarray(weight) > 0)
    usable = np.logical_and.reduce(list(masks.values()))
    if usable.sum() < MIN_EVENTS:
        worst = min(masks, key=lambda name: masks[name].sum())
        cause = "" if usable.all() else f" (most of the others lack {worst})"
        raise ModelError(
            f"only {usable.sum()} events are usable{cause}. Training needs at least {MIN_EVENTS}"
        )
    return usable


def _check_energies(true: Floats, weight: Floats, thrown: Thrown | None) -> None:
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
    if thrown and thrown.events < weight.sum():
        raise ModelError(
            f"{weight.sum():.0f} events cannot come from {thrown.events:g} thrown showers. "
            "Count all showers, the undetected too"
        )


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
    detected, simulated = np.array(smooth_counts(seen.true, seen.weight, bounds, np.zeros(1)))[
        :, None
    ]
    migrations = migration(blind, cells, simulated[0] > 0)[None]
    angles: Floats = np.zeros(0)
    rate, notes = np.ones(1), []
    if zenith is not None:
        nodes = zeniths.responses_at_nodes(seen, zenith, cells, bounds)
        node_rate = zeniths.detection_rate(
            zenith, seen.weight, nodes.zenith, distribution or "angle"
        )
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
        detected = np.concatenate([detected, nodes.detected])
        simulated = np.concatenate([simulated, nodes.simulated])
        migrations = np.concatenate([migrations, nodes.migration])
    shares = detected * (rate / detected.sum(axis=1))[:, None]
    matrix = migrations * shares[:, None]
    return {"zenith": angles, "rate": rate, "simulated": simulated, "matrix": matrix}, notes


def _cell_energies(cells: Cells, cell: Integers, energy: Floats) -> Floats:
    """The mean of each energy bin, the same for all its classes so that cells stay in order."""
    starts = np.unique(cells.first)
    energy_bin = np.searchsorted(starts, np.arange(cells.size), side="right") - 1
    return (np.bincount(energy_bin[cell], energy) / np.bincount(energy_bin[cell]))[energy_bin]
