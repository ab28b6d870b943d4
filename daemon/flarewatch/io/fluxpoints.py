"""Light curves and spectra as GADF flux points, which gammapy's `FluxPoints.read` opens."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from astropy.io.ascii import Ecsv
from astropy.table import Column, Table
from astropy.time import Time
from astropy.utils import iers
from msgspec.structs import astuple

from csea import grid
from csea.amplitude import CONFIDENCE
from csea.arrays import Floats
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import Run, Window
from flarewatch.io.files import replacing
from flarewatch.io.fits_table import write_fits
from flarewatch.io.observations import Episode, Observations, without_overlap
from flarewatch.io.stacks import Stack, by_week

MJD_IN_TT = {"TIMESYS": "tt", "MJDREFI": 0, "MJDREFF": 0.0, "TIMEUNIT": "d"}
"""gammapy takes the time scale in lower case only."""

_Cell = tuple[float | None, float | None, float | None, float | None, bool]
"""A flux, its error and limit, its significance, and whether it is extrapolated."""


def write_flux_points(targets: Sequence[Observations], folder: Path) -> list[Path]:
    """Write whatever was measured in physical units, and return the files."""
    return [
        path
        for target in targets
        for name, table in _tables(target)
        for path in write_table(table, target.stream, name, folder)
    ]


def write_table(table: Table, stream: StreamKey, name: str, folder: Path) -> list[Path]:
    """Once in each format."""
    table.meta |= stream_header(stream)
    text, binary = (folder / f"{file_stem(stream)}_{name}.{end}" for end in ("ecsv", "fits"))
    with replacing(text) as draft:
        draft.write_text("\n".join([*Ecsv().write(table), ""]))  # `table.write` first copies it
    with replacing(binary) as draft:
        write_fits(table, draft)
    return [text, binary]


def stream_header(stream: StreamKey) -> dict[str, str]:
    """FITS headers hold printable ASCII only."""
    telescope, target = (name.encode("unicode_escape").decode() for name in stream)
    return {"OBJECT": target, "TELESCOP": telescope, "CREATOR": "Flarewatch"}


def file_stem(stream: StreamKey) -> str:
    """Safe in any shell and file system. The hash keeps apart names that come out alike."""
    words = [re.sub(r"[^A-Za-z0-9+-]+", "_", name).strip("_+-")[:40] for name in reversed(stream)]
    digest = hashlib.sha256(ascii(tuple(stream)).encode()).hexdigest()[:6]
    return f"{words[0] or 'target'}_{words[1]}_{digest}"


def light_curve(records: Sequence[Window]) -> Table:
    """Fluxes above the configured energy; above 1 TeV where the records differ in that."""
    thresholds = {record.threshold_energy for record in records}
    threshold = thresholds.pop() if len(thresholds) == 1 else 1.0
    rows: list[list[_Cell]] = [
        [
            (
                r.integral_flux,
                r.integral_flux_error,
                r.integral_flux_upper_limit,
                r.significance,
                r.extrapolated,
            )
        ]
        if r.threshold_energy == threshold
        else [(r.flux, r.flux_error, r.flux_upper_limit, r.significance, (r.safe_energy or 0) > 1)]
        for r in records
    ]
    return _light_curve(records, [(threshold, float(10 ** grid.EDGES[-1]))], rows)


def band_light_curve(records: Sequence[Window]) -> Table:
    """In the bands of the records since they were last configured; NaN where one is not covered."""
    ranges: set[tuple[float, float]] = set()
    for band in (band for record in reversed(records) for band in record.bands):
        if all(band.e_max <= low or band.e_min >= high for low, high in ranges):
            ranges.add((band.e_min, band.e_max))
    edges = list(pairwise(sorted({edge for pair in ranges for edge in pair})))
    rows = []
    for record in records:
        cells: dict[tuple[float, float], _Cell] = {
            (b.e_min, b.e_max): (
                b.flux,
                b.flux_error,
                b.flux_upper_limit,
                b.significance,
                b.extrapolated,
            )
            for b in record.bands
        }
        rows.append([cells.get(pair, (None, None, None, None, False)) for pair in edges])
    return _light_curve(records, edges, rows)


def spectrum(record: Window) -> Table:
    """Its independent points."""
    e_min, e_ref, e_max, dnde, error, limit, significance = np.array(
        [astuple(point) for point in record.points], dtype=float
    ).T
    unit = "cm-2 s-1 TeV-1"
    columns = [
        Column(e_ref, "e_ref", unit="TeV"),
        Column(e_min, "e_min", unit="TeV"),
        Column(e_max, "e_max", unit="TeV"),
        Column(dnde, "dnde", unit=unit),
        *(Column(error, f"dnde_{name}", unit=unit) for name in ("err", "errn", "errp")),
        Column(limit, "dnde_ul", unit=unit),
        Column(np.isfinite(limit), "is_ul"),
        Column(significance, "sqrt_ts"),
    ]
    meta = {
        "SED_TYPE": "dnde",
        "UL_CONF": CONFIDENCE,
        "TIMESYS": "UTC",
        "DATE-BEG": record.start.removesuffix("Z"),
        "DATE-END": record.stop.removesuffix("Z"),
        "LIVETIME": record.livetime,
    }
    run = record.run if isinstance(record, Run) else None
    return Table(columns, meta=meta if run is None else meta | {"OBS_ID": run})


def mjd_tt(times: list[str]) -> Floats:
    """gammapy would add a UTC date to its reference as elapsed time, and miss the leap seconds."""
    with iers.conf.set_temp("auto_download", False), iers.conf.set_temp("auto_max_age", None):
        return np.asarray(Time(times, format="isot", scale="utc").tt.mjd)


def _light_curve(
    records: Sequence[Window], ranges: list[tuple[float, float]], rows: list[list[_Cell]]
) -> Table:
    """gammapy wants an energy axis in each cell, even of one bin."""
    flux, error, limit, significance, extrapolated = np.moveaxis(np.array(rows, dtype=float), -1, 0)
    e_min, e_max = (np.tile(edges, (len(records), 1)) for edges in np.transpose(ranges))
    starts, stops = [r.start for r in records], [r.stop for r in records]
    columns = [
        Column(mjd_tt(starts), "time_min", unit="d"),
        Column(mjd_tt(stops), "time_max", unit="d"),
        Column(np.sqrt(e_min * e_max), "e_ref", unit="TeV"),
        Column(e_min, "e_min", unit="TeV"),
        Column(e_max, "e_max", unit="TeV"),
        Column(flux, "flux", unit="cm-2 s-1"),
        Column(error, "flux_err", unit="cm-2 s-1"),
        Column(limit, "flux_ul", unit="cm-2 s-1"),
        Column(np.isfinite(limit), "is_ul"),
        Column(significance, "sqrt_ts"),
        Column(extrapolated > 0, "extrapolated"),
        Column([r.livetime for r in records], "livetime", unit="s"),
        Column(starts, "start_utc"),
        Column(stops, "stop_utc"),
    ]
    return Table(columns, meta={"SED_TYPE": "flux", "UL_CONF": CONFIDENCE, **MJD_IN_TT})


def _tables(target: Observations) -> Iterator[tuple[str, Table]]:
    weeks = [week for runs in by_week(target.runs) if (week := Stack.of(runs))]
    series: dict[str, Sequence[Window]] = {
        "windows": target.independent_windows,
        "runs": without_overlap(target.runs),
        "nights": target.night_records,
        "weeks": [week.record() for week in weeks],
    }
    everything = sum(weeks[1:], weeks[0]).record() if weeks else None
    series["stacked"] = [everything] if everything else []
    for name, records in series.items():
        if measured := [record for record in records if record.flux is not None]:
            yield f"lightcurve_{name}", light_curve(measured)
    for name in ("runs", "nights"):
        if banded := [record for record in series[name] if record.bands]:
            yield f"bands_{name}", band_light_curve(banded)
    for name, record in _spectra(target):
        if record.points and record.flux_upper_limit is None:
            yield f"spectrum_{name}", spectrum(record)
    if everything and everything.points:
        detected = everything.flux_upper_limit is None
        yield "spectrum_stacked" if detected else "stacked_limits", spectrum(everything)


def _spectra(target: Observations) -> Iterator[tuple[str, Window]]:
    """Of the runs that still have theirs, of their nights, and of each episode."""
    runs = [run for run in target.runs if run.points]
    for run in runs:
        yield time_label(run), run
    for night in target.night_records:
        if runs and night.stop >= runs[0].stop:
            yield f"night_{time_label(night)}", night
    for episode in target.flares:
        if stack := Stack.of(target.runs, episode.start, episode.stop):
            yield episode_label(episode), stack.record()


def time_label(record: Window) -> str:
    return re.sub("[^0-9T]", "", record.start[:19])


def episode_label(episode: Episode) -> str:
    return f"episode_{re.sub('[^0-9A-Za-z]', '', episode.id)}"
