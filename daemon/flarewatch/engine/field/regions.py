"""A source's ON circle, and the OFF regions that measure its background (Berge et al. 2007).

Places are complex numbers: degrees east + i north of the pointing.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from csea.arrays import Floats, Mask

Places = NDArray[np.complex128]

ON, OFF, OUTSIDE, UNSAFE = range(4)
"""What an event is to a source. The last lies in a region, but at an untrusted energy."""

MOST_REFLECTED = 20
"""More add little precision, and lie farther along any gradient across the field."""

RING_WIDTH = 0.25  # deg
LEAST_CLEAR_RING = 0.25
"""The part of a ring that must lie outside other sources."""

_TURNS = np.exp(2j * np.pi * (np.arange(120) + 0.5) / 120)
_SHARES = (np.arange(12)[:, None] + 0.5) / 12


@dataclass(frozen=True, eq=False)
class Circles:
    """Parts of the field that are left out. One with a radius of 0 does not count."""

    centers: Places
    radii: Floats

    def without(self, number: int) -> Circles:
        return Circles(self.centers, self.radii * (np.arange(len(self.radii)) != number))

    def outside(self, places: Places, margin: float = 0.0) -> Mask:
        reach = np.where(self.radii > 0, self.radii + margin, 0)
        return np.asarray((abs(places[..., None] - self.centers) >= reach).all(axis=-1))


@dataclass(frozen=True, eq=False)
class ReflectedRegions:
    """Copies of the ON circle, turned about the pointing. They share its acceptance."""

    centers: Places
    alpha: float

    @classmethod
    def around(
        cls, place: complex, radius: float, clearance: float, excluded: Circles
    ) -> ReflectedRegions | None:
        """As many as fit without overlap, `clearance` from the source and outside `excluded`."""
        offset, least_distance = abs(place), radius + max(radius, clearance)
        if 2 * offset < least_distance:
            return None

        def turn(distance: float) -> float:
            return 2 * math.asin(distance / (2 * offset))

        first = turn(least_distance)
        count = 1 + int((2 * math.pi - 2 * first) / turn(2 * radius))
        turns = np.linspace(first, 2 * math.pi - first, count) if count > 1 else np.array([math.pi])
        centers = place * np.exp(1j * turns)
        centers = centers[excluded.outside(centers, radius)]
        nearest = np.argsort(abs(centers - place).round(9), kind="stable")[:MOST_REFLECTED]
        return cls(centers[nearest], 1 / len(nearest)) if len(centers) else None


@dataclass(frozen=True, eq=False)
class RingRegion:
    """A ring about the source, less the sources that it crosses.

    Attributes:
        area_ratio: The whole ring's area in ON circles. Where the ON radius depends on the
            energy, the ring's width follows it, so that alpha does not.
    """

    inner: float
    area_ratio: float
    excluded: Circles
    alpha: float

    @classmethod
    def around(
        cls, place: complex, radius: float, clearance: float, excluded: Circles, slope: float
    ) -> RingRegion:
        """`slope` is that of ln(acceptance) against the squared offset.

        Where other sources leave too little of the ring, the widest of them count as background:
        they are the faintest for their area, and they lie under the ON circle too.
        """
        inner = max(radius, clearance)
        ring = even_points(place, inner, inner + RING_WIDTH)
        while (clear := excluded.outside(ring)).mean() < LEAST_CLEAR_RING:
            crossing = abs(excluded.centers - place) < excluded.radii + inner + RING_WIDTH
            excluded = excluded.without(int(np.argmax(excluded.radii * crossing)))
        area_ratio = ((inner + RING_WIDTH) ** 2 - inner**2) / radius**2
        on = np.exp(slope * abs(even_points(place, 0, radius)) ** 2).mean()
        off = (np.exp(slope * abs(ring) ** 2) * clear).mean() * area_ratio
        return cls(inner, area_ratio, excluded, float(on / off))


def even_points(center: complex, inner: float, outer: float) -> Places:
    """Each stands for the same area of a ring."""
    return center + np.sqrt(inner**2 + _SHARES * (outer**2 - inner**2)) * _TURNS
