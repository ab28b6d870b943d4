"""An event list's times as Unix seconds, and which of them are good."""

import numpy as np

from csea.arrays import Floats, Mask
from flarewatch.config.columns import Columns
from flarewatch.data.errors import InputError
from flarewatch.io.readers.dl3.hdus import Hdu, Header, conversion, number
from flarewatch.io.readers.sky import union
from flarewatch.io.readers.timescales import elapsed_to_utc

LEAST_RATE_IN_GOOD_TIMES = 0.05
"""Against the rate over all of a run's events. With less, the two tables disagree on the time."""


def unix(elapsed: Floats, header: Header, columns: Columns) -> Floats:
    if "MJDREFI" not in header and "MJDREF" not in header:
        raise InputError("has no time reference. Add MJDREFI and MJDREFF to the EVENTS header.")
    scale = str(header.get("TIMESYS", columns.time_scale)).strip().lower()
    if scale not in ("utc", "tai", "tt"):
        raise InputError(
            "its time reference has no TIMESYS of UTC, TAI or TT. "
            "Correct the EVENTS header, or where it has none, set `time_scale` under [columns]."
        )
    if "MJDREFI" in header:
        days, fraction = float(header["MJDREFI"]), number(header, "MJDREFF")
    else:
        days, fraction = divmod(float(header["MJDREF"]), 1)
    unit = header.get("TIMEUNIT", "s")
    seconds = (elapsed + float(header.get("TIMEZERO", 0))) * conversion(unit.lower(), "s")
    return elapsed_to_utc(seconds, days, fraction, scale)


def good_times(gti: Hdu | None, header: Header, columns: Columns) -> Floats:
    """Rows of start and stop, in order and without overlap."""
    if gti is None:
        elapsed = np.array([[number(header, "TSTART"), number(header, "TSTOP")]])
    else:
        elapsed = np.column_stack([gti.column("START"), gti.column("STOP")])
        header = header | gti.header
    return union(unix(elapsed, header, columns))


def within(intervals: Floats, time: Floats) -> Mask:
    return np.searchsorted(intervals.ravel(), time, side="right") % 2 == 1


def common(first: Floats, second: Floats) -> Floats:
    """The intervals that lie in both."""
    edges = np.union1d(first, second)
    shared = within(first, edges) & within(second, edges)
    return edges[np.diff(shared, prepend=False)].reshape(-1, 2)


def between(gaps: list[tuple[float, float]]) -> Floats:
    """The intervals that these gaps leave."""
    return np.concatenate([[-np.inf], np.ravel(gaps), [np.inf]]).reshape(-1, 2)


def misses_the_events(good: Floats, time: Floats) -> bool:
    first, last = (
        np.percentile(time[np.isfinite(time)], [1, 99]) if np.isfinite(time).any() else (0, 0)
    )
    expected = len(time) * min(1, np.diff(good).sum() / max(last - first, 1))
    return bool(np.count_nonzero(within(good, time)) < LEAST_RATE_IN_GOOD_TIMES * expected)


def live_fraction(header: Header) -> float:
    if "DEADC" in header:
        fraction = float(header["DEADC"])
    elif "LIVETIME" in header and header.get("ONTIME"):
        fraction = float(header["LIVETIME"]) / float(header["ONTIME"])
    else:
        fraction = 1.0
    if fraction < 0 or fraction > 1.001:
        raise InputError(f"its live fraction is {fraction:g}. Set DEADC to LIVETIME / ONTIME.")
    return min(fraction, 1.0) if fraction > 0 else 0.0
