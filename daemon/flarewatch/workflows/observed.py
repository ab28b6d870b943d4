"""Observed events as one sample, without regard to time: what `unfold` works on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csea.arrays import Floats, Mask
from csea.model.ranges import credible
from flarewatch.config import Config
from flarewatch.config.targets import catalogue_for
from flarewatch.data.errors import InputError
from flarewatch.io.readers import read_columns
from flarewatch.io.readers.mapping import listing
from flarewatch.io.readers.paths import find_files, named

IF_ABSENT: dict[str, Any] = {"region": "on", "event_id": -1, "telescope": "", "target": ""}
IF_ABSENT |= dict.fromkeys(("time", "zenith", "gammaness"), np.nan)


@dataclass(frozen=True, eq=False)
class Observed:
    """Events that pass the gamma cut and have all features.

    Attributes:
        on: False for the events of the OFF regions.
        notes: What was left out or pooled, in words.
    """

    features: dict[str, Floats]
    zenith: Floats | None
    on: Mask
    notes: list[str]


def read_observed(
    paths: Sequence[Path], features: Sequence[str], config: Config, target: str | None = None
) -> Observed:
    """The ON and OFF events of all the tables, or of one `target` in them, each event once."""
    files = find_files(paths)
    source = named(paths)
    parts = [_read(path, features, config) for path in files]
    table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if target is not None:
        identity = catalogue_for(config.targets).identity
        names = np.unique(table["target"]).tolist()
        rows = np.isin(table["target"], [n for n in names if identity(n) == identity(target)])
        if not rows.any():
            raise InputError(f"{source}: has no events of {target}, but of {listing(names)}.")
        table = {name: column[rows] for name, column in table.items()}

    usable = {name: credible(table[name]) for name in features}
    complete = np.logical_and.reduce(list(usable.values()))
    if not complete.any():
        worst = min(usable, key=lambda name: usable[name].sum())
        raise InputError(f"{source}: no event has all features; {worst} is emptiest. Fill it in.")
    limit = config.selection.min_gammaness
    keep, notes = np.ones(len(complete), bool), []
    for reason, failed in (
        ("with a repeated event_id", _repeats(table, features, config.windows.lateness)),
        ("with NaN or a placeholder", ~complete),
        (f"below gammaness {limit}", table["gammaness"] < limit),
    ):
        if count := np.count_nonzero(keep & failed):
            notes.append(f"{source}: {count} events {reason} were left out.")
        keep &= ~failed
    for name in ("telescope", "target"):
        if (table[name] != table[name][0]).any():
            notes.append(f"{source}: the events of more than one {name} were pooled.")
    return Observed(
        {name: table[name][keep] for name in features},
        table["zenith"][keep] if np.isfinite(table["zenith"]).any() else None,
        table["region"][keep] == "on",
        notes,
    )


def _read(path: Path, features: Sequence[str], config: Config) -> dict[str, NDArray[Any]]:
    table = read_columns([path], config, features)
    if missing := [name for name in features if name not in table]:
        raise InputError(
            f"{path}: lacks the features {listing(missing)}. "
            "Add them, or map their names under [columns.features]."
        )
    if {"ra", "dec", "time"} <= set(table) and "region" not in table:
        raise InputError(
            f"{path}: has directions and no `region`, which this method needs. Add that column."
        )
    length = len(table[features[0]])
    table = {name: np.full(length, value) for name, value in IF_ABSENT.items()} | table
    return {name: table[name] for name in (*IF_ABSENT, *features)}


def _repeats(table: dict[str, NDArray[Any]], features: Sequence[str], lateness: float) -> Mask:
    """Events with the identifier of an earlier one of their stream, as `replay` finds them.

    Identifiers may start again in each run. So a repeat must also lie within `lateness` seconds,
    or where there are no times, have the same features.
    """
    repeats = np.zeros(len(table["time"]), bool)
    if not (table["event_id"] >= 0).any():
        return repeats
    untimed = np.isnan(table["time"])
    keys = [table[name] for name in ("event_id", "telescope", "target")]
    keys += [np.nan_to_num(table[name]) * untimed for name in features] if untimed.any() else []
    order = np.lexsort([table["time"], *keys])
    same = np.logical_and.reduce([key[order[1:]] == key[order[:-1]] for key in keys])
    repeats[order[1:]] = same & ~(np.diff(table["time"][order]) > lateness)
    return repeats & (table["event_id"] >= 0)
