"""lstchain's DL2 files: one table of image parameters and reconstructed quantities."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from csea.arrays import Floats, Mask
from flarewatch.config import Config
from flarewatch.config.columns import Columns
from flarewatch.data.messages import EARLIEST_TIME, LATEST_TIME, UNKNOWN, RunStart, StreamKey
from flarewatch.io.readers.dead_time import Waits
from flarewatch.io.readers.formats.hdf5_columns import read_rows, row_ranges, to_batch
from flarewatch.io.readers.formats.table import Table, Wanted
from flarewatch.io.readers.horizontal import Site, to_icrs
from flarewatch.io.readers.reasons import CALIBRATION
from flarewatch.io.readers.sky import NO_POINTING, tracking

KEY = "dl2/event/telescope/parameters/LST_LSTCam"

SHOWER_TRIGGER = 32
"""The `event_type` of air showers. Flat-field, pedestal and other events have other numbers."""

ON_RADIUS = 0.2
"""Degrees."""

SITE = Site(-17.8915, 28.7615)

DIRECTION, POINTING = ("reco_az", "reco_alt"), ("az_tel", "alt_tel")
NO_DIRECTIONS = "the events have no reco_alt and reco_az, from which regions could be cut"

POINTING_STEP = 0.5
"""Seconds between the readings of the pointing that are looked at."""

type Block = dict[str, NDArray[Any]]


@dataclass
class _Run:
    """What a first pass over a run's showers adds up.

    Attributes:
        readings: Arrays of three rows: the time, and the pointing's ra and dec.
    """

    start: float = math.inf
    stop: float = -math.inf
    readings: list[Floats] = field(default_factory=list)
    waits: Waits = field(default_factory=Waits)

    def update(self, events: Block) -> None:
        time = events["dragon_time"]
        self.start = min(self.start, float(time.min()))
        self.stop = max(self.stop, math.nextafter(time.max(), math.inf))
        if events.keys() >= set(POINTING):
            # One reading for each step of time, and one that is known where there is any.
            known_first = np.argsort(~(events["alt_tel"] > 0), kind="stable")
            steps = np.floor(time[known_first] / POINTING_STEP)
            read = _chosen(events, known_first[np.unique(steps, return_index=True)[1]])
            self.readings.append(np.array([read["dragon_time"], *_on_the_sky(read, POINTING)]))
        if "delta_t" in events:
            self.waits.update(events["delta_t"])

    def announcement(self, stream: StreamKey, number: int, has_directions: bool) -> RunStart:
        run = RunStart(stream, number, self.start, self.waits.live_fraction, on_radius=ON_RADIUS)
        if not has_directions:
            return replace(run, unusable=NO_DIRECTIONS)
        readings = np.hstack([np.empty((3, 0)), *self.readings])
        time, ra, dec = readings[:, np.argsort(readings[0])]
        starts = np.maximum(time // POINTING_STEP * POINTING_STEP, self.start)
        tracked = tracking(starts, np.append(starts[1:], self.stop), ra, dec)
        if tracked is None:
            return replace(run, unusable=NO_POINTING)
        pointing, gaps = tracked
        return replace(run, gaps=tuple(gaps), pointing_ra=pointing.ra, pointing_dec=pointing.dec)


def open_lstchain(path: Path, table: h5py.Dataset, config: Config) -> Table:
    names = [name for name in table.dtype.names if not table.dtype[name].shape]
    columns = config.columns
    stream = StreamKey(columns.default_telescope or "LST-1", columns.default_target or UNKNOWN)
    has_directions = {"dragon_time", *DIRECTION} <= set(names)
    dropped: Counter[tuple[StreamKey, str]] = Counter()

    def batches(wanted: Wanted) -> Iterator[pa.RecordBatch]:
        dropped.clear()
        with h5py.File(path) as file:
            for rows in row_ranges(len(file[KEY])):
                block = read_rows(file[KEY], rows)
                chosen = {name: block[name] for name in names if wanted(name)}
                if "alt_tel" in names:
                    chosen["zenith"] = 90 - _altitude(block["alt_tel"])
                if has_directions and wanted("ra"):
                    chosen["ra"], chosen["dec"] = _on_the_sky(block, DIRECTION)
                kept = _showers(block)
                dropped[stream, CALIBRATION] += int((~kept).sum())
                yield to_batch(chosen, kept)

    runs = _survey(table) if "dragon_time" in names else {}
    return Table(
        names + ["zenith"] * ("alt_tel" in names) + ["ra", "dec"] * has_directions,
        batches,
        Columns(time="dragon_time", energy="reco_energy", default_telescope=stream.telescope),
        [(run.announcement(stream, n, has_directions), run.stop) for n, run in runs.items()],
        dropped,
    )


def _showers(block: NDArray[Any]) -> Mask:
    if "event_type" not in (block.dtype.names or ()):
        return np.ones(len(block), bool)
    return block["event_type"] == SHOWER_TRIGGER


def _altitude(radians: Floats) -> Floats:
    """In degrees. Placeholders, such as 0 and -1, lie on or below the horizon, and become NaN."""
    return np.where((radians > 0) & (radians < np.pi), np.degrees(radians, dtype=float), np.nan)


def _on_the_sky(block: Block | NDArray[Any], columns: tuple[str, str]) -> tuple[Floats, Floats]:
    azimuth, altitude = (block[name] for name in columns)
    time = np.where(_timed(block), block["dragon_time"], np.nan)
    return to_icrs(np.degrees(azimuth, dtype=float), _altitude(altitude), time, SITE)


def _timed(block: Block | NDArray[Any]) -> Mask:
    return (block["dragon_time"] >= EARLIEST_TIME) & (block["dragon_time"] < LATEST_TIME)


def _survey(table: h5py.Dataset) -> dict[int, _Run]:
    """The runs by their numbers. A file that gives none is one run, number 0."""
    runs: dict[int, _Run] = defaultdict(_Run)
    used = [n for n in ("dragon_time", "obs_id", "delta_t", *POINTING) if n in table.dtype.names]
    for rows in row_ranges(len(table)):
        block = read_rows(table, rows)
        showers = _chosen({name: block[name] for name in used}, _showers(block) & _timed(block))
        numbers = showers.get("obs_id", np.zeros(len(showers["dragon_time"]), int))
        for number in np.unique(numbers).tolist():
            runs[number].update(_chosen(showers, numbers == number))
    return dict(runs)


def _chosen(block: Block, rows: NDArray[Any]) -> Block:
    return {name: column[rows] for name, column in block.items()}
