"""One observation run: its good times, its target, and the events of its ON and OFF regions."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units

from csea.arrays import Floats
from flarewatch.config import Config
from flarewatch.data.errors import InputError
from flarewatch.data.messages import (
    EARLIEST_TIME,
    LATEST_TIME,
    UNKNOWN,
    Events,
    Message,
    RunStart,
    RunStop,
    StreamKey,
)
from flarewatch.io.readers import sky
from flarewatch.io.readers.dl3.hdus import Hdu, Header, copy_table, kind_of, open_fits
from flarewatch.io.readers.dl3.index import TIME_KEYS, RunFiles
from flarewatch.io.readers.dl3.regions import ON_RADIUS, Regions, UnusableRunError
from flarewatch.io.readers.paths import FileError, naming
from flarewatch.io.readers.plausibility import HIGHEST_MEDIAN_ENERGY
from flarewatch.io.readers.reasons import (
    OUTSIDE_GOOD_TIME,
    OUTSIDE_REGIONS,
    UNUSABLE_RUN,
    only_dropped,
)
from flarewatch.io.readers.streams import Streams
from flarewatch.io.readers.timescales import elapsed_to_utc

FIELD_RADIUS = 2.0
"""Degrees from the pointing within which a run that names no target is searched for one."""

RESPONSES = ("aeff", "edisp", "psf", "rad_max")
TABLE_KEYS = ("HDUCLAS3", "LO_THRES", "HI_THRES", "RAD_MAX", *TIME_KEYS)


def start_time(files: RunFiles, config: Config) -> float:
    with naming(files.path, ValueError, TypeError):
        start = _number(files.header, "TSTART")
        return float(_unix(np.array(start), files.header, config))


def read_run(files: RunFiles, config: Config, streams: Streams) -> list[Message]:
    tables = _read_tables(files)
    header = files.header
    with naming(files.path, ValueError, TypeError):
        pointing = sky.Position(_number(header, "RA_PNT"), _number(header, "DEC_PNT"))
        name, target = _target(header, pointing, config)
        telescope = header.get("TELESCOP", header.get("INSTRUME"))
        stream = StreamKey(str(telescope or config.columns.default_telescope or UNKNOWN), name)
        good = _good_times(tables.get("gti"), header, config)
        start = RunStart(
            streams.spelling(stream),
            int(header.get("OBS_ID", good[0, 0])),
            float(good[0, 0]),
            _live_fraction(header),
            gaps=tuple(zip(good[:-1, 1].tolist(), good[1:, 0].tolist(), strict=True)),
            ra=target.ra,
            dec=target.dec,
        )
        stop = RunStop(start.stream, start.run, float(good[-1, 1]))
        try:
            regions = Regions(tables, pointing, target, config.selection.on_radius)
        except UnusableRunError as reason:
            events = only_dropped(start.stream, UNUSABLE_RUN, len(tables["events"].column("TIME")))
            return [replace(start, unusable=str(reason)), events, stop]
        start = replace(start, alpha=regions.alpha, response=regions.response)
        return [start, _events(start.stream, tables["events"], header, good, regions, config), stop]


def _events(
    stream: StreamKey, table: Hdu, header: Header, good: Floats, regions: Regions, config: Config
) -> Events:
    time = _unix(table.column("TIME"), header, config)
    energy = table.column("ENERGY", "TeV", header.get("EUNIT", config.columns.energy_unit))
    if np.count_nonzero(energy > HIGHEST_MEDIAN_ENERGY) > len(energy) / 2 > 10:
        raise InputError(
            f"most energies are above {HIGHEST_MEDIAN_ENERGY:g} TeV, so they are probably in GeV. "
            "Correct the unit of the ENERGY column."
        )
    in_good_time = np.searchsorted(good.ravel(), time, side="right") % 2 == 1
    on, off = regions.classify(table.column("RA", "deg"), table.column("DEC", "deg"), energy)
    kept = np.flatnonzero(in_good_time & (on | off))
    kept = kept[np.argsort(time[kept], kind="stable")]
    dropped = {
        OUTSIDE_GOOD_TIME: int(np.count_nonzero(~in_good_time)),
        OUTSIDE_REGIONS: int(np.count_nonzero(in_good_time)) - len(kept),
    }
    dropped = {reason: count for reason, count in dropped.items() if count}
    return Events(stream, time[kept], on[kept], energy[kept], dropped=dropped)


def _read_tables(files: RunFiles) -> dict[str, Hdu]:
    """The index has the last word; what it does not list, the run's own file has."""
    own = files.path.resolve()
    named: dict[Path, dict[str, str]] = defaultdict(dict)
    for kind, (path, extension) in files.indexed.items():
        if kind in ("gti", *RESPONSES):
            named[path.resolve()][kind] = extension
    tables = _tables_in(files.path, ("events", "gti", *RESPONSES), named.pop(own, {}))
    for path, extensions in named.items():
        tables |= _tables_in(path, extensions, extensions)
    if files.response_file and tables.keys().isdisjoint(RESPONSES):
        tables |= _tables_in(files.response_file, RESPONSES, {})
    for kind in ("aeff", "edisp"):
        if kind not in tables:
            raise FileError(
                f"{files.path}: has no {kind.upper()} table, and no HDU index nearby names one. "
                "Copy the file again if it is cut short, or give its index or response file too."
            )
    return tables


def _tables_in(path: Path, kinds: Container[str], extensions: dict[str, str]) -> dict[str, Hdu]:
    """Of each kind, the table with the given extension name, or else the first."""
    found: dict[str, Any] = {}
    with open_fits(path) as hdus:
        for hdu in hdus:
            named = [kind for kind, name in extensions.items() if name.upper() == hdu.name.upper()]
            # A table's own word goes first: some indexes give EVENTS as the name of the GTI.
            kind = kind_of(hdu) or next(iter(named), None)
            if kind is not None and kind in kinds and (kind in named or kind not in found):
                found[kind] = hdu
        return {kind: copy_table(hdu, TABLE_KEYS) for kind, hdu in found.items()}


def _number(header: Header, key: str) -> float:
    if key not in header:
        raise InputError(f"the EVENTS header has no {key}, which GADF requires. Add it.")
    return float(header[key])


def _unix(elapsed: Floats, header: Header, config: Config) -> Floats:
    if "MJDREFI" not in header and "MJDREF" not in header:
        raise InputError("has no time reference. Add MJDREFI and MJDREFF to the EVENTS header.")
    scale = str(header.get("TIMESYS", config.columns.time_scale)).strip().lower()
    if scale not in ("utc", "tai", "tt"):
        raise InputError(
            "its time reference has no TIMESYS of UTC, TAI or TT. "
            "Correct the EVENTS header, or where it has none, set `time_scale` under [columns]."
        )
    if "MJDREFI" in header:
        days, fraction = float(header["MJDREFI"]), _number(header, "MJDREFF")
    else:
        days, fraction = divmod(float(header["MJDREF"]), 1)
    unit = header.get("TIMEUNIT", "s")
    seconds = (elapsed + float(header.get("TIMEZERO", 0))) * units.Unit(unit.lower()).to("s")
    return elapsed_to_utc(seconds, days, fraction, scale)


def _good_times(gti: Hdu | None, header: Header, config: Config) -> Floats:
    """Rows of start and stop, in order and without overlap."""
    if gti is None:
        elapsed = np.array([[_number(header, "TSTART"), _number(header, "TSTOP")]])
    else:
        elapsed = np.column_stack([gti.column("START"), gti.column("STOP")])
        header = header | gti.header
    merged: list[list[float]] = []
    for start, stop in sorted(_unix(elapsed, header, config).tolist()):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], stop)
        elif stop > start:
            merged.append([start, stop])
    if not merged or not EARLIEST_TIME <= merged[0][0] <= merged[-1][1] <= LATEST_TIME:
        raise InputError(
            "has no good time between 1980 and 2100. Check its GTI table and time reference, "
            "or leave the run out."
        )
    return np.array(merged)


def _live_fraction(header: Header) -> float:
    if "DEADC" in header:
        fraction = float(header["DEADC"])
    elif "LIVETIME" in header and header.get("ONTIME"):
        fraction = float(header["LIVETIME"]) / float(header["ONTIME"])
    else:
        fraction = 1.0
    if not 0 < fraction <= 1.001:
        raise InputError(f"its live fraction is {fraction:g}. Set DEADC to LIVETIME / ONTIME.")
    return min(fraction, 1.0)


def _target(header: Header, pointing: sky.Position, config: Config) -> tuple[str, sky.Position]:
    stated = None
    if "RA_OBJ" in header and "DEC_OBJ" in header:
        stated = sky.Position(float(header["RA_OBJ"]), float(header["DEC_OBJ"]))
    name = str(header.get("OBJECT", config.columns.default_target or "")).strip()
    if not name:
        candidates = {name: sky.configured_position(name, config) for name in config.targets}
        for names, known in sky.KNOWN_SOURCES.items():
            candidates[names[0]] = candidates.get(names[0]) or known
        center, reach = (stated, ON_RADIUS) if stated else (pointing, FIELD_RADIUS)
        near = (n for n, at in candidates.items() if at and sky.polar(*at, *center)[0] < reach)
        name = next(near, UNKNOWN)
    position = sky.configured_position(name, config) or stated or sky.known_position(name)
    if position is None:
        raise InputError(
            f'does not say where its target is. Give `ra` and `dec` under [targets."{name}"].'
        )
    return name, position
