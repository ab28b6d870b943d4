"""lstchain's DL2 files: one table of image parameters and reconstructed quantities."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import erfa
import h5py
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from csea.arrays import Floats, Mask
from flarewatch.config import Config
from flarewatch.config.columns import Columns
from flarewatch.data.messages import EARLIEST_TIME, LATEST_TIME, UNKNOWN, RunStart, StreamKey
from flarewatch.io.readers import sky
from flarewatch.io.readers.formats.hdf5_columns import row_ranges, to_batch
from flarewatch.io.readers.formats.table import Table, Wanted
from flarewatch.io.readers.reasons import CALIBRATION, OUTSIDE_REGIONS
from flarewatch.io.readers.timescales import DAY, UNIX_EPOCH_MJD

KEY = "dl2/event/telescope/parameters/LST_LSTCam"

SHOWER_TRIGGER = 32
"""The `event_type` of air showers. Flat-field, pedestal and other events have other numbers."""

ON_RADIUS = 0.2
"""Degrees."""

SITE = math.radians(-17.8915), math.radians(28.7615), 2200.0
"""LST-1's longitude, latitude and height."""

DIRECTIONS = {"dragon_time", "obs_id", "az_tel", "alt_tel", "reco_az", "reco_alt"}


@dataclass
class _Run:
    """What a first pass over a run's showers adds up."""

    start: float = math.inf
    stop: float = -math.inf
    offset: float = math.inf  # the least distance of the target from the pointing
    shortest_wait: float = math.inf
    waited: float = 0.0
    waits: int = 0

    @property
    def live_fraction(self) -> float:
        """No trigger follows another within the dead time, so that is the shortest wait."""
        return 1 - self.shortest_wait * self.waits / self.waited if self.waits > 1000 else 1.0


def open_lstchain(path: Path, table: h5py.Dataset, config: Config) -> Table:
    names = [name for name in table.dtype.names if not table.dtype[name].shape]
    columns = config.columns
    stream = StreamKey(columns.default_telescope or "LST-1", columns.default_target or UNKNOWN)
    target = sky.target_position(stream.target, config) if set(names) >= DIRECTIONS else None
    radius = config.selection.on_radius or ON_RADIUS
    runs = _survey(table, target) if {"dragon_time", "obs_id"} <= set(names) else {}
    turns = {n: sky.off_angles(run.offset, radius) for n, run in runs.items()} if target else {}
    dropped: Counter[tuple[StreamKey, str]] = Counter()

    def batches(wanted: Wanted) -> Iterator[pa.RecordBatch]:
        dropped.clear()
        with h5py.File(path) as file:
            for rows in row_ranges(len(file[KEY])):
                block = file[KEY][rows]
                chosen = {name: block[name] for name in names if wanted(name)}
                if "alt_tel" in names:
                    chosen["zenith"] = 90 - np.degrees(block["alt_tel"])
                kept = _showers(block)
                dropped[stream, CALIBRATION] += int((~kept).sum())
                if target:
                    on, off = _regions(block, target, turns, radius)
                    chosen["region"] = np.where(on, b"on", b"off")
                    dropped[stream, OUTSIDE_REGIONS] += int((kept & ~(on | off)).sum())
                    kept &= on | off
                yield to_batch(chosen, kept)

    def announce(number: int, run: _Run) -> RunStart:
        if not target:
            return RunStart(stream, number, run.start, run.live_fraction)
        count = len(turns[number])
        return RunStart(
            *(stream, number, run.start, run.live_fraction, 1 / count if count else None),
            ra=target.ra,
            dec=target.dec,
            unusable=None if count else sky.no_off_region(run.offset),
        )

    preset = Columns(time="dragon_time", energy="reco_energy", default_telescope=stream.telescope)
    starts = [(announce(n, run), math.nextafter(run.stop, math.inf)) for n, run in runs.items()]
    headings = names + ["zenith"] * ("alt_tel" in names) + ["region"] * bool(target)
    return Table(headings, batches, preset, starts, dropped)


def _showers(block: NDArray[Any]) -> Mask:
    if "event_type" not in (block.dtype.names or ()):
        return np.ones(len(block), bool)
    return block["event_type"] == SHOWER_TRIGGER


def _timed(block: NDArray[Any]) -> Mask:
    return (block["dragon_time"] >= EARLIEST_TIME) & (block["dragon_time"] < LATEST_TIME)


def _survey(table: h5py.Dataset, target: sky.Position | None) -> dict[int, _Run]:
    runs: dict[int, _Run] = defaultdict(_Run)
    for rows in row_ranges(len(table)):
        block = table[rows]
        block = block[_showers(block) & _timed(block)]
        for number in np.unique(block["obs_id"]).tolist():
            run, events = runs[number], block[block["obs_id"] == number]
            run.start = min(run.start, float(events["dragon_time"].min()))
            run.stop = max(run.stop, float(events["dragon_time"].max()))
            if target:
                run.offset = np.fmin.reduce(_offset(events, target)[0], initial=run.offset)
            if "delta_t" in table.dtype.names:
                waits = events["delta_t"][(events["delta_t"] > 0) & (events["delta_t"] < 0.01)]
                run.shortest_wait = float(waits.min(initial=run.shortest_wait))
                run.waited += float(waits.sum())
                run.waits += len(waits)
    return dict(runs)


def _offset(block: NDArray[Any], target: sky.Position) -> tuple[Floats, Floats]:
    """The target's distance from the pointing, and its position angle, at each event's time."""
    seconds, place = np.unique(np.round(block["dragon_time"]), return_inverse=True)
    # Rounding to seconds and leaving out UT1 - UTC each cost under 0.005 deg.
    date = 2400000.5 + UNIX_EPOCH_MJD, seconds / DAY
    azimuth, zenith, *_ = erfa.ufunc.atco13(
        *np.radians(target), 0, 0, 0, 0, *date, 0, *SITE, 0, 0, 0, 0, 0, 0
    )
    horizontal = np.degrees(azimuth[place]), 90 - np.degrees(zenith[place])
    return sky.polar(*horizontal, np.degrees(block["az_tel"]), np.degrees(block["alt_tel"]))


def _regions(
    block: NDArray[Any], target: sky.Position, turns: dict[int, Floats], radius: float
) -> tuple[Mask, Mask]:
    on, off = np.zeros((2, len(block)), bool)
    for number, run_turns in turns.items():
        rows = (block["obs_id"] == number) & _timed(block)
        if rows.any() and len(run_turns):
            events = block[rows]
            offset, bearing = _offset(events, target)
            angles = (events[name] for name in ("reco_az", "reco_alt", "az_tel", "alt_tel"))
            distance, angle = sky.polar(*map(np.degrees, angles))
            on[rows], off[rows] = sky.in_regions(
                distance, angle - bearing, offset, run_turns, radius
            )
    return on, off
