"""The part of a field from which events come at all.

A camera ends somewhere, and many event lists are cut to a circle or a box. A smooth background
model would spread events over such an edge, and so be too low just inside it.
"""

import numpy as np

from csea.arrays import Integers, Mask
from csea.sky.pixels import PIXEL, Pixels

SLACK = 20.0
"""The edge may lie this many degrees beyond the outermost events, divided by their number."""

LEAST_SPAN = 0.7
"""Degrees. Events whose offsets differ by less have been cut to ON and OFF regions."""

_TURNS = np.radians(np.linspace(-75, 75, 11))
_COS, _SIN = np.cos(_TURNS)[:, None], np.sin(_TURNS)[:, None]


def covered(pixels: Pixels, counts: Integers) -> Mask:
    """The pixels within both the convex hull and the outermost ring of a map's events.

    There are none if the events do not sample a field.
    """
    occupied = (counts > 0) & pixels.in_disc
    rings = pixels.ring[occupied]
    if not len(rings) or np.ptp(rings) * PIXEL < LEAST_SPAN:
        return np.zeros_like(occupied)
    square, axis = occupied.reshape(pixels.side, -1), pixels.axis
    rows, slack = np.flatnonzero(square.any(axis=1)), SLACK / counts.sum() + PIXEL / 4

    def eastern_edge(events: Mask) -> Mask:
        outermost = -axis[events[rows, ::-1].argmax(axis=1)]
        reach = (_COS * outermost + _SIN * axis[rows]).max(axis=1, keepdims=True) + slack
        return axis <= ((reach - _SIN * axis) / _COS).min(axis=0)[:, None]

    between = (axis >= axis[rows[0]] - slack) & (axis <= axis[rows[-1]] + slack)
    hull = eastern_edge(square) & eastern_edge(square[:, ::-1])[:, ::-1] & between[:, None]
    return hull.ravel() & pixels.in_disc & (pixels.ring <= rings.max())
