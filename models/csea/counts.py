"""Events counted in an ON region, with the background that OFF regions predict for it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from csea.arrays import Floats
from csea.compiled import compiled

_REACH = 12  # cells
_NEIGHBOURS = np.exp(-0.5 * (np.arange(-_REACH, _REACH + 1) / 4) ** 2)
_NEIGHBOURS_BEFORE = np.concatenate([[0], _NEIGHBOURS.cumsum()])


@dataclass(frozen=True, eq=False)
class Counts:
    """Per cell: `n_on`, `alpha * n_off` and `alpha**2 * n_off`. These add even as alpha varies."""

    on: Floats
    background: Floats | float = 0.0
    background_variance: Floats | float = 0.0

    def __add__(self, other: Counts) -> Counts:
        return Counts(
            self.on + other.on,
            self.background + other.background,
            self.background_variance + other.background_variance,
        )

    @cached_property
    def excess(self) -> Floats:
        return np.asarray(self.on - self.background, dtype=float)

    @cached_property
    def total_excess(self) -> float:
        return float(self.excess.sum())

    @cached_property
    def excess_error(self) -> float:
        """Of the excess in all cells together."""
        return math.sqrt((self.on + self.background_variance).sum())

    @cached_property
    def signal_to_noise(self) -> float:
        """The excess over its error: the square root of the count where there is no background."""
        return self.total_excess / self.excess_error if self.excess_error else 0.0

    @cached_property
    def noise(self) -> Floats:
        """Variance that the background and its subtraction add to each cell's excess."""
        background = float(np.add.reduce(self.background, axis=None))
        if not background:
            return np.zeros(len(self.on))
        alpha = float(np.add.reduce(self.background_variance, axis=None)) / background or 1.0
        variance = np.add(self.background, self.background_variance, dtype=float)
        return borrow_from_neighbours(variance, alpha * (1 + alpha))


@compiled
def borrow_from_neighbours(counts: Floats, one_event: float) -> Floats:
    """Estimate each cell's mean: its own count where that is large, else its neighbours'.

    The neighbours act as a gamma prior worth ten events. No cell is left at zero, since an
    empty OFF cell does not prove that there is no background.
    """
    cells, means, threshold = len(counts), np.zeros(len(counts)), -1
    for cell in range(cells):
        if counts[cell] > 0:
            threshold = cell if threshold < 0 else threshold
            for near in range(max(cell - _REACH, 0), min(cell + _REACH + 1, cells)):
                means[near] += counts[cell] * _NEIGHBOURS[near - cell + _REACH]
    for cell in range(cells):
        # Only neighbours above the threshold could have had events.
        first = min(max(max(threshold, 0) - cell + _REACH, 0), len(_NEIGHBOURS))
        weight = (
            _NEIGHBOURS_BEFORE[min(cells - cell, _REACH + 1) + _REACH] - _NEIGHBOURS_BEFORE[first]
        )
        nearby = means[cell] / max(weight, _NEIGHBOURS_BEFORE[-1] / 2) + 0.3 * one_event / cells
        means[cell] = nearby * (counts[cell] + 10 * one_event) / (nearby + 10 * one_event)
    return means


def li_ma_significance(n_on: float, n_off: float, alpha: float) -> float:
    """Li & Ma (1983), eq. 17, negative for a deficit, and zero without events."""
    total = n_on + n_off
    on_term = n_on * math.log((1 + alpha) / alpha * n_on / total) if n_on else 0.0
    off_term = n_off * math.log((1 + alpha) * n_off / total) if n_off else 0.0
    return math.copysign(math.sqrt(max(2 * (on_term + off_term), 0.0)), n_on - alpha * n_off)
