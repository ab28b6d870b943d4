"""The events that a known source scatters beyond its mask, which add to the background there.

Two estimates work together. The lasting one is measured in rings around the source, so it needs no
point-spread function. The sudden one follows from the latest events inside the mask, so it is
there with the first events of a flare.
"""

from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Integers
from csea.sky.acceptance import bounds
from csea.sky.pixels import Pixels

RING = 0.1  # degrees wide
RINGS = 14

RIM = 0.65
CORE_WEIGHT = 0.1
"""A sudden halo is judged by the events in the rim of the mask, beyond `RIM` of its radius.

Those farther in count this much, since the rim alone holds too few when a flare starts.
"""


class Surroundings(NamedTuple):
    """The pixels near a source, each one's ring (0 is the mask), and its weight for the rim."""

    pixels: Integers
    ring: Integers
    weights: Floats


def surroundings(pixels: Pixels, x: float, y: float, radius: float) -> Surroundings:
    distance = pixels.distance(x, y)
    near = np.flatnonzero(distance < radius + (RINGS - 1) * RING)
    distance = distance[near]
    ring = np.maximum((distance - radius) / RING + 1, 0).astype(np.intp)
    return Surroundings(near, ring, np.where(distance < RIM * radius, CORE_WEIGHT, ring == 0))


def lasting_halo(ring: Integers, counts: Integers, expected: Floats) -> Floats:
    """The factor by which each ring has been seen to exceed the model.

    A halo needs a source in the mask, and fades outwards. Whatever else raises a ring is left
    for the search to find.
    """
    observed, modelled = (np.bincount(ring, each, RINGS + 1) for each in (counts, expected))
    ratios = (observed + 1) / (modelled + 1e-12)
    ratios[0] = bounds(observed[0], modelled[0])[0]
    return np.maximum(np.minimum.accumulate(ratios), 1)
