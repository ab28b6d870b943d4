"""Events in a frame of pixels. A slice holds few, so compiled loops beat numpy's many calls."""

import numpy as np

from csea import sphere
from csea.arrays import Floats, Integers
from csea.compiled import compiled
from csea.sky.pixels import BAND_EDGES, BANDS, PIXEL

UNIT = 0.0005
"""Of packed degrees and log10 energies, which then fit into 16 bits."""

FARTHEST = 16.0

_UNITS_IN_BAND = round((BAND_EDGES[1] - BAND_EDGES[0]) / UNIT)
_LOWEST = round(BAND_EDGES[0] / UNIT)

project = compiled(sphere.project)


@compiled
def pack(
    ra: Floats,
    dec: Floats,
    energy: Floats,
    cell: Integers,
    anchor: tuple[float, float],
    centre: tuple[float, float],
) -> Integers:
    """Rows of x, y, log10 energy and cell. The frame's `centre` is projected about `anchor`."""
    rows = np.empty((4, len(ra)), np.int16)
    for event in range(len(ra)):
        x, y = project(ra[event], dec[event], anchor[0], anchor[1])
        for row, value in enumerate((x - centre[0], y - centre[1], np.log10(energy[event]))):
            rows[row, event] = np.floor(min(max(value, -FARTHEST), FARTHEST) / UNIT)
        rows[3, event] = cell[event]
    return rows


@compiled
def place(rows: Integers, half: int) -> tuple[Floats, Floats, Integers, Integers]:
    """The x, y, band and pixel of packed events. Those beyond the frame get a pixel on its edge."""
    n = rows.shape[1]
    x, y, band, pixel = np.empty(n), np.empty(n), np.empty(n, np.int64), np.empty(n, np.int64)
    for event in range(n):
        x[event], y[event] = (rows[0, event] + 0.5) * UNIT, (rows[1, event] + 0.5) * UNIT
        band[event] = min(max((rows[2, event] - _LOWEST) // _UNITS_IN_BAND, 0), BANDS - 1)
        column = min(max(round(x[event] / PIXEL), -half), half) + half
        row = min(max(round(y[event] / PIXEL), -half), half) + half
        pixel[event] = row * (2 * half + 1) + column
    return x, y, band, pixel


@compiled
def background(
    band: Integers,
    pixel: Integers,
    rings: Floats,
    blocks: Floats,
    ring_of: Integers,
    block_of: Integers,
    factors: Floats,
) -> Floats:
    """The density of an `Acceptance` at each event, times the factor of its pixel."""
    density = np.empty(len(band))
    for event in range(len(band)):
        b, p = band[event], pixel[event]
        density[event] = rings[b, ring_of[p]] * blocks[b, block_of[p]] * factors[p]
    return density


def unpack(rows: Integers) -> tuple[Floats, Floats, Floats, Integers]:
    """The x, y, energy and cell of packed events."""
    x, y, log10_energy = (rows[:3] + 0.5) * UNIT
    return x, y, 10**log10_energy, rows[3].astype(np.intp)
