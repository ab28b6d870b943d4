"""Time scales to Unix seconds (UTC), with ERFA's built-in leap seconds: nothing is downloaded."""

from functools import cache

import numpy as np

from csea.arrays import Floats

DAY = 86400.0
UNIX_EPOCH_MJD = 40587.0
AHEAD_OF_TAI = {"tai": 0.0, "tt": 32.184}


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
