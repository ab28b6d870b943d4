"""Time scales to Unix seconds (UTC), with ERFA's built-in leap seconds: nothing is downloaded."""

from functools import cache

import numpy as np

from csea.arrays import Floats

DAY = 86400.0
UNIX_EPOCH_MJD = 40587.0
AHEAD_OF_TAI = {"tai": 0.0, "tt": 32.184}

TIME_FORMATS = {
    "unix": ("Unix seconds", 0.0, 1.0),
    "spreadsheet": ("a spreadsheet's day number", 25569.0, 1 / DAY),
    "mjd": ("MJD", UNIX_EPOCH_MJD, 1 / DAY),
    "jd": ("a Julian date", UNIX_EPOCH_MJD + 2400000.5, 1 / DAY),
    "unix_ms": ("milliseconds", 0.0, 1e3),
    "unix_us": ("microseconds", 0.0, 1e6),
    "unix_ns": ("nanoseconds", 0.0, 1e9),
}
"""Each way of counting time: in words, its count at the start of 1970, and its counts a second."""


def from_time_format(counts: Floats, time_format: str) -> Floats:
    """Seconds since 1970."""
    _, at_1970, per_second = TIME_FORMATS[time_format]
    return counts if time_format == "unix" else (counts - at_1970) / per_second


@cache
def _leap_seconds() -> tuple[Floats, Floats]:
    """The Unix times at which TAI - UTC changed, and its new values."""
    import erfa

    table = erfa.leap_seconds.get()
    months = ((table["year"] - 1970) * 12 + table["month"] - 1).astype("datetime64[M]")
    return months.astype("datetime64[s]").astype(float), table["tai_utc"]


def to_utc(reading: Floats, scale: str) -> Floats:
    """Unix time of a clock `reading`: seconds since that clock showed 1970, at 86,400 a day."""
    if scale == "utc":
        return reading
    starts, offsets = _leap_seconds()
    tai = reading - AHEAD_OF_TAI[scale]
    return tai - offsets[np.searchsorted((starts + offsets)[1:], tai, side="right")]


def elapsed_to_utc(elapsed: Floats, days: float, day_fraction: float, scale: str) -> Floats:
    """Unix time `elapsed` SI seconds after the MJD `days + day_fraction` of `scale`."""
    reference = (days - UNIX_EPOCH_MJD) * DAY + day_fraction * DAY
    if scale == "utc":  # elapsed time counts the leap seconds that Unix time leaves out
        starts, offsets = _leap_seconds()
        reference += offsets[np.searchsorted(starts[1:], reference, side="right")]
        scale = "tai"
    return to_utc(reference + elapsed, scale)
