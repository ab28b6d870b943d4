"""The pixels and energy bands in which a field of view is analysed. Angles are in degrees."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Integers, Mask
from csea.response import CELL_EDGES

PIXEL = 0.05
PIXELS_IN_BLOCK = 4  # along each side

CELLS_IN_BAND = 5
BAND_EDGES: Floats = CELL_EDGES[::CELLS_IN_BAND]
"""Reconstructed log10(E / TeV), four bands a decade."""

BANDS = len(BAND_EDGES) - 1


def in_bands(per_cell: Floats) -> Floats:
    """Sums the first axis, which runs over `csea.response.CELL_EDGES`."""
    return np.asarray(per_cell.reshape(BANDS, CELLS_IN_BAND, *per_cell.shape[1:]).sum(axis=1))


class Patches(NamedTuple):
    """The groups of pixels that share both ring and block: each pixel's, and where each lies."""

    of_pixel: Integers
    ring: Integers
    block: Integers


@dataclass(frozen=True)
class Pixels:
    """A square of pixels, of which the disc within `half` pixels of the central one is used.

    Maps are flat arrays. Their rows run from south to north, and each row from west to east. Each
    pixel belongs to one *ring* about the centre, a pixel wide, and to one square *block*.
    """

    half: int

    @property
    def side(self) -> int:
        return 2 * self.half + 1

    @property
    def blocks_across(self) -> int:
        return -(-self.side // PIXELS_IN_BLOCK)

    @cached_property
    def axis(self) -> Floats:
        return np.arange(-self.half, self.half + 1) * PIXEL

    @cached_property
    def in_disc(self) -> Mask:
        return self.distance(0.0, 0.0) < (self.half - 0.01) * PIXEL

    @cached_property
    def ring(self) -> Integers:
        return np.minimum((self.distance(0.0, 0.0) / PIXEL + 1e-6).astype(np.intp), self.half - 1)

    @cached_property
    def block(self) -> Integers:
        along = np.arange(self.side) // PIXELS_IN_BLOCK
        return (along[:, None] * self.blocks_across + along).ravel()

    @cached_property
    def patches(self) -> Patches:
        blocks = self.blocks_across**2
        both, of_pixel = np.unique(self.ring * blocks + self.block, return_inverse=True)
        return Patches(of_pixel, *np.array(np.divmod(both, blocks), np.uint32))

    def distance(self, x: float, y: float) -> Floats:
        """Of each pixel's centre from a position."""
        return np.sqrt((self.axis - x) ** 2 + (self.axis[:, None] - y) ** 2).ravel()

    def index(self, x: Floats, y: Floats) -> Integers:
        """The pixel of each position. Those beyond the square get one on its border."""
        steps = np.rint(np.array([y, x]) / PIXEL).astype(np.intp) + self.half
        row, column = np.minimum(np.maximum(steps, 0), self.side - 1)
        return np.asarray(row * self.side + column)


@cache
def pixels_within(radius: float) -> Pixels:
    return Pixels(round(radius / PIXEL))
