"""Which files make up one run, and under which stream it goes. Only headers are read."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import chain, count

import numpy as np

from flarewatch.config import Config
from flarewatch.config.targets import catalogue_for
from flarewatch.data.errors import InputError
from flarewatch.data.field import Position
from flarewatch.data.messages import EARLIEST_TIME, LATEST_TIME, UNKNOWN, RunStart, StreamKey
from flarewatch.io.readers.dl3 import times
from flarewatch.io.readers.dl3.hdus import Header, number
from flarewatch.io.readers.dl3.index import RunFiles
from flarewatch.io.readers.paths import Skip, naming, skipping
from flarewatch.io.readers.sky import on_the_sky

ARRAY_KEYS = ("INSTRUME", "TELLIST")
"""What tells apart the arrays of one observatory, in order of preference."""

NEIGHBOURS = 8
"""So many runs, in order of time, are compared to find those that were taken at once."""

OBSERVATORIES_WITH_TWO_SITES = ("CTA", "CTAO")

FARTHEST_TARGET = 3.0
"""Degrees from the pointing beyond which an RA_OBJ of exactly 0 is a placeholder."""


@dataclass(frozen=True)
class Run:
    """One array's run.

    Attributes:
        heading: What the headers say of it; `start` is TSTART.
        files: Several where the run's event types are stored apart, or a file was given twice.
    """

    heading: RunStart
    stop: float
    files: tuple[RunFiles, ...]

    def array(self, key: str) -> str:
        return str(self.files[0].header.get(key, "")).strip()

    def overlaps(self, other: Run) -> bool:
        """For most of the shorter one: the ends of consecutive runs may cross."""
        starts, stops = (self.heading.start, other.heading.start), (self.stop, other.stop)
        shorter = min(stop - start for start, stop in zip(starts, stops, strict=True))
        return starts[0] == starts[1] or min(stops) - max(starts) > shorter / 2


def identify_runs(found: Iterable[RunFiles], config: Config, skip: Skip | None = None) -> list[Run]:
    by_label: dict[Hashable, list[Run]] = defaultdict(list)
    for files in found:
        with skipping(skip), naming(files.path, ValueError, TypeError):
            run = Run(*heading(files.header, config), (files,))
            parts = by_label[label(files.header)]
            same = next((n for n, part in enumerate(parts) if part.overlaps(run)), None)
            if same is None:
                parts.append(run)
            else:
                parts[same] = replace(parts[same], files=(*parts[same].files, files))
    by_telescope: dict[str, list[Run]] = defaultdict(list)
    for parts in by_label.values():
        by_telescope[parts[0].heading.stream.telescope] += parts
    return [run for runs in by_telescope.values() for run in _with_array_names(runs)]


def label(header: Header) -> Hashable:
    """What the event lists of one run have in common, besides their time."""
    angles = (header.get(key) for key in ("RA_PNT", "DEC_PNT", "GEOLAT"))
    place = (f"{angle:.1f}" if isinstance(angle, float) else angle for angle in angles)
    return *(header.get(key) for key in ("TELESCOP", "OBS_ID", *ARRAY_KEYS)), *place


def heading(header: Header, config: Config) -> tuple[RunStart, float]:
    """What an EVENTS header says of its run, and the run's stop time."""
    columns, elapsed = config.columns, number(header, "TSTART")
    span = np.array([elapsed, header.get("TSTOP", elapsed)], float)
    start, stop = times.unix(span, header, columns).tolist()
    if not EARLIEST_TIME <= start < LATEST_TIME:
        raise InputError("starts before 1980 or after 2100. Check TSTART and its time reference.")
    target, pointing = _position(header, "OBJ"), _position(header, "PNT")
    if target and target.ra == 0 and pointing and pointing.separation(*target) > FARTHEST_TARGET:
        target = None
    name = str(header.get("OBJECT", "")).strip() or columns.default_target or UNKNOWN
    name = catalogue_for(config.targets).spelling(name, target)
    telescope = header.get("TELESCOP", header.get("INSTRUME")) or columns.default_telescope
    stream = StreamKey(str(telescope or UNKNOWN), name)
    run = RunStart(stream, int(header.get("OBS_ID", start)), start)
    if target is not None:
        run = replace(run, ra=target.ra, dec=target.dec)
    if pointing is not None:
        run = replace(run, pointing_ra=pointing.ra, pointing_dec=pointing.dec)
    return run, stop


def _position(header: Header, of: str) -> Position | None:
    try:
        ra, dec = float(header[f"RA_{of}"]), float(header[f"DEC_{of}"])
    except KeyError, TypeError, ValueError:
        return None
    return Position(ra % 360, dec) if on_the_sky(ra, dec) else None


def _with_array_names(runs: list[Run]) -> list[Run]:
    """One array cannot take two runs at once. Where one TELESCOP does, its arrays get names."""
    runs = sorted(runs, key=lambda run: run.heading.start)
    telescope = runs[0].heading.stream.telescope
    at_once = [
        (run, other)
        for n, run in enumerate(runs, 1)
        for other in runs[n : n + NEIGHBOURS]
        if run.overlaps(other)
    ]
    keys = [key for key in ARRAY_KEYS if any(a.array(key) != b.array(key) for a, b in at_once)]
    if telescope.upper() in OBSERVATORIES_WITH_TWO_SITES:
        keys.insert(0, "INSTRUME")
    named: list[Run] = []
    for run in runs:
        array = run.array(keys[0]) if keys else ""
        name = array if array.startswith(telescope) else f"{telescope} {array}".strip()
        busy = {other.heading.stream for other in named[-NEIGHBOURS:] if other.overlaps(run)}
        names = chain([name], (f"{name} array {n}" for n in count(2)))
        streams = (StreamKey(each, run.heading.stream.target) for each in names)
        stream = next(stream for stream in streams if stream not in busy)
        named.append(replace(run, heading=replace(run.heading, stream=stream)))
    return named
