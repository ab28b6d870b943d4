"""Simulated gamma rays, read from tables: their features, true energies and weights."""

import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from csea.arrays import Floats
from csea.model.migration import fits_grid
from flarewatch.config import Config
from flarewatch.config.columns import Columns
from flarewatch.config.simulation import Simulation
from flarewatch.data.errors import InputError
from flarewatch.io.readers import read_columns
from flarewatch.io.readers.formats.table import Table
from flarewatch.io.readers.mapping import IN_TEV, STANDARD, UNITS, split_heading
from flarewatch.io.readers.paths import find_files, named
from flarewatch.io.readers.tables import EventTable
from flarewatch.workflows.features import default_features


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


def read_training_set(
    paths: Sequence[Path],
    energy_column: str,
    energy_unit: str | None,
    features: Sequence[str] | None,
    config: Config,
) -> TrainingSet:
    """Without `features`, the image parameters are taken; without a unit, the heading's, or TeV."""
    source = named(paths)
    table = read_columns(paths, config, [energy_column, *features] if features else None)
    table, notes = _gamma_cut(table, config, source)
    if energy_column not in table:
        energy_column = next(
            (n for n in table if _plain(n) == _plain(energy_column)), energy_column
        )
    tables = [EventTable(path, config) for path in find_files(paths)]
    energy_unit = energy_unit or _unit_in_heading(tables, energy_column, source)
    energy = _true_energy(_numbers(table, energy_column, source), energy_unit, source)
    if _plain(energy_column) in map(_plain, features or ()):
        raise InputError(f"{source}: {energy_column} is the truth. Remove it from --features.")
    known = np.isfinite(energy)
    if not known.all():
        notes.append(f"{np.count_nonzero(~known)} events without a true energy were left out.")
        table, energy = {name: column[known] for name, column in table.items()}, energy[known]
    zenith = _optional(table, "zenith", source)
    if features:
        chosen = {n: _numbers(table, n, source) for n in features if _plain(n) != "zenith"}
    else:
        others = _other_columns(table, energy_column, config.columns)
        chosen = default_features(others, energy, [] if zenith is None else [zenith])
    if not chosen:
        raise InputError(f"{source}: no image parameters were found. Name them with --features.")
    read_zenith = not features or "zenith" in map(_plain, features)
    if features and read_zenith:
        _numbers(table, "zenith", source)  # refuses a table without it
    weight = _optional(table, "weight", source) if config.simulation.use_weights else None
    if weight is not None:
        notes.append(
            "Each event was counted with its weight, so [simulation] must describe the weighted "
            "showers. If it describes them as thrown, set use_weights = false there."
        )
    simulation, on_radius = _stated_by_files([each.table for each in tables], config)
    if on_radius:
        notes.append(f"Events beyond {on_radius:g} deg from their true direction were left out.")
    return TrainingSet(chosen, energy, zenith, weight, simulation, on_radius, read_zenith, notes)


def _other_columns(table: dict[str, Any], energy_column: str, columns: Columns) -> dict[str, Any]:
    """Those that may be features, sorted so that the order of a file's columns does not matter."""
    # A mapped column is in the table twice, and counts under its new name alone.
    renamed = [getattr(columns, name) or name for name in STANDARD]
    renamed += [old for new, old in columns.features.items() if _plain(old) != _plain(new)]
    spoken_for = set(map(_plain, [energy_column, *STANDARD, *renamed]))
    return {n: table[n] for n in sorted(table, key=_plain) if _plain(n) not in spoken_for}


def _unit_in_heading(tables: Sequence[EventTable], name: str, source: str) -> str:
    headings = (each.mapping.heading(name, each.table.headings) for each in tables)
    units = {split_heading(heading or name)[1] or "tev" for heading in headings}
    if len(units) > 1:
        raise InputError(f"{source}: the true energies are in different units. Give them in one.")
    return units.pop()


def _stated_by_files(tables: Sequence[Table], config: Config) -> tuple[Simulation, float | None]:
    """The configured simulation, completed by what all the files agree on, and their ON radius."""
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
    factors = UNITS["energy"]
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


def _optional(table: Mapping[str, Any], name: str, source: str) -> Floats | None:
    """None where the column is absent or empty."""
    column = _numbers(table, name, source) if name in table else None
    return column if column is not None and np.isfinite(column).any() else None


def _plain(name: str) -> str:
    return split_heading(name)[0]
