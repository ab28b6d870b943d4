"""A source's ON circle, and the OFF regions that measure its background (Berge et al. 2007).

Places are complex numbers: degrees east + i north of the pointing.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from csea.arrays import Floats, Mask

Places = NDArray[np.complex128]
Circle = tuple[complex, float]

MOST_REFLECTED = 20
"""More add little precision, and lie farther along any gradient across the field."""

RING_WIDTH = 0.25  # deg
LEAST_CLEAR_RING = 0.25
"""The part of a ring that must lie outside other sources."""

_TURNS = np.exp(2j * np.pi * (np.arange(120) + 0.5) / 120)
_SHARES = (np.arange(12)[:, None] + 0.5) / 12


@dataclass(frozen=True, eq=False)
class ReflectedRegions:
    """Copies of the ON circle, turned about the pointing. They share its acceptance."""

    centers: Places

    @classmethod
    def around(
        cls, place: complex, radius: float, clearance: float, excluded: list[Circle]
    ) -> "ReflectedRegions | None":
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
        centers = centers[outside(centers, excluded, radius)]
        nearest = np.argsort(abs(centers - place).round(9), kind="stable")[:MOST_REFLECTED]
        return cls(centers[nearest]) if len(centers) else None

    @property
    def alpha(self) -> float:
        return 1 / len(self.centers)

    def contains(self, places: Places, radius: Floats | float) -> Mask:
        return (abs(places - self.centers[:, None]) < radius).any(axis=0)


@dataclass(frozen=True, eq=False)
class RingRegion:
    """A ring about the source, less the sources that it crosses.

    Attributes:
        area_ratio: The whole ring's area in ON circles. Where the ON radius depends on the
            energy, the ring's width follows it, so that alpha does not.
    """

    center: complex
    inner: float
    area_ratio: float
    excluded: list[Circle]
    alpha: float

    @classmethod
    def around(
        cls, place: complex, radius: float, clearance: float, excluded: list[Circle], slope: float
    ) -> "RingRegion":
        """`slope` is that of ln(acceptance) against the squared offset.

        Where other sources leave too little of the ring, the widest of them count as background:
        they are the faintest for their area, and they lie under the ON circle too.
        """
        inner = max(radius, clearance)
        ring = _even_points(place, inner, inner + RING_WIDTH)
        excluded = sorted(excluded, key=lambda circle: circle[1])
        while (clear := outside(ring, excluded)).mean() < LEAST_CLEAR_RING:
            excluded.pop()
        area_ratio = ((inner + RING_WIDTH) ** 2 - inner**2) / radius**2
        on = np.exp(slope * abs(_even_points(place, 0, radius)) ** 2).mean()
        off = (np.exp(slope * abs(ring) ** 2) * clear).mean() * area_ratio
        return cls(place, inner, area_ratio, excluded, float(on / off))

    def contains(self, places: Places, radius: Floats | float) -> Mask:
        beyond = abs(places - self.center) ** 2 - self.inner**2
        in_ring = (beyond >= 0) & (beyond < self.area_ratio * radius**2)
        return in_ring & outside(places, self.excluded)


def outside(places: Places, circles: list[Circle], margin: float = 0.0) -> Mask:
    clear = np.ones(places.shape, bool)
    for center, radius in circles:
        clear &= abs(places - center) >= radius + margin
    return clear


def _even_points(center: complex, inner: float, outer: float) -> Places:
    """Each stands for the same area of a ring."""
    return center + np.sqrt(inner**2 + _SHARES * (outer**2 - inner**2)) * _TURNS
