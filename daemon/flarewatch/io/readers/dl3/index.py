"""The event lists among some files, and where an HDU index says that their other tables are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from flarewatch.data.errors import InputError
from flarewatch.io.readers.dl3.hdus import (
    TIME_KEYS,
    Header,
    copy_header,
    copy_table,
    kind_of,
    open_fits,
)
from flarewatch.io.readers.paths import Skip, skipping

EVENT_KEYS = (
    *("OBS_ID", "TELESCOP", "INSTRUME", "TELLIST", "OBS_MODE", "EXTVER"),
    *("OBJECT", "RA_OBJ", "DEC_OBJ", "RA_PNT", "DEC_PNT", "ALT_PNT", "GEOLON", "GEOLAT"),
    *("TSTART", "TSTOP", "DEADC", "LIVETIME", "ONTIME", "EUNIT", "RAD_MAX"),
    *TIME_KEYS,
)

Locations = dict[str, tuple[Path, str]]
"""For each kind of table, its file and extension name."""


class RunFiles(NamedTuple):
    """Where a run's events and its other tables are.

    Attributes:
        header: Of the file's first event list.
        indexed: One entry for each of the file's event lists that an index names.
        response_file: The only one that was given, for a run that has no other.
    """

    path: Path
    header: Header
    indexed: list[Locations]
    response_file: Path | None


def find_runs(paths: Sequence[Path], skip: Skip | None = None) -> Iterator[RunFiles]:
    """Event files are runs, and an index given without any of its event files stands for them all.

    Other FITS files are passed over, except for a lone response file.
    """
    read_index = cache(_read_index)
    headers: dict[Path, Header] = {}
    indexes, responses = [], set()
    for path in paths:
        with skipping(skip):
            kind, header = _identify(path)
            if kind == "events":
                headers[path] = header
            elif kind == "index" and read_index(path):
                indexes.append(path)
            elif kind == "aeff":
                responses.add(path.resolve())
    response_file = responses.pop() if len(responses) == 1 else None
    given = {path.resolve() for path in headers}
    for index in indexes:
        if given.isdisjoint(listed := read_index(index)):
            for path in listed:
                with skipping(skip):
                    headers[path] = _identify(path)[1]

    nearby = cache(lambda folder: sorted(folder.glob("hdu-index*.fits*")))
    for path, header in headers.items():
        folders = (*path.absolute().parents[:4], *path.resolve().parents[:4])
        around = (index for folder in folders for index in nearby(folder))
        entries = (read_index(index).get(path.resolve()) for index in (*indexes, *around))
        with skipping(skip):
            yield RunFiles(path, header, next(filter(None, entries), []), response_file)


def _identify(path: Path) -> tuple[str | None, Header]:
    with open_fits(path, whole=False) as hdus:
        for hdu in hdus:
            if (kind := kind_of(hdu)) in ("events", "index"):
                return kind, copy_header(hdu, EVENT_KEYS)
        if len(hdus) == 1:
            raise InputError("holds no table. It may be cut short; copy it again.")
        return ("aeff" if "aeff" in map(kind_of, hdus) else None), {}


def _read_index(path: Path) -> dict[Path, list[Locations]]:
    """The tables of each event list, by its file."""
    with open_fits(path) as hdus:
        table = copy_table(hdus[1], ("BASE_DIR",))
        names = ("OBS_ID", "HDU_TYPE", "FILE_DIR", "FILE_NAME", "HDU_NAME")
        if missing := [name for name in names if name not in table.columns]:
            raise InputError(f"this HDU index lacks the columns {missing}. Write it again.")
    runs: dict[str, dict[str, list[tuple[Path, str]]]] = defaultdict(lambda: defaultdict(list))
    for row in zip(*(table.columns[name].astype(str) for name in names), strict=True):
        run, kind, folder, file, extension = (cell.strip() for cell in row)
        location = path.parent / table.header.get("BASE_DIR", "") / folder / file
        if not location.exists() and (path.parent / file).exists():
            location = path.parent / file  # the files were moved without a new index
        runs[run][kind.lower()].append((location, extension))
    by_file = defaultdict(list)
    for run in runs.values():
        lists = run.get("events", [])
        for n, (file, _) in enumerate(lists):
            # With several event lists, a kind that is listed as often has one for each.
            locations = {kind: at[n if len(at) == len(lists) else 0] for kind, at in run.items()}
            by_file[file.resolve()].append(locations)
    return dict(by_file)
