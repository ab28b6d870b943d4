"""Observed events as one sample, without regard to time: what `unfold` works on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from csea.arrays import Floats, Mask
from csea.model.ranges import credible
from flarewatch.config import Config
from flarewatch.data.errors import InputError
from flarewatch.io.readers import read_columns
from flarewatch.io.readers.mapping import listing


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


def read_observed(paths: Sequence[Path], features: Sequence[str], config: Config) -> Observed:
    """Each file is read by itself, so that one without a `region` does not hide the others'."""
    parts = [_read(path, features, config) for path in paths]
    on = np.concatenate([part.on for part in parts])
    zenith = np.concatenate(
        [np.full(len(part.on), np.nan) if part.zenith is None else part.zenith for part in parts]
    )
    return Observed(
        {name: np.concatenate([part.features[name] for part in parts]) for name in features},
        zenith if np.isfinite(zenith).any() else None,
        on,
        [note for part in parts for note in part.notes],
    )


def _read(path: Path, features: Sequence[str], config: Config) -> Observed:
    table = read_columns([path], config, features)
    if missing := [name for name in features if name not in table]:
        raise InputError(
            f"{path}: lacks the features {listing(missing)}. "
            "Add them, or map their names under [columns.features]."
        )
    usable = {name: credible(table[name]) for name in features}
    keep = np.logical_and.reduce(list(usable.values()))
    if not keep.any():
        worst = min(usable, key=lambda name: usable[name].sum())
        raise InputError(f"{path}: no event has all features; {worst} is emptiest. Fill it in.")
    notes = []
    if not keep.all():
        notes.append(f"{path}: {(~keep).sum()} events with NaN or a placeholder were left out.")
    if "gammaness" in table:
        limit = config.selection.min_gammaness
        if (failed := keep & (table["gammaness"] < limit)).any():
            notes.append(f"{path}: {failed.sum()} events below gammaness {limit} were left out.")
        keep &= ~failed
    for name in ("telescope", "target"):
        if name in table and (table[name] != table[name][0]).any():
            notes.append(f"{path}: the events of more than one {name} were pooled.")
    return Observed(
        {name: table[name][keep] for name in features},
        table["zenith"][keep] if "zenith" in table else None,
        table["region"][keep] == "on" if "region" in table else np.ones(keep.sum(), dtype=bool),
        notes,
    )
