"""Sources so close that the events of one spill into the ON circle of the other.

While a neighbour is bright, a source's OFF regions are copies of its ON circle turned about that
neighbour. They hold as much of the spill as the ON circle does, whatever the point spread is.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from csea.sky.psf import king_density
from flarewatch.engine.field.acceptance import RadialAcceptance
from flarewatch.engine.field.aperture import PROFILE_REACH, Aperture
from flarewatch.engine.field.regions import Circles, ReflectedRegions, even_points

REACH = 3.0
"""ON radii beyond a point source's exclusion, where its spill is below 1 in 2,000 of its events."""

CONTAINED = 0.68
"""The part of a point source's events that its ON circle is taken to hold."""

MEMORY = 100.0  # live seconds
BRIGHT = 3.5  # standard deviations

NEGLIGIBLE = 0.03
"""A spill below this part of the background lies within the margin of the tests."""


class RecentCounts(Struct):
    """A source's ON events and their usual background, fading over `MEMORY`."""

    on: float = 0.0
    background: float = 0.0

    def add(self, on: float, background: float, livetime: float) -> None:
        fading = math.exp(-livetime / MEMORY)
        self.on, self.background = self.on * fading + on, self.background * fading + background

    @property
    def excess(self) -> float:
        return self.on - self.background

    @property
    def bright(self) -> bool:
        """The root of a Poisson count has a standard deviation of one half."""
        return 2 * (math.sqrt(self.on) - math.sqrt(self.background)) > BRIGHT


class Pair(NamedTuple):
    """A source and a point source near it, by their numbers among a field's apertures.

    Attributes:
        share: A guess at the neighbour's events in the source's ON circle, for each in its own.
        turned: The source's aperture with OFF regions about the neighbour; None if none fits.
    """

    source: int
    neighbour: int
    share: float
    turned: Aperture | None

    def spill(self, recent: Sequence[RecentCounts]) -> float:
        """The events that have spilled lately; 0 unless they matter.

        A neighbour that is fainter than the rest of the source may just be the source's own spill.
        """
        own, other = recent[self.source], recent[self.neighbour]
        spill = self.share * other.excess
        matters = spill > NEGLIGIBLE * own.background and other.excess > own.excess - spill
        return spill if other.bright and matters else 0.0


def spilling(pairs: list[Pair], recent: Sequence[RecentCounts]) -> Iterable[Pair]:
    """For each source that gets a spill that matters, the pair with its worst neighbour."""
    spills = [(spill, pair) for pair in pairs if (spill := pair.spill(recent))]
    return {pair.source: pair for _, pair in sorted(spills, key=itemgetter(0))}.values()


def close_pairs(
    apertures: list[Aperture], excluded: Circles, acceptance: RadialAcceptance
) -> Iterator[Pair]:
    """`excluded` are the circles around all sources of the field."""
    for (n, own), (m, other) in permutations(enumerate(apertures), 2):
        reach = other.source.exclusion + own.radius + (REACH - 1) * other.radius
        if not other.source.extent and abs(own.place - other.place) < reach:
            distances = abs(even_points(own.place, 0, own.radius) - other.place)
            within = king_density(distances, np.array(other.radius)).mean() * np.pi * own.radius**2
            share = min(float(within), 1.0) / CONTAINED
            yield Pair(n, m, share, _turned(own, other.place, excluded, acceptance))


def _turned(
    own: Aperture, neighbour: complex, excluded: Circles, acceptance: RadialAcceptance
) -> Aperture | None:
    third = (excluded.centers != own.place) & (excluded.centers != neighbour)
    others = Circles(excluded.centers - neighbour, excluded.radii * third)
    if (copies := ReflectedRegions.around(own.place - neighbour, own.radius, 0.0, others)) is None:
        return None
    centers = copies.centers + neighbour
    offsets = abs(np.append(centers, own.place))
    slope = acceptance.slope(offsets.min() - PROFILE_REACH, offsets.max() + PROFILE_REACH)
    # Cosmic rays follow the acceptance, and the spill does not. Neither may be underestimated.
    relative = np.exp(slope * (offsets[:-1] ** 2 - offsets[-1] ** 2)).mean()
    return replace(own, off=ReflectedRegions(centers, copies.alpha / min(float(relative), 1)))
