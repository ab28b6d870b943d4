"""What an iterative unfolding returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from csea.arrays import Floats, Integers

Affinity = Callable[[Floats], Floats]
"""How strongly each observed event speaks for each of some values: shape (events, values)."""


class Iteration(NamedTuple):
    step: float
    chi2: float  # the distance that the estimate moved
    probabilities: Floats  # the estimate after the step
    proposal: Floats  # where a step of 1 leads


@dataclass(frozen=True, eq=False)
class Unfolding:
    """The distribution of the observed events' true values.

    Attributes:
        edges: Of the bins; for CSEA, of the fine cells on which its curve is tabulated.
        continuous: Whether `density` is a curve through the cells, or constant in each bin.
        training_weights: With these weights (mean 1), the training set follows the result.
    """

    edges: Floats = field(repr=False)
    prior: Floats = field(repr=False)
    history: Sequence[Iteration] = field(repr=False)
    continuous: bool = False
    training_weights: Floats | None = field(default=None, repr=False)
    _affinities: Sequence[Affinity] = field(default=(), repr=False)

    @property
    def probabilities(self) -> Floats:
        """Of each bin; they sum to 1."""
        return self.history[-1].probabilities

    @property
    def centers(self) -> Floats:
        return midpoints(self.edges)

    def density(self, x: ArrayLike) -> Floats:
        return self._curve(self.probabilities, np.asarray(x, dtype=float))

    def cdf(self, x: ArrayLike, iteration: int = -1) -> Floats:
        cumulative = np.r_[0, self.history[iteration].probabilities.cumsum()]
        return np.interp(np.asarray(x, dtype=float), self.edges, cumulative)

    def contributions(self, x: ArrayLike) -> Floats:
        """What each observed event adds to `density(x)`: shape (events, len(x)).

        Every iteration counts as much as it does in the result, and what is left of the prior is
        shared equally. After a step longer than 1, single values can be negative.
        """
        if not self._affinities:
            raise ValueError("only CSEA and DSEA follow single events")
        x = np.asarray(x, dtype=float).ravel()
        from_prior, from_events = self._curve(self.prior, x), np.zeros(1)
        for iteration, affinity in zip(self.history, self._affinities, strict=True):
            shares = affinity(x) + 1e-200  # where no event speaks, all share equally
            shares *= iteration.step * self._curve(iteration.proposal, x) / shares.sum(axis=0)
            from_events = (1 - iteration.step) * from_events + shares
            from_prior = (1 - iteration.step) * from_prior
        return from_events + from_prior / len(from_events)

    def _curve(self, probabilities: Floats, x: Floats) -> Floats:
        heights = probabilities / np.diff(self.edges)
        inside = (x >= self.edges[0]) & (x <= self.edges[-1])
        if self.continuous:
            return np.interp(x, self.centers, heights) * inside
        return heights[bin_of(x, self.edges)] * inside


def midpoints(edges: Floats) -> Floats:
    return (edges[1:] + edges[:-1]) / 2


def bin_of(x: Floats, edges: Floats) -> Integers:
    """Values beyond the edges count for the outermost bins."""
    return np.digitize(x, edges[1:-1])
