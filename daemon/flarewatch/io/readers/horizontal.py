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

TURNS_A_DAY = 1.00273781191135448
"""Of the Earth against the stars (IERS Conventions 2010, equation 5.14)."""


class Site(NamedTuple):
    longitude: float
    latitude: float


@np.errstate(invalid="ignore")
def to_icrs(azimuth: Floats, altitude: Floats, time: Floats, site: Site) -> tuple[Floats, Floats]:
    """Right ascension and declination at Unix `time`; NaN where anything is missing.

    It works on unit vectors, which is several times faster than ERFA's routines for each event.
    """
    azimuth, altitude = np.radians([azimuth, altitude])
    level, up = np.cos(altitude), np.sin(altitude)
    north, east = level * np.cos(azimuth), level * np.sin(azimuth)
    overhead, pole = _turned(up, north, np.radians(site.latitude))
    vectors = np.array([*_turned(overhead, east, _meridian(time, site)), pole])
    for rows, astrometry in _by_day(time):
        # The Earth's velocity, in units of c, is the aberration to within 2 milliarcseconds.
        apparent = np.einsum("ji,jn->in", astrometry["bpn"], vectors)
        np.copyto(vectors, apparent - astrometry["v"][:, None], where=rows)
    x, y, z = vectors
    return np.degrees(np.arctan2(-y, -x)) + 180, np.degrees(np.arctan2(z, np.sqrt(x * x + y * y)))


@np.errstate(invalid="ignore")
def zenith_angle(ra: Floats, dec: Floats, time: Floats, site: Site) -> Floats:
    """Of an ICRS direction at Unix `time`."""
    ra, dec = np.radians(ra), np.radians(dec)
    for rows, astrometry in _by_day(np.where(np.isfinite(ra + dec), time, np.nan)):
        ra[rows], dec[rows] = erfa.atciqz(ra[rows], dec[rows], astrometry)
    altitude = erfa.ufunc.hd2ae(_meridian(time, site) - ra, dec, np.radians(site.latitude))[1]
    return 90 - np.degrees(altitude)


def _turned(x: Floats, y: Floats, angle: Floats) -> tuple[Floats, Floats]:
    cos, sin = np.cos(angle), np.sin(angle)
    return x * cos - y * sin, x * sin + y * cos


def _meridian(time: Floats, site: Site) -> Floats:
    """The right ascension of date that is overhead, in radians. It is linear in the time."""
    at_epoch = erfa.era00(UNIX_EPOCH_JD, 0.0) + np.radians(site.longitude)
    turns = TURNS_A_DAY / DAY * time
    return np.asarray(at_epoch + 2 * np.pi * (turns - np.floor(turns)))


def _by_day(time: Floats) -> Iterator[tuple[Mask, Any]]:
    """Precession and aberration change by under an arcsecond a day."""
    days = np.round(time / DAY)
    for day in np.unique(days[np.isfinite(days)]):
        yield days == day, erfa.apci13(UNIX_EPOCH_JD, day)[0]
