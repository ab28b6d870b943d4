"""The tables of a ctapipe file, joined by run and event number, in TeV, degrees and metres."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import h5py
import numpy as np
from astropy.units import Unit
from numpy.typing import NDArray

from csea.arrays import Floats, Integers
from flarewatch.data.errors import InputError
from flarewatch.io.readers.formats.hdf5_columns import read_columns
from flarewatch.io.readers.formats.table import Wanted
from flarewatch.io.readers.timescales import from_time_format, to_utc

TRIGGERS = "dl1/event/subarray/trigger"
IMAGES = "dl1/event/telescope/parameters"
IMPACTS = "dl2/event/telescope/impact"

GROUPS = {
    "geometry": ["geometry"],
    "energy": ["energy"],
    "particle type": ["particle_type", "classification"],
}
"""Where below `dl2/event/subarray` the releases of ctapipe keep each kind of result."""

RESULTS = {
    "reco_energy": ("energy", "energy"),
    "gammaness": ("particle type", "prediction"),
    "h_max": ("geometry", "h_max"),
    "average_intensity": ("geometry", "average_intensity"),
}
"""Our columns, each with its kind of result and ctapipe's name for it."""

NO_SHAPE = re.compile(r"_id$|_(fov_lon|fov_lat|x|y|r|phi|psi)$|uncertainty$|^timing_intercept$")
"""Image parameters that tell where or when an image was, so that they differ between regions."""

UNITS = [Unit(name) for name in ("TeV", "deg", "m")]
QUARTER_NANOSECOND = 0.25e-9


def text_attribute(table: h5py.Dataset, name: str) -> str:
    value = table.attrs.get(name)
    return value.decode() if isinstance(value, bytes) else value if isinstance(value, str) else ""


def column(table: h5py.Dataset, name: str) -> NDArray[Any]:
    return _columns(table, [name])[0]


def _columns(table: h5py.Dataset, names: Sequence[str]) -> list[NDArray[Any]]:
    columns = read_columns(table, names)
    for place, name in enumerate(names):
        unit = Unit(_about(table, name, "UNIT"), parse_strict="silent")
        if ours := [each for each in UNITS if unit.is_equivalent(each)]:
            columns[place] = columns[place] * unit.to(ours[0])
    return columns


def _about(table: h5py.Dataset, name: str, what: str) -> str:
    return text_attribute(table, f"CTAFIELD_{table.dtype.names.index(name)}_{what}")


class Showers:
    """A file's array events, in the order of its trigger table.

    Of several reconstructors of one kind, the one among `reconstructors` is taken.
    """

    def __init__(self, file: h5py.File, reconstructors: Sequence[str]) -> None:
        self._triggers = file[TRIGGERS]
        self._images = list(file.get(IMAGES, {}).values())
        self._results: dict[str, h5py.Dataset] = {}
        for kind, groups in GROUPS.items():
            tables = {
                n: t for g in groups for n, t in file["dl2/event/subarray"].get(g, {}).items()
            }
            chosen = [name for name in tables if name in reconstructors] or list(tables)
            if len(chosen) > 1:
                raise InputError(
                    f"has the {kind} from each of {', '.join(chosen)}. "
                    "Name one of them in the list `reconstructors` under [columns]."
                )
            if chosen:
                self._results[kind] = tables[chosen[0]]
        method = _last_name(self._results["geometry"]) if self.has("geometry") else "none"
        self._impacts = list(file.get(f"{IMPACTS}/{method}", {}).values())
        names = self._images[0].dtype.names if self._images else ()
        self._shape = [name for name in names if not NO_SHAPE.search(name)]

    def __len__(self) -> int:
        return len(self._triggers)

    def has(self, kind: str) -> bool:
        return kind in self._results

    @property
    def headings(self) -> list[str]:
        results = [name for name, (kind, _) in RESULTS.items() if self.has(kind)]
        images = ["n_images", *self._shape, *["impact_distance"] * bool(self._impacts)]
        return ["event_id", *results, *(images if self._images else [])]

    def columns(self, wanted: Wanted) -> dict[str, NDArray[Any]]:
        names = [name for name in self.headings if wanted(name)]
        columns = {"event_id": self.trigger("event_id")}
        columns |= {n: self.reconstructed(*RESULTS[n])[0] for n in names if n in RESULTS}
        if "gammaness" in columns:  # A shower that could not be classified is no gamma ray.
            columns["gammaness"] = np.nan_to_num(columns["gammaness"])
        if of_images := [name for name in names if name not in columns]:
            columns |= self._image_parameters(of_images)
        return columns

    def trigger(self, name: str) -> NDArray[Any]:
        return column(self._triggers, name)

    def time(self) -> Floats:
        """Unix seconds. Data model 7 stores seconds and quarter nanoseconds, older ones MJD."""
        stored = self.trigger("time")
        if stored.ndim == 2:
            return to_utc(stored[:, 0] + stored[:, 1] * QUARTER_NANOSECOND, "tai")
        scale = _about(self._triggers, "time", "TIME_SCALE") or "tai"
        return to_utc(from_time_format(stored, "mjd"), scale)

    def reconstructed(self, kind: str, *names: str) -> list[Floats]:
        """NaN where the reconstruction failed."""
        table = self._results[kind]
        valid, *columns = self.joined(table, *(_stored(table, n) for n in ("is_valid", *names)))
        return [np.where(valid == 1, values, np.nan) for values in columns]

    def joined(self, table: h5py.Dataset, *names: str) -> list[Floats]:
        """Columns of a table with a row a shower at most; NaN for the showers that it lacks."""
        shower, columns = self._rows(table, names)
        joined = np.full((len(names), len(self)), np.nan)
        joined[:, shower] = columns
        return list(joined)

    def _image_parameters(self, names: Sequence[str]) -> dict[str, Floats]:
        """The summed intensity, the number of images, and the others' means over the telescopes."""
        intensity = _stored(self._images[0], "hillas_intensity")
        sums = {name: np.zeros((2, len(self))) for name in (intensity, *names)}
        shape = [name for name in sums if name in self._shape]
        parts = [(table, shape, shape) for table in self._images]
        if "impact_distance" in names:
            for table in self._impacts:
                parts.append((table, [_stored(table, "distance")], ["impact_distance"]))
        for table, stored_names, ours in parts:
            shower, columns = self._rows(table, stored_names)
            # An image that did not survive cleaning has NaN for its intensity, and -1 for counts.
            cleaned = np.isfinite(columns[0])
            for name, values in zip(ours, columns, strict=True):
                known = cleaned & np.isfinite(values)
                sums[name][0] += np.bincount(shower[known], values[known], len(self))
                sums[name][1] += np.bincount(shower[known], minlength=len(self))
        means = {name: total / np.where(n, n, np.nan) for name, (total, n) in sums.items()}
        count = sums[intensity][1]
        means |= {"n_images": count, intensity: means[intensity] * count}
        return {name: means[name] for name in names}

    def _rows(self, table: h5py.Dataset, names: Sequence[str]) -> tuple[Integers, list[Floats]]:
        """The shower of each row that has a trigger, and those rows' columns."""
        run, event, *columns = _columns(table, ["obs_id", "event_id", *names])
        keys, order = self._index
        key = _key(run, event)
        place = np.searchsorted(keys, key).clip(max=len(keys) - 1)
        found = keys[place] == key
        return order[place[found]], [values[found] for values in columns]

    @cached_property
    def _index(self) -> tuple[NDArray[np.complex128], Integers]:
        keys = _key(*_columns(self._triggers, ["obs_id", "event_id"]))
        order = np.argsort(keys, kind="stable")
        return keys[order], order


def _key(run: Integers, event: Integers) -> NDArray[np.complex128]:
    """numpy orders complex numbers by their real part first, so they serve as pairs."""
    return run + 1j * event


def _stored(table: h5py.Dataset, name: str) -> str:
    """A column's name with its prefix, which is mostly the reconstructor's name."""
    for stored in table.dtype.names:
        if stored == name or stored.endswith(f"_{name}"):
            return stored
    raise InputError(f"its table {table.name} has no column {name}. Write the file again.")


def _last_name(table: h5py.Dataset) -> str:
    return table.name.rpartition("/")[2]
