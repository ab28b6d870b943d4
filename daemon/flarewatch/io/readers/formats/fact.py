"""FACT's event lists: a group `events` with one dataset a column, and a group `runs`."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flarewatch.config import Config
from flarewatch.config.columns import Columns
from flarewatch.config.targets import catalogue_for
from flarewatch.data.errors import InputError
from flarewatch.data.messages import UNKNOWN, RunStart, StreamKey
from flarewatch.io.readers import values
from flarewatch.io.readers.formats.hdf5_columns import row_ranges, to_arrow, to_batch
from flarewatch.io.readers.formats.table import Table, Wanted
from flarewatch.io.readers.reasons import CALIBRATION, OUTSIDE_GOOD_TIME, OUTSIDE_REGIONS
from flarewatch.io.readers.sky import on_the_sky

ON_RADIUS = math.sqrt(0.025)
"""Degrees."""

PHYSICS_TRIGGER = 4
RUN_COLUMNS = ("night", "run_id", "run_start", "run_stop")

HOUR = 15.0
"""Degrees. FACT gives right ascensions in hours."""


def open_fact(path: Path, file: h5py.File, config: Config) -> Table:
    datasets = {name: d for name, d in file["events"].items() if isinstance(d, h5py.Dataset)}
    names = [name for name, dataset in datasets.items() if dataset.ndim == 1]
    if len({len(datasets[name]) for name in names}) != 1:
        raise InputError("its `events` are missing, or of unequal lengths. Write the file again.")
    length = len(datasets[names[0]])
    observed = "timestamp" in datasets or "unix_time_utc" in datasets  # else a simulation
    off_thetas = [name for name in names if observed and name.startswith("theta_deg_off_")]
    radius = config.selection.on_radius or ON_RADIUS

    def first_of(*choices: str) -> str | None:
        return next((name for name in choices if name in names), None)

    preset = Columns(
        time=first_of("timestamp"),
        energy=(energy := first_of("gamma_energy_prediction")),
        energy_unit="GeV" if energy else None,
        gammaness=first_of("gamma_prediction"),
        zenith=first_of("pointing_position_zd", "aux_pointing_position_zd", "zd_tracking"),
        default_telescope="FACT",
    )
    telescope = config.columns.default_telescope or "FACT"
    runs = None
    if {"night", "run_id"} <= set(names) and set(RUN_COLUMNS) <= set(file.get("runs", ())):
        runs = _Runs(file["runs"], config.columns.default_target or UNKNOWN)
    # Without the target's position, only the file's own regions can tell where it is.
    has_directions = (
        observed
        and {"ra_prediction", "dec_prediction"} <= set(names)
        and (not off_thetas or (runs is not None and runs.is_located(config)))
    )
    dropped: Counter[tuple[StreamKey, str]] = Counter()

    def select(events: h5py.Group, rows: slice) -> tuple[dict[str, NDArray[Any]], NDArray[Any]]:
        """The columns that have to be worked out, and which rows are kept."""
        derived, failed = {}, {}
        if "trigger_type" in names:
            failed[CALIBRATION] = events["trigger_type"][rows] != PHYSICS_TRIGGER
        if preset.time:
            time = values.clock_readings(to_arrow(events[preset.time][rows]), "unix")
        elif "unix_time_utc" in datasets:  # seconds and microseconds
            time = derived["time"] = events["unix_time_utc"][rows] @ [1, 1e-6]
        else:
            time = None
        if runs is not None and time is not None:
            number = _run_numbers(events["night"][rows], events["run_id"][rows])
            run = np.searchsorted(runs.number[:-1], number)
            good = (
                (runs.number[run] == number) & (runs.start[run] <= time) & (time < runs.stop[run])
            )
            failed[OUTSIDE_GOOD_TIME] = ~good
            derived["target"] = runs.source[run]
            if not preset.zenith and runs.zenith is not None:
                derived["zenith"] = runs.zenith[run]
            if "event_num" in names:
                derived["event_id"] = number << 24 | events["event_num"][rows]
        if has_directions:
            derived["ra"] = events["ra_prediction"][rows] * HOUR
            derived["dec"] = events["dec_prediction"][rows]
        elif "theta_deg" in names:
            on = events["theta_deg"][rows] < radius
            n_off = sum((events[name][rows] < radius for name in off_thetas), np.zeros(len(on)))
            if (on + n_off > 1).any():
                raise InputError(
                    f"its regions overlap at {radius:g} deg. Lower `on_radius` under [selection]."
                )
            derived["region"] = np.where(on, b"on", b"off")
            failed[OUTSIDE_REGIONS] = on + n_off == 0
        kept = np.ones(len(range(length)[rows]), bool)
        default = (config.columns.default_target or UNKNOWN).encode()
        targets = derived.get("target", np.full(len(kept), default))
        for reason, lost in failed.items():
            for target, count in zip(
                *np.unique(targets[kept & lost], return_counts=True), strict=True
            ):
                dropped[StreamKey(telescope, target.decode()), reason] += int(count)
            kept &= ~lost
        return derived, kept

    def batches(wanted: Wanted) -> Iterator[pa.RecordBatch]:
        dropped.clear()
        with h5py.File(path) as file:
            events = file["events"]
            for rows in row_ranges(length):
                derived, kept = select(events, rows)
                stored = {name: events[name][rows] for name in names if wanted(name)}
                yield to_batch(stored | derived, kept)

    headings = list(dict.fromkeys([*names, *select(file["events"], slice(0, 0))[0]]))
    announced = RunStart(StreamKey(telescope), 0, 0.0, on_radius=ON_RADIUS)
    if off_thetas and not has_directions:
        announced = replace(announced, alpha=1 / len(off_thetas))
    starts = []
    if runs is not None:
        starts = runs.starts(announced, _numbers_in(file["events"]), has_directions, config)
    return Table(headings, batches, preset, starts, dropped)


def _run_numbers(night: NDArray[Any], run_id: NDArray[Any]) -> NDArray[Any]:
    """As in FACT's DL3 files: 20131103103 is run 103 of that night."""
    return night.astype(np.int64) * 1000 + run_id.astype(np.int64)


def _numbers_in(events: h5py.Group) -> set[int]:
    night, run_id = events["night"], events["run_id"]
    blocks = (_run_numbers(night[rows], run_id[rows]) for rows in row_ranges(len(night)))
    return {number for block in blocks for number in np.unique(block).tolist()}


class _Runs:
    """The group `runs`, sorted by run number."""

    def __init__(self, group: h5py.Group, default_target: str) -> None:
        number = _run_numbers(group["night"][:], group["run_id"][:])
        if not len(number):
            raise InputError("its group `runs` is empty. Write the file again.")
        order = np.argsort(number)
        columns = {name: dataset[:][order] for name, dataset in group.items()}
        self.number = number[order]
        self.start, self.stop = (
            values.clock_readings(to_arrow(columns[name]), "unix") for name in RUN_COLUMNS[2:]
        )
        unnamed = np.full(len(number), default_target.encode())
        self.source = np.char.strip(columns.get("source", unnamed).astype(bytes))
        self.zenith = columns.get("zenith")
        self.ontime = columns.get("ontime", self.stop - self.start)
        unknown = np.full(len(number), np.nan)
        self.ra = columns.get("right_ascension", unknown) * HOUR
        self.dec = columns.get("declination", unknown)

    def is_located(self, config: Config) -> bool:
        """Whether each run's pointing and target are known."""
        catalogue = catalogue_for(config.targets)
        named = all(catalogue.named(source.decode()) for source in np.unique(self.source))
        return named and bool(on_the_sky(self.ra, self.dec).all())

    def starts(
        self, usual: RunStart, with_events: set[int], with_pointing: bool, config: Config
    ) -> list[tuple[RunStart, float]]:
        """A file cut from a longer one lists runs whose events it lacks; they are no live time."""
        starts = []
        columns = (self.number, self.source, self.start, self.stop, self.ontime, self.ra, self.dec)
        for number, source, start, stop, ontime, ra, dec in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            if number not in with_events or not stop > start:
                continue
            stream = usual.stream._replace(target=source.decode() or UNKNOWN)
            live_fraction = min(ontime / (stop - start), 1) if ontime > 0 else 1
            run = replace(
                usual, stream=stream, run=number, start=start, live_fraction=live_fraction
            )
            if known := catalogue_for(config.targets).named(stream.target):
                run = replace(run, ra=known.ra, dec=known.dec)
            if with_pointing and on_the_sky(ra, dec):
                run = replace(run, pointing_ra=ra, pointing_dec=dec)
            starts.append((run, stop))
        return starts
