"""Light curves and spectra as GADF flux points, which gammapy's `FluxPoints.read` opens."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from astropy.table import Column, Table
from astropy.time import Time
from astropy.utils import iers

from csea import grid
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import Run, Window
from flarewatch.io.files import replacing
from flarewatch.io.observations import Observations, without_overlap

FORMATS = {"ecsv": "ascii.ecsv", "fits": "fits"}


def write_flux_points(targets: Sequence[Observations], folder: Path) -> list[Path]:
    """Write whatever was measured in physical units, and return the files."""
    written = []
    for target in targets:
        for name, table in _tables(target):
            table.meta |= {
                "OBJECT": _header_text(target.stream.target),
                "TELESCOP": _header_text(target.stream.telescope),
                "CREATOR": "Flarewatch",
            }
            for suffix, table_format in FORMATS.items():
                written.append(folder / f"{file_stem(target.stream)}_{name}.{suffix}")
                with replacing(written[-1]) as draft:
                    table.write(draft, format=table_format, overwrite=True)
    return written


def file_stem(stream: StreamKey) -> str:
    """Safe in any shell and file system. The hash keeps apart names that come out alike."""
    words = [re.sub(r"[^A-Za-z0-9+-]+", "_", name).strip("_+-")[:40] for name in reversed(stream)]
    digest = hashlib.sha256(ascii(tuple(stream)).encode()).hexdigest()[:6]
    return f"{words[0] or 'target'}_{words[1]}_{digest}"


def light_curve(records: Sequence[Window]) -> Table:
    """Integral fluxes above the configured energy; above 1 TeV where the records differ in that.

    Times are MJD in TT, which gammapy takes in lower case only. It would add a UTC date to its
    reference as elapsed time, and so be off by the leap seconds.
    """
    thresholds = {record.threshold_energy for record in records}
    if len(thresholds) == 1:
        threshold = thresholds.pop()
        rows = [
            (r.integral_flux, r.integral_flux_error, r.integral_flux_upper_limit) for r in records
        ]
    else:
        threshold = 1.0
        rows = [(r.flux, r.flux_error, r.flux_upper_limit) for r in records]
    # gammapy wants an energy axis in each cell, even of one bin.
    flux, error, limit = np.array(rows, dtype=float).T[:, :, None]
    e_min, e_max = np.full_like(flux, threshold), np.full_like(flux, 10 ** grid.EDGES[-1])
    starts, stops = [r.start for r in records], [r.stop for r in records]
    columns = [
        Column(_mjd_tt(starts), "time_min", unit="d"),
        Column(_mjd_tt(stops), "time_max", unit="d"),
        Column(np.sqrt(e_min * e_max), "e_ref", unit="TeV"),
        Column(e_min, "e_min", unit="TeV"),
        Column(e_max, "e_max", unit="TeV"),
        Column(flux, "flux", unit="cm-2 s-1"),
        Column(error, "flux_err", unit="cm-2 s-1"),
        Column(limit, "flux_ul", unit="cm-2 s-1"),
        Column(np.isfinite(limit), "is_ul"),
        Column(np.array([[r.significance] for r in records], dtype=float), "sqrt_ts"),
        Column([r.livetime for r in records], "livetime", unit="s"),
        Column(starts, "start_utc"),
        Column(stops, "stop_utc"),
    ]
    times = {"TIMESYS": "tt", "MJDREFI": 0, "MJDREFF": 0.0, "TIMEUNIT": "d"}
    return Table(columns, meta={"SED_TYPE": "flux", "UL_CONF": 0.95, **times})


def spectrum(run: Run) -> Table:
    """The unfolded curve with its 68% band, wherever that is constrained."""
    rows = np.array([run.log10_energy, run.dnde, run.dnde_low, run.dnde_high], dtype=float)
    log10_energy, dnde, low, high = rows[:, np.isfinite(rows).all(axis=0)]
    unit = "cm-2 s-1 TeV-1"
    columns = [
        Column(10**log10_energy, "e_ref", unit="TeV"),
        Column(dnde, "dnde", unit=unit),
        Column((high - low) / 2, "dnde_err", unit=unit),
        Column(dnde - low, "dnde_errn", unit=unit),
        Column(high - dnde, "dnde_errp", unit=unit),
    ]
    meta = {
        "SED_TYPE": "dnde",
        "TIMESYS": "UTC",
        "DATE-BEG": run.start.removesuffix("Z"),
        "DATE-END": run.stop.removesuffix("Z"),
        "LIVETIME": run.livetime,
        "comments": ["Samples of one smooth curve: their errors are not independent."],
    }
    return Table(columns, meta=meta if run.run is None else meta | {"OBS_ID": run.run})


def _tables(target: Observations) -> Iterator[tuple[str, Table]]:
    series: dict[str, Sequence[Window]] = {
        "runs": without_overlap([run for run in target.runs if _has_flux(run)]),
        "windows": [window for window in target.independent_windows if _has_flux(window)],
    }
    for name, records in series.items():
        if records:
            yield f"lightcurve_{name}", light_curve(records)
    for run in target.runs:
        if sum(value is not None for value in run.dnde or ()) > 1:
            yield f"spectrum_{re.sub('[^0-9T]', '', run.start[:19])}", spectrum(run)


def _has_flux(record: Window) -> bool:
    return record.flux is not None or record.flux_upper_limit is not None


def _mjd_tt(times: list[str]) -> np.ndarray:
    with iers.conf.set_temp("auto_download", False), iers.conf.set_temp("auto_max_age", None):
        return Time(times, format="isot", scale="utc").tt.mjd


def _header_text(name: str) -> str:
    """FITS headers hold printable ASCII only."""
    return name.encode("unicode_escape").decode()
