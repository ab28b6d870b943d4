"""Simulated events for the delay benchmark, in the forms that its methods take."""

from dataclasses import dataclass

import numpy as np
import slices as sim

BACKGROUND = sim.rates(sim.flux_of(0.05))
ON_AND_OFF = np.concatenate([BACKGROUND, BACKGROUND / sim.ALPHA])


@dataclass(frozen=True)
class Sample:
    """Events as their slice and their column: the cell, plus the number of cells if OFF."""

    slices: int
    slice: np.ndarray
    column: np.ndarray

    @classmethod
    def draw(cls, rng, shares, signals):
        """Each of the `signals` shines for its share of each slice, over the background."""
        parts = [(np.ones(len(shares[0])), ON_AND_OFF)]
        numbers, columns = [], []
        for share, rates in [*parts, *zip(shares, signals, strict=True)]:
            counts = rng.poisson(sim.SLICE * rates.sum() * share)
            numbers.append(np.repeat(np.arange(len(share)), counts))
            columns.append(rng.choice(len(rates), counts.sum(), p=rates / rates.sum()))
        return cls(len(shares[0]), np.concatenate(numbers), np.concatenate(columns))

    def __add__(self, later):
        numbers = np.concatenate([self.slice, later.slice + self.slices])
        return Sample(self.slices + later.slices, numbers, np.append(self.column, later.column))

    def counts(self):
        columns = 2 * len(BACKGROUND)
        flat = np.bincount(self.slice * columns + self.column, minlength=self.slices * columns)
        return flat.reshape(self.slices, 2, -1)

    def per_slice(self, weights):
        return np.bincount(self.slice, weights[self.column], self.slices)

    def totals(self):
        on = np.arange(2 * len(BACKGROUND)) < len(BACKGROUND)
        return self.per_slice(on * 1.0), self.per_slice(~on * 1.0)

    def on_energies(self):
        """In units of their spread, shuffled within each slice."""
        rng, on = np.random.default_rng(0), self.column < len(BACKGROUND)
        energy = sim.conditions().response.cell_energy[self.column[on]]
        energy = (energy + rng.uniform(-0.025, 0.025, len(energy))) / 0.3
        order = np.argsort(self.slice[on] + rng.random(len(energy)))
        return self.slice[on][order].tolist(), energy[order].tolist()

    def on_counts(self):
        """Their square roots, doubled, which have a spread of about 1."""
        return range(self.slices), (2 * np.sqrt(self.totals()[0] + 3 / 8)).tolist()
