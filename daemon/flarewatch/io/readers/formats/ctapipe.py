"""ctapipe's DL2 files: tables of array events and of images, joined to one row a shower."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import erfa
import h5py
import numpy as np
import pyarrow as pa

from csea.arrays import Floats, Integers
from flarewatch.config import Config
from flarewatch.config.columns import Columns
from flarewatch.config.simulation import Simulation
from flarewatch.data.errors import InputError
from flarewatch.data.field import ON_RADIUS
from flarewatch.data.messages import EARLIEST_TIME, LATEST_TIME, UNKNOWN, RunStart, StreamKey
from flarewatch.io.readers import horizontal
from flarewatch.io.readers.dead_time import Waits
from flarewatch.io.readers.formats.ctapipe_tables import TRIGGERS, Showers, column, text_attribute
from flarewatch.io.readers.formats.hdf5_columns import read_rows, row_ranges, to_batch
from flarewatch.io.readers.formats.table import Table, Wanted
from flarewatch.io.readers.reasons import CALIBRATION

LAYOUT = "configuration/instrument/subarray/layout"
BLOCKS = "configuration/observation/observation_block"
SIMULATED_RUNS = "configuration/simulation/run"
TRUTH = "simulation/event/subarray/shower"

SHOWER_TRIGGERS = (17, 32, 33)
"""The `event_type` of a hardware stereo trigger, an array trigger and a long event."""
HORIZONTAL, ICRS, GALACTIC = 0, 1, 2
"""The frames of an observation block's pointing."""


def is_ctapipe(file: h5py.File) -> bool:
    return TRIGGERS in file and "dl2/event/subarray" in file


def open_ctapipe(path: Path, file: h5py.File, config: Config) -> Table:
    simulated = TRUTH in file
    name = (LAYOUT in file and text_attribute(file[LAYOUT], "name")) or "CTAO"
    defaults = config.columns
    stream = StreamKey(defaults.default_telescope or name, defaults.default_target or UNKNOWN)
    showers = Showers(file, config.columns.reconstructors)
    located = showers.has("geometry")
    radius = (config.selection.on_radius or ON_RADIUS) if simulated and located else None
    derived = ["zenith", *(["true_energy"] if simulated else ["time"] + ["ra", "dec"] * located)]
    dropped: Counter[tuple[StreamKey, str]] = Counter()

    def batches(wanted: Wanted) -> Iterator[pa.RecordBatch]:
        with h5py.File(path) as file:
            showers = Showers(file, config.columns.reconstructors)
            columns = showers.columns(wanted)
            kept = np.ones(len(showers), bool)
            if simulated:
                columns |= _simulated(file, showers)
                if radius:
                    kept = columns.pop("miss") < radius
            else:
                columns |= _observed(file, showers)
                kept = np.isin(showers.trigger("event_type"), SHOWER_TRIGGERS)
                dropped[stream, CALIBRATION] = int(np.count_nonzero(~kept))
        for rows in row_ranges(len(kept)):
            yield to_batch({name: values[rows] for name, values in columns.items()}, kept[rows])

    return Table(
        [*showers.headings, *derived],
        batches,
        Columns(energy="reco_energy", default_telescope=stream.telescope),
        [] if simulated else _runs(file, showers, stream),
        dropped,
        on_radius=radius,
        simulation=_thrown(file[SIMULATED_RUNS]) if SIMULATED_RUNS in file else None,
    )


def _simulated(file: h5py.File, showers: Showers) -> dict[str, Floats]:
    """`miss` is the angle between the true and the reconstructed direction."""
    energy, *true = showers.joined(file[TRUTH], "true_energy", "true_az", "true_alt")
    altitude = _pointing(file, showers.trigger("obs_id"), HORIZONTAL)[1]
    columns = {
        "true_energy": energy,
        "zenith": 90 - np.where(np.isnan(altitude), true[1], altitude),
    }
    if showers.has("geometry"):
        angles = np.radians([*showers.reconstructed("geometry", "az", "alt"), *true])
        miss = np.degrees(erfa.seps(*np.nan_to_num(angles)))
        columns["miss"] = np.where(np.isfinite(angles).all(axis=0), miss, np.nan)
    return columns


def _observed(file: h5py.File, showers: Showers) -> dict[str, Floats]:
    time, runs, site = showers.time(), showers.trigger("obs_id"), _site(file)
    zenith = horizontal.zenith_angle(*_pointing(file, runs, ICRS), time, site)
    columns = {"time": time, "zenith": np.fmin(zenith, 90 - _pointing(file, runs, HORIZONTAL)[1])}
    if showers.has("geometry"):
        azimuth, altitude = showers.reconstructed("geometry", "az", "alt")
        columns["ra"], columns["dec"] = horizontal.to_icrs(azimuth, altitude, time, site)
        columns["zenith"] = np.where(np.isnan(columns["zenith"]), 90 - altitude, columns["zenith"])
    return columns


def _site(file: h5py.File) -> horizontal.Site:
    if LAYOUT not in file or "reference_itrs_x" not in file[LAYOUT].attrs:
        raise InputError("does not say where the array stands. Write it with a newer ctapipe.")
    position = [file[LAYOUT].attrs[f"reference_itrs_{axis}"] for axis in "xyz"]
    return horizontal.Site(*np.degrees(erfa.gc2gd(erfa.WGS84, position)[:2]))


def _pointing(file: h5py.File, runs: Integers, frame: int) -> tuple[Floats, Floats]:
    """Longitude and latitude of the runs' pointing; NaN where it is not fixed in that frame."""
    pointing = np.full((2, len(runs)), np.nan)
    if BLOCKS in file:
        names = (
            "obs_id",
            "subarray_pointing_frame",
            "subarray_pointing_lon",
            "subarray_pointing_lat",
        )
        for run, given_in, *angles in zip(*(column(file[BLOCKS], n) for n in names), strict=True):
            if given_in == GALACTIC:
                given_in, angles = ICRS, np.degrees(erfa.g2icrs(*np.radians(angles))).tolist()
            if given_in == frame:
                pointing[:, runs == run] = np.array(angles)[:, None]
    return pointing[0], pointing[1]


def _runs(file: h5py.File, showers: Showers, stream: StreamKey) -> list[tuple[RunStart, float]]:
    """Each lasts from its first trigger to its last."""
    time, run = showers.time(), showers.trigger("obs_id")
    timed = (time >= EARLIEST_TIME) & (time < LATEST_TIME)
    numbers = np.unique(run[timed])
    runs = []
    for number, *pointing in zip(numbers.tolist(), *_pointing(file, numbers, ICRS), strict=True):
        times = time[timed & (run == number)]
        ra, dec = (None if math.isnan(angle) else float(angle) for angle in pointing)
        waits = Waits()
        waits.update(np.diff(np.sort(times)))
        first, live = float(times.min()), waits.live_fraction
        start = RunStart(stream, number, first, live, pointing_ra=ra, pointing_dec=dec)
        runs.append((start, math.nextafter(times.max(), math.inf)))
    return runs


def _thrown(table: h5py.Dataset) -> Simulation | None:
    """The index if all runs share it, and the thrown numbers too if they are of a point source."""
    runs = read_rows(table)
    if len(np.unique(runs["spectral_index"])) != 1 or not runs["spectral_index"][0] <= 0:
        return None
    index = -float(runs["spectral_index"][0])
    limits = [
        column(table, n) for n in ("energy_range_min", "energy_range_max", "max_scatter_range")
    ]
    events = float(runs["n_showers"].astype(float) @ runs["shower_reuse"])
    alike = all(np.ptp(limit) == 0 for limit in limits)
    if not (alike and events > 0 and (runs["max_viewcone_radius"] == 0).all()):
        return Simulation(index=index)
    low, high, radius = (float(limit[0]) for limit in limits)
    return Simulation(events, index, low, high, radius)
