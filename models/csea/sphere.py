"""Between the sky and a flat map around a centre, in degrees.

The projection is azimuthal equidistant: x runs east and y north, and distances from the centre are
exact. Other distances are right to 0.1% within 4 degrees of it.
"""

import numpy as np

from csea.arrays import Floats


def project(
    ra: Floats | float, dec: Floats | float, center_ra: float, center_dec: float
) -> tuple[Floats, Floats]:
    turn, dec, center_dec = np.radians(ra - center_ra), np.radians(dec), np.radians(center_dec)
    up, out = np.sin(dec), np.cos(dec)
    east, ahead = out * np.sin(turn), out * np.cos(turn)
    north = up * np.cos(center_dec) - ahead * np.sin(center_dec)
    along = up * np.sin(center_dec) + ahead * np.cos(center_dec)
    across = np.hypot(east, north) + 1e-300
    scale = np.degrees(np.arctan2(across, along)) / across
    return east * scale, north * scale


def unproject(
    x: Floats | float, y: Floats | float, center_ra: float, center_dec: float
) -> tuple[Floats, Floats]:
    """The ra, from 0 to 360, and the dec."""
    distance, center_dec = np.radians(np.hypot(x, y)), np.radians(center_dec)
    scale = np.radians(np.sinc(distance / np.pi))
    east, north, along = x * scale, y * scale, np.cos(distance)
    up = along * np.sin(center_dec) + north * np.cos(center_dec)
    ahead = along * np.cos(center_dec) - north * np.sin(center_dec)
    ra = (center_ra + np.degrees(np.arctan2(east, ahead))) % 360
    return ra, np.degrees(np.arctan2(up, np.hypot(east, ahead)))
