"""From simulation tables to a model file, and back from the file."""

import dataclasses
import difflib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from csea import grid
from csea.arrays import Floats
from csea.model import Model, ModelError, Thrown
from csea.model.migration import fits_grid
from flarewatch.config import Config
from flarewatch.config.simulation import Simulation
from flarewatch.data.errors import InputError
from flarewatch.workflows.features import default_features

IN_TEV = {"eV": 1e-12, "keV": 1e-9, "MeV": 1e-6, "GeV": 1e-3, "TeV": 1.0, "PeV": 1e3}

MIN_OBSERVED_EXCESS = 30
MIN_WEIGHT = 0.05
"""However CSEA re-weights, the regressor must still know the energies at which a flare may come."""


class TrainingSet(NamedTuple):
    """Simulated events that pass the gamma cut.

    Attributes:
        log10_energy: True log10(E / TeV).
        weight: How many events of the even simulation each one stands for.
        simulation: The configured section, or what the files say where it is silent.
        on_radius: Of the ON cut that the files' reader has made, in degrees.
        read_zenith: Whether the regressor should read the zenith angle too.
        notes: What was left out, in words.
    """

    features: dict[str, Floats]
    log10_energy: Floats
    zenith: Floats | None
    weight: Floats | None
    simulation: Simulation
    on_radius: float | None
    read_zenith: bool
    notes: list[str]


def load_model(path: Path) -> Model:
    try:
        return Model.load(path)
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. Check the model's path, or make it with `flarewatch train`."
        ) from error
    except ModelError as error:
        raise InputError(f"{path}: {error}.") from error


def read_training_set(
    paths: Sequence[Path],
    energy_column: str,
    energy_unit: str,
    features: Sequence[str] | None,
    config: Config,
) -> TrainingSet:
    """Without `features`, the table's image parameters are taken."""
    from flarewatch.io.readers import read_columns
    from flarewatch.io.readers.mapping import STANDARD, split_heading

    def plain(name: str) -> str:
        return split_heading(name)[0]

    source = _names(paths)
    table = read_columns(paths, config, [energy_column, *features] if features else None)
    table, notes = _gamma_cut(table, config, source)
    if energy_column not in table:
        energy_column = next((n for n in table if plain(n) == plain(energy_column)), energy_column)
    energy = _true_energy(_numbers(table, energy_column, source), energy_unit, source)
    if plain(energy_column) in map(plain, features or ()):
        raise InputError(f"{source}: {energy_column} is the truth. Remove it from --features.")
    known = np.isfinite(energy)
    if not known.all():
        notes.append(f"{np.count_nonzero(~known)} events without a true energy were left out.")
        table, energy = {name: column[known] for name, column in table.items()}, energy[known]
    zenith = _numbers(table, "zenith", source) if "zenith" in table else None
    if zenith is not None and not np.isfinite(zenith).any():
        zenith = None
    if features:
        named = {name: _numbers(table, name, source) for name in features}
        chosen = {name: column for name, column in named.items() if plain(name) != "zenith"}
    else:
        # A mapped column is in the table twice, and counts under its new name alone.
        renamed = [getattr(config.columns, name) or name for name in STANDARD]
        renamed += [old for new, old in config.columns.features.items() if plain(old) != plain(new)]
        spoken_for = set(map(plain, [energy_column, *STANDARD, *renamed]))
        names = sorted(table, key=plain)  # so that the order of the columns does not matter
        others = {name: table[name] for name in names if plain(name) not in spoken_for}
        chosen = default_features(others, energy, [] if zenith is None else [zenith])
    if not chosen:
        raise InputError(f"{source}: no image parameters were found. Name them with --features.")
    read_zenith = not features or "zenith" in map(plain, features)
    weight = None
    if "weight" in table and config.simulation.use_weights:
        weight = _numbers(table, "weight", source)
        notes.append("Each event was counted with its weight.")
    simulation, on_radius = _stated_by_files(paths, config)
    if on_radius:
        notes.append(f"Events beyond {on_radius:g} deg from their true direction were left out.")
    return TrainingSet(chosen, energy, zenith, weight, simulation, on_radius, read_zenith, notes)


def _stated_by_files(paths: Sequence[Path], config: Config) -> tuple[Simulation, float | None]:
    """The configured simulation, completed by what all the files agree on, and their ON radius."""
    from flarewatch.io.readers.paths import find_files
    from flarewatch.io.readers.tables import EventTable

    tables = [EventTable(path, config).table for path in find_files(paths)]
    radii = {table.on_radius for table in tables}
    simulation, stated = config.simulation, [table.simulation or Simulation() for table in tables]
    if simulation.index is None and len({each.index for each in stated}) == 1:
        simulation = replace(simulation, index=stated[0].index)
    limits = {(s.index, s.energy_min, s.energy_max, s.scatter_radius) for s in stated}
    if (
        not simulation.events
        and stated[0].events
        and len(limits) == 1
        and simulation.index == stated[0].index
    ):
        simulation = replace(
            stated[0],
            events=sum(each.events or 0 for each in stated),
            zenith_distribution=simulation.zenith_distribution,
        )
    return simulation, radii.pop() if len(radii) == 1 else None


def train(
    events: TrainingSet,
    source: Sequence[Path],
    regressor: str,
    config: Config,
    observed: Path | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Model:
    """With an `observed` table, the regressor is weighted to that table's spectrum by CSEA."""
    from csea.model import train_model

    simulation = events.simulation
    thrown = {field.name: getattr(simulation, field.name) for field in dataclasses.fields(Thrown)}
    try:
        return train_model(
            events.features,
            events.log10_energy,
            zenith=events.zenith,
            thrown=Thrown(**thrown) if simulation.events else None,
            index=grid.TYPICAL_INDEX if simulation.index is None else simulation.index,
            regressor=regressor,
            event_weight=events.weight,
            on_radius=events.on_radius,
            sample_weight=_csea_weights(events, observed, regressor, config) if observed else None,
            read_zenith=events.read_zenith,
            zenith_distribution=simulation.zenith_distribution,
            progress=progress,
        )
    except ModelError as error:
        raise InputError(f"{_names(source)}: {error}.") from error


def _csea_weights(events: TrainingSet, observed: Path, regressor: str, config: Config) -> Floats:
    """The weights that give the training events the spectrum of the `observed` ones."""
    from csea import CSEA
    from csea.model.folds import MAX_FITTED_EVENTS
    from csea.model.training import make_regressor, usable_events
    from csea.unfolding import NoSignal
    from flarewatch.workflows.observed import read_observed

    sample = read_observed([observed], list(events.features), config)
    usable = usable_events(events.features, events.log10_energy, events.zenith, events.weight)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(usable))[:MAX_FITTED_EVENTS]
    simulated, true = (
        np.column_stack(list(events.features.values()))[rows],
        events.log10_energy[rows],
    )
    seen = np.column_stack(list(sample.features.values()))
    if events.read_zenith and events.zenith is not None and sample.zenith is not None:
        simulated = np.column_stack([simulated, events.zenith[rows]])
        seen = np.column_stack(
            [seen, np.nan_to_num(sample.zenith, nan=float(np.nanmedian(sample.zenith)))]
        )
    no_signal = InputError(
        f"{observed}: too few events stand above the background for a spectrum. "
        "Give more data, or leave out --observed."
    )
    if sample.on.sum() - config.selection.alpha * np.sum(~sample.on) < MIN_OBSERVED_EXCESS:
        raise no_signal
    unfolder = CSEA(make_regressor(regressor), prior="training", random_state=0)
    given = np.ones(len(rows)) if events.weight is None else events.weight[rows]
    unfolder.fit(simulated, true, given)
    try:
        result = unfolder.unfold(
            seen[sample.on], background=seen[~sample.on], alpha=config.selection.alpha
        )
    except NoSignal as error:
        raise no_signal from error
    assert result.training_weights is not None
    # CSEA's factor on the given weights depends on the true energy alone.
    factor = result.training_weights / given * given.mean()
    order = np.argsort(true)
    weights = np.interp(events.log10_energy, true[order], factor[order])
    return np.maximum(weights, MIN_WEIGHT)


def _gamma_cut(
    table: dict[str, Any], config: Config, source: str
) -> tuple[dict[str, Any], list[str]]:
    if "gammaness" not in table:
        return table, []
    limit = config.selection.min_gammaness
    failed = _numbers(table, "gammaness", source) < limit
    if failed.all():
        raise InputError(
            f"{source}: no event has a gammaness of {limit} or more. Lower selection.min_gammaness."
        )
    notes = [f"{failed.sum()} events with a gammaness below {limit} were left out."]
    return {name: column[~failed] for name, column in table.items()}, notes if failed.any() else []


def _true_energy(column: Floats, unit: str, source: str) -> Floats:
    """In log10(E / TeV); NaN where an event has none."""
    factors = {name.lower(): factor for name, factor in IN_TEV.items()}
    if unit.lower() not in factors:
        raise InputError(f"--energy-unit {unit} is unknown. Choose from {', '.join(IN_TEV)}.")
    positive = np.isfinite(column) & (column > 0)
    if np.isnan(column).all():
        raise InputError(f"{source}: the column of true energies is empty. Name another.")
    if not positive.any() or len(np.unique(column[column < 0])) > 2:
        raise InputError(
            f"{source}: the true energies are not positive. Name a column that holds energies, "
            "not their logarithms."
        )
    logs = np.log10(np.where(positive, column, np.nan))
    energy = logs + np.log10(factors[unit.lower()])
    if not fits_grid(energy[positive]):
        likely = [name for name in IN_TEV if fits_grid(logs[positive] + np.log10(IN_TEV[name]))]
        cure = f"They look like {likely[0]}: give --energy-unit {likely[0]}" if likely else None
        raise InputError(
            f"{source}: the true energies run from {column[positive].min():.3g} to "
            f"{column[positive].max():.3g}, which in {unit} does not fit the range of 10 GeV to "
            f"1 PeV. {cure or 'Check --energy-column'}."
        )
    return energy


def _numbers(table: Mapping[str, Any], name: str, source: str) -> Floats:
    if name not in table:
        similar = "".join(f" Is it {other}?" for other in difflib.get_close_matches(name, table, 1))
        raise InputError(f"{source}: has no column {name!r}. Check the name.{similar}")
    if table[name].dtype.kind not in "fiub":
        raise InputError(f"{source}: column {name!r} holds other things than numbers. Correct it.")
    return table[name].astype(float, copy=False)


def _names(paths: Sequence[Path]) -> str:
    return f"{paths[0]}" + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
