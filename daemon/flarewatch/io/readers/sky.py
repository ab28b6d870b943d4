"""Where targets are, and the ON and OFF regions around them. Angles are in degrees."""

import math
from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Mask
from flarewatch.config.analysis import Analysis
from flarewatch.data.names import plain_name

SOURCE_CLEARANCE = 0.3
"""From the target to the rim of any OFF region; beyond it, a few percent of the signal remain."""


class Position(NamedTuple):
    ra: float
    dec: float


KNOWN_SOURCES = {
    ("Crab", "Crab Nebula"): Position(83.6331, 22.0145),
    ("Mrk 421", "Mkn 421", "Markarian 421"): Position(166.1138, 38.2088),
    ("Mrk 501", "Mkn 501", "Markarian 501"): Position(253.4676, 39.7602),
    ("PKS 2155-304",): Position(329.7169, -30.2256),
    ("1ES 1959+650",): Position(299.9994, 65.1485),
    ("1ES 2344+514",): Position(356.7702, 51.7050),
    ("1ES 1218+304",): Position(185.3414, 30.1770),
    ("H 1426+428",): Position(217.1358, 42.6725),
    ("PG 1553+113",): Position(238.9294, 11.1901),
    ("BL Lac", "BL Lacertae"): Position(330.6804, 42.2778),
    ("M 87",): Position(187.7059, 12.3911),
    ("NGC 1275",): Position(49.9507, 41.5117),
    ("IC 310",): Position(49.1791, 41.3248),
    ("3C 279",): Position(194.0465, -5.7893),
    ("PKS 1510-089",): Position(228.2106, -9.1000),
}
"""J2000 positions of sources that Cherenkov telescopes monitor."""


def configured_position(target: str, analysis: Analysis) -> Position | None:
    entry = analysis.target(target)
    return None if entry.ra is None or entry.dec is None else Position(entry.ra, entry.dec)


def known_position(target: str) -> Position | None:
    for names, position in KNOWN_SOURCES.items():
        if plain_name(target) in map(plain_name, names):
            return position
    return None


def target_position(target: str, analysis: Analysis) -> Position | None:
    return configured_position(target, analysis) or known_position(target)


def no_off_region(offset: float) -> str:
    return f"the target is {offset:.2f} deg from the pointing, so no reflected OFF region exists"


def polar(
    lon: Floats | float, lat: Floats | float, center_lon: Floats | float, center_lat: Floats | float
) -> tuple[Floats, Floats]:
    """Distance from a centre on the sphere, and position angle around it."""
    east = np.radians(np.subtract(lon, center_lon))
    lat, center_lat = np.radians(lat), np.radians(center_lat)
    x = np.cos(center_lat) * np.sin(lat) - np.sin(center_lat) * np.cos(lat) * np.cos(east)
    y = np.cos(lat) * np.sin(east)
    z = np.sin(center_lat) * np.sin(lat) + np.cos(center_lat) * np.cos(lat) * np.cos(east)
    return np.degrees(np.arctan2(np.hypot(x, y), z)), np.degrees(np.arctan2(y, x))


def off_angles(offset: float, radius: float) -> Floats:
    """Turns about the pointing that carry the ON circle onto OFF circles of equal acceptance.

    As many as fit without overlap and keep clear of the source (Berge et al. 2007, reflected
    regions). Where only the opposite one fits, it may be closer; where the ON circle covers the
    pointing, there is none.
    """
    if offset < radius:
        return np.empty(0)

    def turn(distance: float) -> float:
        return 2 * math.degrees(math.asin(min(1, distance / (2 * offset))))

    first = turn(radius + max(radius, SOURCE_CLEARANCE))
    count = 1 + int((360 - 2 * first) / turn(2 * radius))
    return np.linspace(first, 360 - first, count) if count > 1 else np.array([180.0])


def in_regions(
    distance: Floats, angle: Floats, offset: Floats | float, turns: Floats, radius: Floats | float
) -> tuple[Mask, Mask]:
    """Which events lie in the ON circle, and which in an OFF circle.

    `distance` and `angle` are `polar` coordinates about the pointing, in which the target lies at
    (`offset`, 0).
    """

    def within(turn: Floats | float) -> Mask:
        return polar(angle, 90 - distance, turn, 90 - offset)[0] < radius

    nearest = turns[np.searchsorted((turns[1:] + turns[:-1]) / 2, angle % 360)]
    return within(0.0), within(nearest)
