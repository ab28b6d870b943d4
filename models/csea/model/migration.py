"""From out-of-sample predictions to counts per cell and true energy."""

from typing import NamedTuple

import numpy as np

from csea import grid
from csea.arrays import Floats, Mask
from csea.model.cells import Cells
from csea.model.smoothing import smooth_rate

MIN_EVENTS_PER_BIN = 40
"""A true bin with fewer borrows from its neighbours."""
EVENTS_PER_SLOPE = 200


class Predictions(NamedTuple):
    """Of simulated events, in log10(E / TeV), and the events' weights."""

    true: Floats
    energy: Floats
    spread: Floats
    weight: Floats


def fits_grid(true: Floats) -> bool:
    """Whether these can be a Cherenkov telescope's energies; in the wrong unit they cannot."""
    low, median, high = np.quantile(true, [0.1, 0.5, 0.999])
    return bool(low > grid.EDGES[0] and median < grid.EDGES[-1] - 1 and high < grid.EDGES[-1])


def simulated_range(true: Floats) -> tuple[float, float]:
    """The range of the true energies, widened at each end by the usual gap between events there."""
    ordered = np.sort(true)
    low, high = ordered[0] - (ordered[5] - ordered[0]) / 5, ordered[-1] + np.ptp(ordered[-6:]) / 5
    return max(low, grid.EDGES[0]), min(high, grid.EDGES[-1])


def coverage(low: float, high: float) -> Floats:
    """The part of each true bin that lies within a range."""
    return np.diff(np.clip(grid.EDGES, low, high)) / grid.STEP


def smooth_counts(
    true: Floats, weight: Floats, bounds: tuple[float, float], moved: Floats
) -> tuple[Floats, Floats]:
    """The summed weights in each true bin, and how many unweighted events would be as precise.

    Both are smooth within the simulated `bounds`, and zero beyond them. The events have been
    `moved` in energy by these amounts, which blurs the bounds; that is undone.
    """
    covered = coverage(*bounds)
    inside = covered > 0
    shifts = np.quantile(moved, (np.arange(20) + 0.5) / 20)
    exposure = np.mean([coverage(bounds[0] + s, bounds[1] + s) for s in shifts], axis=0)
    sums = np.histogram(true, grid.EDGES, weights=weight)[0] * (exposure > 0)
    unit = _weight_unit(true, weight)
    covered[inside] *= smooth_rate((sums / unit)[inside], (exposure / unit)[inside])
    return covered, covered / unit


def _weight_unit(true: Floats, weight: Floats) -> Floats:
    """In this unit, each true bin's summed weights scatter as a Poisson count does."""
    if not np.ptp(weight):
        return np.full(len(grid.CENTERS), weight[0])
    order = np.argsort(true)
    true, weight = true[order], weight[order]
    near = (weight[_nearest(true, center, EVENTS_PER_SLOPE)] for center in grid.CENTERS)
    return np.array([np.average(weights, weights=weights) for weights in near])


def migration(events: Predictions, cells: Cells, support: Mask) -> Floats:
    """P(cell | true bin), of shape (cells, true bins), for the bins in `support`."""
    true, energy, spread, weight = np.array(events)[:, np.argsort(events.true)]
    edges = np.searchsorted(true, grid.EDGES)
    matrix = np.zeros((cells.size, len(grid.CENTERS)))
    for j in np.flatnonzero(support):
        rows, shift = slice(edges[j], edges[j + 1]), np.zeros(1)
        if edges[j + 1] - edges[j] < MIN_EVENTS_PER_BIN:
            # Borrowed events are slid along the trend, so that they do not widen the resolution.
            rows = _nearest(true, grid.CENTERS[j], MIN_EVENTS_PER_BIN)
            around = _nearest(true, grid.CENTERS[j], EVENTS_PER_SLOPE)
            covariance = np.cov(true[around], energy[around])
            slope = np.clip(covariance[0, 1] / (covariance[0, 0] + 1e-12), 0, 1)
            shift = slope * (grid.CENTERS[j] - true[rows])
        found = cells.find(energy[rows] + shift, spread[rows])
        matrix[:, j] = np.bincount(found, weight[rows], cells.size) / weight[rows].sum()
    return matrix


def _nearest(ordered: Floats, value: float, n: int) -> slice:
    """The `n` entries that lie closest to a value."""
    start = int(np.searchsorted(ordered[:-n] + ordered[n:], 2 * value))
    return slice(start, start + n)
