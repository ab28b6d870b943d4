"""Where a field's background events fall, estimated from their counts in rings and blocks.

The model is a product of a radial template, a correction for each ring and one for each block, all
per energy band. Both corrections follow one rule: take the ratio of counts to expectation in ever
smaller windows, and move the estimate only as far as each window demands. So the model is as smooth
as the counts allow. Its errors shrink as fast as those of a source's own counts, but stay smaller,
since every window is many times the size of a source.

Only the shape is modelled. The tests that use it are conditional on the number of events.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Mask
from csea.sky.pixels import BANDS, PIXEL, Pixels

SLOPES = np.sinh(np.linspace(-2, 6, 41)) / 20
"""The template is tilted by one of exp(-slope * offset**2), with offsets in degrees."""

LOWEST_EXPONENT = -12.0
TABLE_SLOPE = 0.0, 0.08  # the prior's mean and spread where a table gives the template
FLAT_SLOPE = 0.25, 0.5  # and where none does
EVENTS_BORROWED = 10.0
"""A band's slope starts from that of all bands, as if from so many events of its own."""

RING_WINDOWS = (8.0, 3.0, 1.2)  # square degrees

BLOCK_WINDOWS = (7, 3)
"""Blocks to each side. The central nine are left out, so that a source does not hide itself."""

DEMANDED = 1.2
"""Standard deviations by which a window's counts may differ from the model."""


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

    def over(self, areas: Floats) -> tuple[Acceptance, float]:
        """Adding up to 1 over other `counted_areas`, and the factor on the number of events."""
        factors = (self.rings @ areas * self.blocks).sum(axis=1)
        total = float(self.shares @ factors)
        rings = self.rings / (factors[:, None] + 1e-300)
        return Acceptance(rings, self.blocks, self.shares * factors / total), total

    def map(self, pixels: Pixels) -> Floats:
        """The part of all events, of any band, that each pixel expects."""
        both = (self.rings.T * self.shares) @ self.blocks * PIXEL**2
        return np.asarray(both.take(pixels.ring_and_block))


def counted_areas(pixels: Pixels, counted: Mask) -> Floats:
    """Square degrees of the `counted` pixels that each ring (rows) shares with each block."""
    blocks = pixels.blocks_across**2
    areas = np.bincount(pixels.ring_and_block, counted * PIXEL**2, pixels.half * blocks)
    return areas.reshape(-1, blocks)


def fit_acceptance(
    in_rings: Floats, in_blocks: Floats, areas: Floats, table: Floats | None = None
) -> Acceptance:
    """The model for counts of shape (bands, rings) and (bands, blocks), with at least one event.

    Args:
        areas: From `counted_areas`.
        table: A guess at the density in each band and ring: positive, and of any scale.
    """
    totals = in_rings.sum(axis=1)
    used = np.flatnonzero(totals)
    in_rings, in_blocks, n = in_rings[used], in_blocks[used], totals[used, None]
    ring_areas = areas.sum(axis=1) + 1e-9

    radial = _tilted(in_rings, ring_areas, None if table is None else table[used])
    windows = _ring_windows(ring_areas)
    for pooled in (True, False):
        radial /= radial @ ring_areas[:, None]
        radial *= _ring_ratio(in_rings, n * radial * ring_areas, windows, pooled)

    expected = radial @ areas
    local = np.ones_like(expected)
    for pooled in (True, False):
        scale = n / (expected * local).sum(axis=1, keepdims=True)
        local *= _block_ratio(in_blocks, scale * expected * local, pooled)
    radial /= (expected * local).sum(axis=1, keepdims=True)

    rings, blocks = np.zeros((BANDS, radial.shape[1])), np.zeros((BANDS, local.shape[1]))
    rings[used], blocks[used] = radial, local
    return Acceptance(rings, blocks, totals / totals.sum())


def bounds(counts: Floats, expected: Floats, sigmas: float = DEMANDED) -> tuple[Floats, Floats]:
    """The ratios of counts to expectation that lie within so many standard deviations."""
    root, expected = np.sqrt(np.maximum(counts, 0) + 0.5), np.maximum(expected, 1e-12)
    low = np.maximum(root - sigmas / 2, 0) ** 2 - 0.5
    return low / expected, ((root + sigmas / 2) ** 2 + 1) / expected


def _tilted(counts: Floats, areas: Floats, table: Floats | None) -> Floats:
    """The table, or a flat template, times each band's most probable Gaussian."""
    mean, spread = FLAT_SLOPE if table is None else TABLE_SLOPE
    template = np.ones_like(counts, float) if table is None else table
    squares = ((np.arange(len(areas)) + 0.5) * PIXEL) ** 2
    exponents = np.maximum(-np.outer(SLOPES, squares), LOWEST_EXPONENT)
    log_likelihood = counts @ exponents.T
    log_likelihood -= counts.sum(axis=1)[:, None] * np.log((template * areas) @ np.exp(exponents).T)
    pooled = log_likelihood.sum(axis=0) * min(1.0, EVENTS_BORROWED / counts.sum())
    # The prior's tails are heavy, since a table may be for another camera altogether.
    prior = -2 * np.log1p(((SLOPES - mean) / spread) ** 2 / 3)
    posterior = log_likelihood + pooled + prior
    weights = np.exp(posterior - posterior.max(axis=1, keepdims=True))
    slopes = weights @ SLOPES / weights.sum(axis=1)
    return template * np.exp(np.maximum(-np.outer(slopes, squares), LOWEST_EXPONENT))


def _ring_windows(areas: Floats) -> Floats:
    """(windows, rings in it, ring that it is for): stretches of a given area around each ring."""
    total = areas.sum()
    middles = np.cumsum(areas) - areas / 2
    sizes = np.minimum(RING_WINDOWS, total)[:, None, None]
    centres = np.clip(middles, sizes / 2, total - sizes / 2)
    inside = abs(middles[:, None] - centres) <= sizes / 2
    return np.asarray(inside | np.eye(len(areas), dtype=bool), float)


def _ring_ratio(counts: Floats, expected: Floats, windows: Floats, pooled: bool) -> Floats:
    if pooled:
        counts, expected = counts.sum(axis=0, keepdims=True), expected.sum(axis=0, keepdims=True)
    low, high = bounds(counts @ windows, expected @ windows)
    return _narrowed(list(zip(low, high, strict=True)))


def _block_ratio(counts: Floats, expected: Floats, pooled: bool) -> Floats:
    both = np.array([counts, expected], np.float32)
    if pooled:
        both = both.sum(axis=1, keepdims=True)
    across = round(both.shape[-1] ** 0.5)

    def summed(reach: int) -> Floats:
        near = _neighbours(across, reach)
        squares = near @ both.reshape(-1, across, across) @ near
        return np.asarray(squares.reshape(both.shape))

    middle = summed(1)
    return _narrowed([bounds(*(summed(reach) - middle)) for reach in BLOCK_WINDOWS])


@cache
def _neighbours(across: int, reach: int) -> Floats:
    steps = np.arange(across)
    return (abs(steps[:, None] - steps) <= reach).astype(np.float32)


def _narrowed(intervals: list[tuple[Floats, Floats]]) -> Floats:
    """1, moved into the widest window's interval, and then raised into each of the others.

    Those never lower it, or the holes that stars make would lower the model all around them.
    """
    ratio = np.minimum(1, intervals[0][1])
    for low, _ in intervals:
        ratio = np.maximum(ratio, low)
    return ratio
