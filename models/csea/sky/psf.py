"""The point-spread function in each energy band."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from csea.arrays import Floats
from csea.sky.pixels import PIXEL

KING_TAIL = 2.5
"""The index of the King function that stands in for a measured one; H.E.S.S.'s is about this."""

SQUARED_STEP = 0.0004  # square degrees
LONGEST_REACH = 0.5
REACHED = 0.95
"""The search weighs events out to the radius that holds this part of a source's."""

PIXEL_BLUR = 0.6 * PIXEL
"""Holds 68% of the distances from a source to the nearest pixel's centre."""


def king_containment(radius: Floats, r68: Floats | float) -> Floats:
    return np.asarray(1 - (1 + (radius / r68 * king_radius(0.68)) ** 2) ** (1 - KING_TAIL))


def king_density(distance: Floats, r68: Floats) -> Floats:
    """Per square degree."""
    core = r68 / king_radius(0.68)
    return np.asarray(
        (KING_TAIL - 1) / (np.pi * core**2) * (1 + (distance / core) ** 2) ** -KING_TAIL
    )


def king_radius(share: Floats | float) -> Floats:
    """That holds this part of the events, in units of the function's core."""
    return np.asarray(np.sqrt((1 - np.asarray(share)) ** (1 / (1 - KING_TAIL)) - 1))


@dataclass(frozen=True, eq=False)
class PointSpread:
    """`containment[band]` rises over the `radii`, which are in degrees.

    Attributes:
        uncertainty: Of the logarithm of its width.
    """

    radii: Floats
    containment: Floats
    uncertainty: float = 0.0

    def within(self, radius: Floats) -> Floats:
        """Shape (bands, radii), for radii that all bands share or for a row of them each."""
        wanted = np.broadcast_to(radius**2, (len(self.containment), radius.shape[-1]))
        nodes = np.append(0, self.radii**2)
        rows = zip(wanted, np.pad(self.containment, ((0, 0), (1, 0))), strict=True)
        return np.array([np.interp(squares, nodes, row) for squares, row in rows])

    def radius(self, share: float) -> Floats:
        """That holds this part of each band's events."""
        return np.array([np.interp(share, row, self.radii) for row in self.containment])

    @cached_property
    def kernel(self) -> tuple[Floats, Floats]:
        """Each band's density about a pixel's centre by `SQUARED_STEP`, and where it is cut off.

        It is scaled to hold all of a source's events.
        """
        r68 = self.radius(0.68)[:, None]
        blur = np.hypot(r68, PIXEL_BLUR) / r68
        squares = np.arange(0, LONGEST_REACH**2, SQUARED_STEP)
        within = self.within(np.sqrt(squares) / blur)
        shares = np.diff(within) * (within[:, :-1] < REACHED)
        density = shares / shares.sum(axis=1, keepdims=True) / (np.pi * SQUARED_STEP)
        return density.astype(np.float32), np.sqrt((within[:, :-1] < REACHED).sum(1) * SQUARED_STEP)
