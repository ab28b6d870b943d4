"""The part of a field from which events come at all.

A camera ends somewhere, and many event lists are cut to a circle or a box. A smooth background
model would spread events over such an edge, and so be too low just inside it.
"""

import numpy as np

from csea.arrays import Floats, Integers, Mask
from csea.compiled import compiled
from csea.sky.pixels import PIXEL, Pixels

SLACK = 20.0
"""The edge may lie this many degrees beyond the outermost events, divided by their number."""

LEAST_SPAN = 0.7
"""Degrees. Events whose offsets differ by less have been cut to ON and OFF regions."""

_TURNS = np.radians(np.linspace(-75, 75, 11))
_COS, _SIN = np.cos(_TURNS), np.sin(_TURNS)


def covered(pixels: Pixels, counts: Integers) -> Mask:
    """The pixels within both the convex hull and the outermost ring of a map's events.

    There are none if the events do not sample a field.
    """
    occupied = (counts > 0) & pixels.in_disc
    rings = pixels.ring[occupied]
    if not len(rings) or ((outermost := rings.max()) - rings.min()) * PIXEL < LEAST_SPAN:
        return np.zeros_like(occupied)
    inside = pixels.in_disc & (pixels.ring <= outermost)
    _cut_to_hull(inside, occupied, pixels.axis, SLACK / int(counts.sum()) + PIXEL / 4)
    return inside


@compiled
def _cut_to_hull(inside: Mask, occupied: Mask, axis: Floats, slack: float) -> None:
    """The hull is bounded to the south and north, and in each of `_TURNS` to the east and west."""
    side, south, north = len(axis), np.inf, -np.inf
    reach = np.empty((2, len(_TURNS)))
    for row in range(side):
        first, last = 0, side - 1
        while first < side and not occupied[row * side + first]:
            first += 1
        if first == side:
            continue
        while not occupied[row * side + last]:
            last -= 1
        for turn in range(len(_TURNS)):
            for way, outermost in enumerate((axis[last], -axis[first])):
                here = _COS[turn] * outermost + _SIN[turn] * axis[row]
                reach[way, turn] = here if south > north else max(reach[way, turn], here)
        south, north = min(south, axis[row]), axis[row]
    for row in range(side):
        east = west = np.inf if south - slack <= axis[row] <= north + slack else -np.inf
        for turn in range(len(_TURNS)):
            east = min(east, (reach[0, turn] + slack - _SIN[turn] * axis[row]) / _COS[turn])
            west = min(west, (reach[1, turn] + slack - _SIN[turn] * axis[row]) / _COS[turn])
        for column in range(side):
            if not -west <= axis[column] <= east:
                inside[row * side + column] = False
