"""Factors that move a background model towards its counts, ring by ring and block by block.

Both follow one rule: take the ratio of counts to expectation in ever smaller windows, and move the
estimate only as far as each window demands. So the model is as smooth as the counts allow. Its
errors shrink as fast as those of a source's own counts, but stay smaller, since every window is
many times the size of a source.
"""

import numpy as np

from csea.arrays import Floats
from csea.compiled import compiled

RING_WINDOWS = (8.0, 3.0, 1.2)  # square degrees

BLOCK_WINDOWS = (7, 3)
"""Blocks to each side. The central nine are left out, so that a source does not hide itself."""

DEMANDED = 1.2
"""Standard deviations by which a window's counts may differ from the model."""

_RIM = max(BLOCK_WINDOWS) + 1


@compiled
def moved(factor: float, counts: float, expected: float, may_fall: bool) -> float:
    """The nearest factor on the expectation that these counts allow.

    Only the widest window may lower it, or the holes that stars make would lower the model all
    around them.
    """
    root, expected = (counts + 0.5) ** 0.5, max(expected, 1e-12)
    low, high = (root - DEMANDED / 2) ** 2 - 0.5, (root + DEMANDED / 2) ** 2 + 1
    if low > factor * expected:
        return low / expected
    return high / expected if may_fall and high < factor * expected else factor


@compiled
def ring_factors(counts: Floats, expected: Floats, areas: Floats) -> Floats:
    """For rows of rings with these areas. A window is a stretch of them around each ring."""
    rows, rings = counts.shape
    factors, middles, total = np.empty((rows, rings)), np.empty(rings), 0.0
    for ring in range(rings):
        middles[ring] = total + areas[ring] / 2
        total += areas[ring]
    for ring in range(rings):
        for window, area in enumerate(RING_WINDOWS):
            reach, first, last = min(area, total) / 2, ring, ring
            centre = min(max(middles[ring], reach), total - reach)
            while first > 0 and centre - middles[first - 1] <= reach:
                first -= 1
            while last < rings - 1 and middles[last + 1] - centre <= reach:
                last += 1
            for row in range(rows):
                seen = modelled = 0.0
                for inside in range(first, last + 1):
                    seen += counts[row, inside]
                    modelled += expected[row, inside]
                before = factors[row, ring] if window else 1.0
                factors[row, ring] = moved(before, seen, modelled, window == 0)
    return factors


@compiled
def block_factors(counts: Floats, expected: Floats) -> Floats:
    """For rows that each hold a square of blocks. A window is a box around each block."""
    across = round(counts.shape[1] ** 0.5)
    factors, side = np.empty(counts.shape), across + 2 * _RIM
    # The sums of all blocks to the south-west, with the counts as real and the model as imaginary.
    sums = np.zeros((side, side), np.complex128)
    for row in range(len(counts)):
        for j in range(side - _RIM):
            along = 0j
            for i in range(side - _RIM):
                if j < across and i < across:
                    along += complex(counts[row, j * across + i], expected[row, j * across + i])
                sums[j + _RIM, i + _RIM] = sums[j + _RIM - 1, i + _RIM] + along
        for j in range(across):
            for i in range(across):
                middle, factor = _box(sums, j + _RIM, i + _RIM, 1), 1.0
                for reach in BLOCK_WINDOWS:
                    box = _box(sums, j + _RIM, i + _RIM, reach) - middle
                    factor = moved(factor, box.real, box.imag, reach == BLOCK_WINDOWS[0])
                factors[row, j * across + i] = factor
    return factors


@compiled
def _box(sums: Floats, j: int, i: int, reach: int) -> complex:
    south, north, west, east = j - reach - 1, j + reach, i - reach - 1, i + reach
    box: complex = sums[north, east] - sums[north, west] - sums[south, east] + sums[south, west]
    return box
