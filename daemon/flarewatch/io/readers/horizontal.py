"""Between a site's horizontal coordinates and ICRS, for millions of events. Angles are in degrees.

Refraction and UT1 - UTC are left out. The pipelines leave out the first too, and the second costs
under 0.004 deg.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import erfa
import numpy as np

from csea.arrays import Floats, Mask
from flarewatch.io.readers.timescales import DAY, UNIX_EPOCH_MJD

UNIX_EPOCH_JD = UNIX_EPOCH_MJD + 2400000.5


class Site(NamedTuple):
    longitude: float
    latitude: float


@np.errstate(invalid="ignore")
def to_icrs(azimuth: Floats, altitude: Floats, time: Floats, site: Site) -> tuple[Floats, Floats]:
    """Right ascension and declination at Unix `time`; NaN where anything is missing."""
    hour_angle, dec = erfa.ufunc.ae2hd(*np.radians([azimuth, altitude]), np.radians(site.latitude))
    ra = _meridian(time, site) - hour_angle
    for rows, astrometry in _by_day(np.where(np.isfinite(ra), time, np.nan)):
        ra[rows], dec[rows] = erfa.aticq(ra[rows], dec[rows], astrometry)
    return np.degrees(ra), np.where(np.isfinite(ra), np.degrees(dec), np.nan)


@np.errstate(invalid="ignore")
def zenith_angle(ra: Floats, dec: Floats, time: Floats, site: Site) -> Floats:
    """Of an ICRS direction at Unix `time`."""
    ra, dec = np.radians(ra), np.radians(dec)
    for rows, astrometry in _by_day(np.where(np.isfinite(ra + dec), time, np.nan)):
        ra[rows], dec[rows] = erfa.atciqz(ra[rows], dec[rows], astrometry)
    altitude = erfa.ufunc.hd2ae(_meridian(time, site) - ra, dec, np.radians(site.latitude))[1]
    return 90 - np.degrees(altitude)


def _meridian(time: Floats, site: Site) -> Floats:
    """The right ascension of date that is overhead, in radians."""
    return erfa.ufunc.era00(UNIX_EPOCH_JD, time / DAY) + np.radians(site.longitude)


def _by_day(time: Floats) -> Iterator[tuple[Mask, Any]]:
    """Precession and aberration change by under an arcsecond a day."""
    days = np.round(time / DAY)
    for day in np.unique(days[np.isfinite(days)]):
        yield days == day, erfa.apci13(UNIX_EPOCH_JD, day)[0]
