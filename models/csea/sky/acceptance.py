"""Where a field's background events fall, estimated from their counts in rings and blocks.

The model is a product of a radial template, a correction for each ring and one for each block, all
per energy band; see `csea.sky.corrections`.

Only the shape is modelled. The tests that use it are conditional on the number of events.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Integers, Mask
from csea.compiled import compiled
from csea.sky.corrections import block_factors, ring_factors
from csea.sky.pixels import BANDS, PIXEL, Pixels

SLOPES = np.sinh(np.linspace(-2, 6, 41)) / 20
"""The template is tilted by one of exp(-slope * offset**2), with offsets in degrees."""

_EVEN_PRIOR = np.log(np.gradient(SLOPES))  # The slopes lie ever farther apart.

LOWEST_EXPONENT = -12.0
TABLE_SLOPE = 0.0, 0.08  # the prior's mean and spread where a table gives the template
FLAT_SLOPE = 0.25, 0.5  # and where none does
EVENTS_BORROWED = 10.0
"""A band's slope starts from that of all bands, as if from so many events of its own."""


class Acceptance(NamedTuple):
    """`rings[band, ring] * blocks[band, block]` is the part of a band's events per square degree.

    It adds up to 1 over the pixels that were counted, and is interpolated into the others.

    Attributes:
        shares: Each band's part of all events.
    """

    rings: Floats
    blocks: Floats
    shares: Floats

    def at(self, pixels: Pixels, pixel: int) -> Floats:
        """The density of each band in one pixel."""
        return np.asarray(self.rings[:, pixels.ring[pixel]] * self.blocks[:, pixels.block[pixel]])

    def over(self, pixels: Pixels, areas: Floats) -> tuple[Acceptance, float]:
        """Adding up to 1 over other `counted_areas`, and the factor on the number of events."""
        factors = np.vecdot(_in_blocks(self.rings, pixels, areas), self.blocks)
        total = float(self.shares @ factors)
        rings = self.rings / (factors[:, None] + 1e-300)
        return Acceptance(rings, self.blocks, self.shares * factors / total), total

    def map(self, pixels: Pixels) -> Floats:
        """The part of all events, of any band, that each pixel expects."""
        of_pixel, ring, block = pixels.patches
        weighted = self.rings * (self.shares * PIXEL**2)[:, None]
        return np.asarray(_sum_of_products(weighted, ring, self.blocks, block).take(of_pixel))


def counted_areas(pixels: Pixels, counted: Mask) -> Floats:
    """Square degrees of the `counted` pixels in each of `Pixels.patches`."""
    patches = pixels.patches
    return np.bincount(patches.of_pixel[counted], minlength=len(patches.ring)) * PIXEL**2


def fit_acceptance(
    pixels: Pixels, in_rings: Floats, in_blocks: Floats, areas: Floats, table: Floats | None = None
) -> Acceptance:
    """The model for counts of shape (bands, rings) and (bands, blocks), with at least one event.

    Each correction is made for all bands together, and then for each one.

    Args:
        areas: From `counted_areas`.
        table: A guess at the density in each band and ring: positive, and of any scale.
    """
    totals = in_rings.sum(axis=1, dtype=float)
    used = totals.nonzero()[0]
    in_rings, in_blocks = in_rings[used].astype(float), in_blocks[used].astype(float)
    n, ring_areas = totals[used], np.bincount(pixels.patches.ring, areas, pixels.half) + 1e-9

    radial = _tilted(in_rings, ring_areas, None if table is None else table[used])
    for pooled in (True, False):
        radial /= (radial @ ring_areas)[:, None]
        expected = n[:, None] * radial * ring_areas
        radial *= ring_factors(*_pooled(in_rings, expected, pooled), ring_areas)

    smooth = _in_blocks(radial, pixels, areas)
    local = np.ones_like(smooth)
    for pooled in (True, False):
        expected = smooth * local
        expected *= (n / expected.sum(axis=1))[:, None]
        local *= block_factors(*_pooled(in_blocks, expected, pooled))
    radial /= np.vecdot(smooth, local)[:, None]

    rings, blocks = np.zeros((BANDS, radial.shape[1])), np.zeros((BANDS, local.shape[1]))
    rings[used], blocks[used] = radial, local
    return Acceptance(rings, blocks, totals / totals.sum())


def _tilted(counts: Floats, areas: Floats, table: Floats | None) -> Floats:
    """The table, or a flat template, times each band's most probable Gaussian."""
    mean, spread = FLAT_SLOPE if table is None else TABLE_SLOPE
    template = np.ones_like(counts, float) if table is None else table
    squares, exponents, tilts = _tilts(len(areas))
    log_likelihood = counts @ exponents
    log_likelihood -= counts.sum(axis=1)[:, None] * np.log((template * areas) @ tilts)
    borrowed = min(1.0, EVENTS_BORROWED / float(counts.sum()))
    # The prior's tails are heavy, since a table may be for another camera altogether.
    prior = -2 * np.log1p(((SLOPES - mean) / spread) ** 2 / 3)
    if table is None:
        # A guess at the camera gives way to its events. If it held each sparse band back, the
        # model of a narrow camera would be too low in the middle.
        prior = prior * borrowed + _EVEN_PRIOR
    posterior = log_likelihood + borrowed * log_likelihood.sum(axis=0) + prior
    weights = np.exp(posterior - posterior.max(axis=1, keepdims=True))
    slopes = weights @ SLOPES / weights.sum(axis=1)
    return template * np.exp(np.maximum(-slopes[:, None] * squares, LOWEST_EXPONENT))


@cache
def _tilts(rings: int) -> tuple[Floats, Floats, Floats]:
    """The rings' squared offsets, and the logarithm and value of each tilt (columns) in them."""
    squares = ((np.arange(rings) + 0.5) * PIXEL) ** 2
    exponents = np.maximum(-np.outer(squares, SLOPES), LOWEST_EXPONENT)
    return squares, exponents, np.exp(exponents)


def _pooled(counts: Floats, expected: Floats, pooled: bool) -> tuple[Floats, Floats]:
    return (counts.sum(axis=0)[None], expected.sum(axis=0)[None]) if pooled else (counts, expected)


def _in_blocks(radial: Floats, pixels: Pixels, areas: Floats) -> Floats:
    """The integral of each row's density over the counted part of each block."""
    _, ring, block = pixels.patches
    integrals: Floats = _sum_by_block(radial, ring, areas, block, pixels.blocks_across**2)
    return integrals


@compiled
def _sum_by_block(
    radial: Floats, ring: Integers, areas: Floats, block: Integers, blocks: int
) -> Floats:
    sums = np.zeros((len(radial), blocks))
    for patch in range(len(areas)):
        if areas[patch]:
            for row in range(len(radial)):
                sums[row, block[patch]] += radial[row, ring[patch]] * areas[patch]
    return sums


@compiled
def _sum_of_products(rings: Floats, ring: Integers, blocks: Floats, block: Integers) -> Floats:
    sums = np.zeros(len(ring))
    for band in range(len(rings)):
        for patch in range(len(ring)):
            sums[patch] += rings[band, ring[patch]] * blocks[band, block[patch]]
    return sums
