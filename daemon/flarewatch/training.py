"""From simulation tables to a model file, and back from the file."""

import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from csea import grid
from csea.arrays import Floats
from csea.model import Model, ModelError, Thrown
from csea.model.migration import fits_grid
from flarewatch.config import Config
from flarewatch.errors import InputError

IN_TEV = {"eV": 1e-12, "keV": 1e-9, "MeV": 1e-6, "GeV": 1e-3, "TeV": 1.0, "PeV": 1e3}

NO_IMAGE_PARAMETER = re.compile(
    r"""
    # What only a simulation knows
      corsika | ceres | (^|_)(mc|true|truth|sim|simulated|thrown)(_|$) | ^mmc | ^incident_angle
    | (^|_)weights?$
    # What another model has predicted
    | energy | ^(log(10)?_?)?e$ | gammaness | hadronness | prediction | (^|_)reco(_|$)
    # When, where and which
    | ^(event_|trigger_|unix_|dragon_|ucts_|tib_)?time(stamp)?$ | ^unix_?time | mjd | ^night$
    | (^|_)(id|index|idx|type)$ | ^(event|run|obs)(_?(num|number|no|id))?$ | ^unnamed | ^_?$
    | ^(region|on|telescope|target|ra|dec|az|azimuth|(alt|az)_tel)$
    | ^(aux_)?(pointing|source)_position_(az|x|y) | ^az_?pointing
    """,
    re.VERBOSE,
)
"""Matches the names, in snake case, of columns that are no features unless asked for."""

MAX_DEFAULT_FEATURES = 24
MAX_MISSING_SHARE = 0.1
COPY_CORRELATION = 0.999


class TrainingSet(NamedTuple):
    """Simulated events that pass the gamma cut.

    Attributes:
        log10_energy: True log10(E / TeV).
        read_zenith: Whether the regressor should read the zenith angle too.
        notes: What was left out, in words.
    """

    features: dict[str, Floats]
    log10_energy: Floats
    zenith: Floats | None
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
    from flarewatch.readers import read_columns

    source = _names(paths)
    table, notes = _gamma_cut(read_columns(paths, config), config, source)
    energy = _true_energy(_numbers(table, energy_column, source), energy_unit, source)
    if features and energy_column in features:
        raise InputError(f"{source}: {energy_column} is the truth. Remove it from --features.")
    known = np.isfinite(energy)
    if not known.all():
        notes.append(f"{np.count_nonzero(~known)} events without a true energy were left out.")
        table, energy = {name: column[known] for name, column in table.items()}, energy[known]
    zenith = _numbers(table, "zenith", source) if "zenith" in table else None
    if zenith is not None and not np.isfinite(zenith).any():
        zenith = None
    if features:
        chosen = {name: _numbers(table, name, source) for name in features}
        chosen.pop("zenith", None)
    else:
        others = {name: table[name] for name in table if name not in (energy_column, "zenith")}
        chosen = default_features(others, energy)
    if not chosen:
        raise InputError(f"{source}: no image parameters were found. Name them with --features.")
    return TrainingSet(chosen, energy, zenith, not features or "zenith" in features, notes)


def default_features(table: Mapping[str, Any], log10_energy: Floats) -> dict[str, Floats]:
    """The numeric columns that an observation would have too; of very many, the most relevant."""
    candidates = {
        name: column.astype(float, copy=False)
        for name, column in table.items()
        if column.ndim == 1
        and column.dtype.kind in "fiub"
        and not NO_IMAGE_PARAMETER.search(_snake_case(name))
        and _is_measurement(column, log10_energy)
    }
    if len(candidates) > MAX_DEFAULT_FEATURES:
        from csea.regression.relevance import relevance

        X = np.column_stack(list(candidates.values()))
        X[~(np.abs(X) < 1e30)] = np.nan
        shares = relevance(X, log10_energy, np.ones(len(X)), np.random.RandomState(0))
        best = np.argsort(-shares)[:MAX_DEFAULT_FEATURES]
        return {name: X[:, i] for i, name in enumerate(candidates) if i in best}
    return candidates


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

    simulation: Any = config.simulation
    thrown = Thrown(*(getattr(simulation, key) for key in Thrown._fields))
    try:
        return train_model(
            events.features,
            events.log10_energy,
            zenith=events.zenith,
            thrown=thrown if simulation.events else None,
            index=grid.TYPICAL_INDEX if simulation.index is None else simulation.index,
            regressor=regressor,
            read_zenith=events.read_zenith,
            zenith_distribution=simulation.zenith_distribution,
            progress=progress,
        )
    except ModelError as error:
        raise InputError(f"{_names(source)}: {error}.") from error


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
        similar = difflib.get_close_matches(name, list(table), cutoff=0.5) or list(table)[:30]
        raise InputError(f"{source}: there is no column {name!r}. Try: {', '.join(similar)}.")
    if table[name].ndim != 1 or table[name].dtype.kind not in "fiub":
        raise InputError(f"{source}: column {name!r} holds other things than numbers. Correct it.")
    return table[name].astype(float, copy=False)


def _is_measurement(column: Floats, log10_energy: Floats) -> bool:
    """False if it is often missing, constant, a row number, or the true energy in disguise."""
    known = np.isfinite(column)
    values = column[known].astype(float)
    if known.mean() < 1 - MAX_MISSING_SHARE or np.ptp(values) == 0 or (np.diff(values) == 1).all():
        return False
    step = len(values) // 10_000 + 1
    ranks = [np.searchsorted(np.sort(x), x) for x in (values[::step], log10_energy[known][::step])]
    with np.errstate(invalid="ignore"):
        return not abs(np.corrcoef(ranks)[0, 1]) > COPY_CORRELATION


def _snake_case(name: str) -> str:
    return re.sub(r"\W+|(?<=[a-z])(?=[A-Z])|(?<=MC)(?=[A-Z][a-z])", "_", name).lower()


def _names(paths: Sequence[Path]) -> str:
    return f"{paths[0]}" + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
