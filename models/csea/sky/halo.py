"""The events that a known source scatters beyond its mask, which add to the background there.

Two estimates work together. The lasting one is measured in rings around the source, so it needs no
point-spread function. The sudden one follows from the latest events inside the mask, so it is
there with the first events of a flare.
"""

from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Integers
from csea.compiled import compiled
from csea.sky.corrections import moved
from csea.sky.pixels import Pixels

RING = 0.1  # degrees wide
RINGS = 14

RIM = 0.65
CORE_WEIGHT = 0.1
"""A sudden halo is judged by the events in the rim of the mask, beyond `RIM` of its radius.

Those farther in count this much, since the rim alone holds too few when a flare starts.
"""


class Surroundings(NamedTuple):
    """The pixels near a source.

    Attributes:
        ring: Each one's; 0 is the mask.
        mask, weights: The pixels of the mask, and how much each counts for the rim.
    """

    pixels: Integers
    ring: Integers
    mask: Integers
    weights: Floats


def surroundings(pixels: Pixels, x: float, y: float, radius: float) -> Surroundings:
    distance = pixels.distance(x, y)
    near = np.flatnonzero(distance < radius + (RINGS - 1) * RING)
    distance = distance[near]
    ring = np.maximum((distance - radius) / RING + 1, 0).astype(np.intp)
    weights = np.where(distance[ring == 0] < RIM * radius, CORE_WEIGHT, 1.0)
    return Surroundings(near, ring, near[ring == 0], weights)


@compiled
def add_lasting_halo(
    factors: Floats, near: Integers, ring: Integers, counts: Integers, expected: Floats
) -> None:
    """Raises a map of `factors` as far as each ring of `Surroundings` has exceeded the model.

    A halo needs a source in the mask, and fades outwards. Whatever else raises a ring is left
    for the search to find.
    """
    observed, modelled = np.zeros(RINGS + 1), np.zeros(RINGS + 1)
    for n in range(len(near)):
        observed[ring[n]] += counts[near[n]]
        modelled[ring[n]] += expected[near[n]]
    ratios = np.empty(RINGS + 1)
    ratios[0] = moved(1.0, observed[0], modelled[0], False)
    if ratios[0] > 1:
        for k in range(1, RINGS + 1):
            ratios[k] = max(min(ratios[k - 1], (observed[k] + 1) / (modelled[k] + 1e-12)), 1.0)
        for n in range(len(near)):
            factors[near[n]] *= ratios[ring[n]]
