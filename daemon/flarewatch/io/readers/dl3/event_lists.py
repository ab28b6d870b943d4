"""A file's event lists, each with the tables that belong to it."""

from collections import defaultdict
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.io import fits

from csea.arrays import Floats
from flarewatch.config import Config
from flarewatch.data.field import FieldResponse
from flarewatch.io.readers.dl3 import times
from flarewatch.io.readers.dl3.hdus import TIME_KEYS, Hdu, Header, copy_table, kind_of, open_fits
from flarewatch.io.readers.dl3.index import EVENT_KEYS, Locations, RunFiles
from flarewatch.io.readers.dl3.response import field_response
from flarewatch.io.readers.paths import FileError, naming
from flarewatch.io.readers.sky import Tracking, tracking

RESPONSES = ("aeff", "edisp", "psf", "rad_max", "bkg", "al_cuts")
TABLE_KEYS = ("EXTVER", "HDUCLAS3", "LO_THRES", "HI_THRES", "RAD_MAX", "AL_CUT", *TIME_KEYS)

Tables = dict[str | None, list[Hdu]]
"""A file's tables by their kind."""


class EventList(NamedTuple):
    """One EVENTS table, in Unix seconds, TeV and degrees.

    Attributes:
        tracking: From a POINTING table that follows the run.
        has_alpha_cut: Whether the response says that it is of a source-dependent analysis.
    """

    header: Header
    time: Floats
    ra: Floats
    dec: Floats
    energy: Floats
    good: Floats
    response: FieldResponse
    tracking: Tracking | None
    has_alpha_cut: bool


def event_lists(files: RunFiles, config: Config) -> list[EventList]:
    """Lists that share their response tables share one `response` object."""
    own = _tables_in(files.path)
    responses: dict[Hashable, FieldResponse] = {}
    lists = []
    with naming(files.path, ValueError, TypeError):
        for n, events in enumerate(own["events"]):
            tables = _tables_of(n, own, files)
            header, columns = files.header | events.header, config.columns
            has_alpha_cut = "al_cuts" in tables or "AL_CUT" in tables["aeff"].header
            chosen = tuple((kind, tables[kind]) for kind in RESPONSES if kind in tables)
            if chosen not in responses:
                # A cut in alpha has no radius, and its events are counted without one.
                cut = 1.0 if has_alpha_cut else header.get("RAD_MAX", config.selection.on_radius)
                shared = not any(table is tables["aeff"] for table in own["aeff"])
                responses[chosen] = (_shared_response if shared else _response)(chosen, cut)
            lists.append(
                EventList(
                    header,
                    times.unix(events.column("TIME"), header, columns),
                    events.column("RA", "deg"),
                    events.column("DEC", "deg"),
                    events.column("ENERGY", "TeV", header.get("EUNIT", columns.energy_unit)),
                    times.good_times(tables.get("gti"), header, columns),
                    responses[chosen],
                    _tracking(tables.get("pointing"), header, config),
                    has_alpha_cut,
                )
            )
    return lists


def _tables_of(n: int, own: Tables, files: RunFiles) -> dict[str, Hdu]:
    """Those of a file's `n`th event list. The index has the last word."""
    events = own["events"][n]
    tables = {
        kind: _paired(own[kind], n, len(own["events"]), events)
        for kind in ("gti", "pointing", *RESPONSES)
        if own[kind]
    }
    indexed: Locations = files.indexed[min(n, len(files.indexed) - 1)] if files.indexed else {}
    for kind, (path, extension) in indexed.items():
        if kind == "bkg" and not path.exists():  # Some releases hand them out apart.
            continue
        if kind in ("gti", *RESPONSES):
            there = own if path.resolve() == files.path.resolve() else _shared_tables(path)
            # A table's own word goes first: some indexes give EVENTS as the name of the GTI.
            named = [t for t in there[kind] + there[None] if t.name == extension.upper()]
            if candidates := named or there[kind]:
                tables[kind] = _paired(candidates, n, len(own["events"]), events)
    if files.response_file and tables.keys().isdisjoint(RESPONSES):
        there = _shared_tables(files.response_file)
        for kind in filter(there.get, RESPONSES):
            tables[kind] = _paired(there[kind], n, len(own["events"]), events)
    for kind in ("aeff", "edisp"):
        if kind not in tables:
            raise FileError(
                f"{files.path}: has no {kind.upper()} table, and no HDU index nearby names one. "
                "Copy the file again if it is cut short, or give its index or response file too."
            )
    return tables


def _paired(tables: list[Hdu], n: int, n_lists: int, events: Hdu) -> Hdu:
    """The table with the list's own EXTVER, else the one at its place, else the first."""
    same = [t for t in tables if t.header.get("EXTVER", 1) == events.header.get("EXTVER", 1)]
    if len(same) == 1:
        return same[0]
    return tables[n if len(tables) == n_lists else 0]


def _tables_in(path: Path) -> Tables:
    found: Tables = defaultdict(list)
    with open_fits(path) as hdus:
        for hdu in hdus:
            if isinstance(hdu, fits.BinTableHDU):
                kind = kind_of(hdu)
                found[kind].append(copy_table(hdu, EVENT_KEYS if kind == "events" else TABLE_KEYS))
    return found


def _shared_tables(path: Path) -> Tables:
    """Of a file that many runs may name. It is read again only if it has changed."""
    with naming(path):
        status = path.stat()
    return _cached_tables(path.resolve(), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=4)
def _cached_tables(path: Path, modified: int, size: int) -> Tables:
    return _tables_in(path)


def _response(tables: tuple[tuple[str, Hdu], ...], rad_max: float | None) -> FieldResponse:
    return field_response(dict(tables), rad_max)


_shared_response = lru_cache(maxsize=4)(_response)


def _tracking(table: Hdu | None, header: Header, config: Config) -> Tracking | None:
    if table is None or not {"TIME", "RA_PNT", "DEC_PNT"} <= table.columns.keys():
        return None
    time = times.unix(table.column("TIME").ravel(), header | table.header, config.columns)
    order = np.argsort(time)
    if len(order) < 2:
        return None
    # Each reading stands for the time nearest to it.
    edges = np.concatenate(
        [time[order[:1]], (time[order[1:]] + time[order[:-1]]) / 2, time[order[-1:]]]
    )
    ra, dec = (table.column(name, "deg").ravel()[order] for name in ("RA_PNT", "DEC_PNT"))
    return tracking(edges[:-1], edges[1:], ra, dec)
