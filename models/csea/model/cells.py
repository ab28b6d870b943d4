"""Cells: classes of events with a like predicted energy and a like uncertainty."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from csea import grid
from csea.arrays import Floats, Integers, Mask
from csea.model.loops import find_cells

WIDTH = 0.05
STEPS = round((grid.EDGES[-1] - grid.EDGES[0]) / WIDTH)
LOWEST = float(grid.EDGES[0])

MIN_EVENTS = 30
EVENTS_PER_CLASS = 300
MAX_CLASSES = 3


class Cells(NamedTuple):
    """A look-up table with a row for each `WIDTH` of predicted log10 E.

    Attributes:
        first: The cell of the best measured events.
        cuts: Each of these that an event's spread exceeds moves it on by one cell.
    """

    first: Integers
    cuts: Floats

    @property
    def size(self) -> int:
        return int(self.first[-1] + np.isfinite(self.cuts[-1]).sum() + 1)

    def find(self, energy: Floats, spread: Floats) -> Integers:
        return self.of_scored(energy, spread, np.ones(len(energy), bool))[0]

    def of_scored(
        self, energy: Floats, spread: Floats, scored: Mask
    ) -> tuple[Integers, Floats, Floats]:
        """The cell, energy and spread of all events, from those of the `scored` ones."""
        return find_cells(energy, spread, scored, self.first, self.cuts, LOWEST, WIDTH)


def choose_cells(energy: Floats, spread: Floats) -> Cells:
    """Merge energy bins until each holds `MIN_EVENTS`, and split rich ones by their spread."""
    step = np.clip((energy - LOWEST) / WIDTH, 0, STEPS - 1).astype(int)
    below = np.concatenate([[0], np.cumsum(np.bincount(step, minlength=STEPS))])
    edges = [0]
    for edge in range(1, STEPS):
        if min(below[edge] - below[edges[-1]], below[-1] - below[edge]) >= MIN_EVENTS:
            edges.append(edge)

    cells = Cells(np.zeros(STEPS, np.int64), np.full((STEPS, MAX_CLASSES - 1), np.inf))
    count = 0
    for start, stop in pairwise([*edges, STEPS]):
        spreads = spread[(step >= start) & (step < stop)]
        classes = int(np.clip(len(spreads) // EVENTS_PER_CLASS, 1, MAX_CLASSES))
        cuts = np.quantile(spreads, np.arange(1, classes) / classes)
        if np.bincount(np.searchsorted(cuts, spreads), minlength=classes).min() < MIN_EVENTS:
            cuts = cuts[:0]  # the spreads are all alike
        cells.first[start:stop], cells.cuts[start:stop, : len(cuts)] = count, cuts
        count += len(cuts) + 1
    return cells
