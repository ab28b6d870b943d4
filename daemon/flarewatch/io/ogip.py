"""Counts and responses as OGIP files, which gammapy's `SpectrumDatasetOnOff.read` opens.

The keywords follow the memos OGIP/92-007 (spectra) and CAL/GEN/92-002 (responses).
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from csea import grid
from csea.arrays import Floats, Mask
from csea.response import CELL_EDGES
from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import Run, iso_time
from flarewatch.io.files import replacing
from flarewatch.io.fluxpoints import MJD_IN_TT, file_stem, mjd_tt, stream_header
from flarewatch.io.stacks import Stack

CHANNELS = np.arange(len(CELL_EDGES) - 1)
BAD_CHANNEL = 1


def write_ogip(runs: Iterable[Run], folder: Path, name: str = "stacked") -> Path:
    """Stack one stream's runs, and return the file that gammapy is to read."""
    if (stack := Stack.of(runs)) is None:
        raise InputError("none of these runs has counts with an effective area to export.")
    return write_stack(stack, folder, name)


def write_stack(stack: Stack, folder: Path, name: str) -> Path:
    """Write the ON spectrum, and beside it the OFF spectrum, the area and the migration."""
    dataset, stream = stack.dataset, StreamKey(stack.latest.telescope, stack.latest.target)
    stem = f"{file_stem(stream)}_{name}"
    files = {kind: f"{stem}_{kind}.fits" for kind in ("bkg", "arf", "rmf", "pha")}
    response = dataset.sample().response
    header = stream_header(stream) | {"INSTRUME": "NONE", "FILTER": "NONE", "HDUCLASS": "OGIP"}
    spectrum = header | {"EXPOSURE": dataset.livetime, "OBS_ID": stem}
    linked = {"BACKFILE": files["bkg"], "ANCRFILE": files["arf"], "RESPFILE": files["rmf"]}

    on, background = dataset.counts
    mean_alpha = dataset.background / dataset.n_off if dataset.n_off else stack.latest.alpha
    alpha = np.divide(background, stack.n_off, np.full(len(on), mean_alpha), where=background > 0)
    bounds = _bounds(header)
    contents = {
        "bkg": [_spectrum(stack.n_off, 1 / alpha, response.usable, "BKG", spectrum), bounds],
        "arf": [_area(response.acceptance / dataset.livetime, header)],
        "rmf": [_migration(response.matrix, header), bounds],
        "pha": [
            _spectrum(on, np.ones_like(alpha), response.usable, "TOTAL", spectrum | linked),
            bounds,
            _good_times(stack.intervals),
        ],
    }
    for kind, tables in contents.items():
        with replacing(folder / files[kind]) as draft:
            fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(draft, overwrite=True)
    return folder / files["pha"]


def _spectrum(
    counts: Floats, scale: Floats, usable: Mask, kind: str, header: dict[str, Any]
) -> fits.BinTableHDU:
    columns = [
        fits.Column("CHANNEL", "I", array=CHANNELS),
        fits.Column("COUNTS", "K", array=np.round(counts)),
        fits.Column("QUALITY", "I", array=np.where(usable, 0, BAD_CHANNEL)),
        fits.Column("BACKSCAL", "D", array=scale),
    ]
    keywords = {"HDUCLAS1": "SPECTRUM", "HDUCLAS2": kind, "HDUCLAS3": "COUNT", "HDUVERS": "1.2.1"}
    keywords |= dict.fromkeys(("BACKFILE", "CORRFILE", "ANCRFILE", "RESPFILE"), "NONE")
    constants = {"POISSERR": True, "AREASCAL": 1.0, "CORRSCAL": 1.0, "GROUPING": 0, "SYS_ERR": 0}
    return _table("SPECTRUM", columns, keywords | constants | _channels(1) | header)


def _bounds(header: dict[str, Any]) -> fits.BinTableHDU:
    columns = [
        fits.Column("CHANNEL", "I", array=CHANNELS),
        *_energies("E_MIN", "E_MAX", CELL_EDGES),
    ]
    keywords = {"HDUCLAS1": "RESPONSE", "HDUCLAS2": "EBOUNDS", "HDUVERS": "1.2.0"}
    return _table("EBOUNDS", columns, keywords | _channels(1) | header)


def _area(area: Floats, header: dict[str, Any]) -> fits.BinTableHDU:
    columns = [
        *_energies("ENERG_LO", "ENERG_HI", grid.EDGES),
        fits.Column("SPECRESP", "D", "cm2", array=area),
    ]
    keywords = {"HDUCLAS1": "RESPONSE", "HDUCLAS2": "SPECRESP", "HDUVERS": "1.1.0"}
    return _table("SPECRESP", columns, keywords | header)


def _migration(matrix: Floats, header: dict[str, Any]) -> fits.BinTableHDU:
    """Each true energy has one group, of all channels."""
    detected, bins = matrix.sum(axis=0), len(grid.CENTERS)
    columns = [
        *_energies("ENERG_LO", "ENERG_HI", grid.EDGES),
        fits.Column("N_GRP", "I", array=np.ones(bins)),
        fits.Column("F_CHAN", "PI()", array=[np.array([0])] * bins),
        fits.Column("N_CHAN", "PI()", array=[np.array([len(CHANNELS)])] * bins),
        fits.Column(
            "MATRIX", f"{len(CHANNELS)}E", array=(matrix / np.where(detected, detected, 1)).T
        ),
    ]
    keywords = {"HDUCLAS1": "RESPONSE", "HDUCLAS2": "RSP_MATRIX", "HDUVERS": "1.3.0"}
    return _table("MATRIX", columns, keywords | _channels(4) | header)


def _good_times(intervals: list[tuple[float, float]]) -> fits.BinTableHDU:
    days = mjd_tt([iso_time(time) for pair in sorted(intervals) for time in pair])
    starts, stops = (days.reshape(-1, 2).T - int(days[0])) * 86400
    columns = [
        fits.Column("START", "D", "s", array=starts),
        fits.Column("STOP", "D", "s", array=stops),
    ]
    return _table("GTI", columns, MJD_IN_TT | {"MJDREFI": int(days[0]), "TIMEUNIT": "s"})


def _channels(column: int) -> dict[str, Any]:
    """The keywords of a table that counts channels, from 0, in this column."""
    return {"CHANTYPE": "PI", "DETCHANS": len(CHANNELS), f"TLMIN{column}": 0}


def _energies(low: str, high: str, log10_edges: Floats) -> list[fits.Column]:
    edges = 10**log10_edges
    return [
        fits.Column(low, "D", "TeV", array=edges[:-1]),
        fits.Column(high, "D", "TeV", array=edges[1:]),
    ]


def _table(name: str, columns: list[fits.Column], header: dict[str, Any]) -> fits.BinTableHDU:
    table = fits.BinTableHDU.from_columns(columns, name=name)
    table.header.update(header)
    return table
