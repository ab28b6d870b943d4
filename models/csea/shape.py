"""A spectrum's shape as a log-parabola with errors: what one fit can lend to another."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from csea import grid
from csea.arrays import Floats
from csea.response import Response

INDEX_SPREAD = 0.5
TYPICAL_CURVATURE, CURVATURE_SPREAD = 0.07, 0.12
"""What is assumed of an unknown source. Most spectra steepen a little."""

PARABOLA_REACH = 3.0
"""E-folds of energy from the pivot beyond which the parabola goes on as a power law."""


class Shape(NamedTuple):
    """dN/dE ~ x ** -(index + curvature * ln x), with x = E / 10**pivot TeV.

    The two errors are independent, as they are where the pivot lies amid the events.
    """

    index: float  # type: ignore[assignment]  # hides the tuple's method
    curvature: float = 0.0
    pivot: float = 0.0
    index_error: float = INDEX_SPREAD
    curvature_error: float = CURVATURE_SPREAD

    @classmethod
    def power_law(cls, response: Response, index: float | None = None) -> Shape:
        """About the energies that this response would detect; by default, its own index."""
        index = response.index if index is None else index
        detected = response.acceptance * grid.power_law(index)
        return cls(index, pivot=float(detected.dot(grid.CENTERS) / detected.sum()))

    @classmethod
    def typical(cls, response: Response) -> Shape:
        return cls(response.index, TYPICAL_CURVATURE, cls.power_law(response).pivot)

    @classmethod
    def nearest(cls, flux: Floats, response: Response) -> Shape | None:
        """To a flux per bin, at the energies that the response detects. None if there are none."""
        detected = response.acceptance * flux
        seen = detected > 0
        if seen.sum() < 3:
            return None
        weights = detected[seen] / detected.sum()
        pivot = float(weights @ grid.CENTERS[seen])
        terms = cls(0.0, pivot=pivot).terms()[seen]
        weighted = terms.T * weights
        _, slope, curvature = np.linalg.lstsq(weighted @ terms, weighted @ np.log(flux[seen]))[0]
        return cls(1 + float(slope), float(curvature), pivot)

    def terms(self) -> Floats:
        """(bins, 3): the change of the log flux with the log amplitude, index and curvature."""
        return _terms(self.pivot)

    def flux(self) -> Floats:
        """In each bin of `csea.grid`, on an arbitrary scale."""
        return np.exp(self.terms().dot((0.0, self.index - 1, self.curvature)))

    def error_of(self, weights: Floats) -> float:
        """The error of `weights @ log(flux)`."""
        _, by_index, by_curvature = weights.dot(self.terms()).tolist()
        return math.hypot(by_index * self.index_error, by_curvature * self.curvature_error)

    def widened(self, index_error: float, curvature_error: float) -> Shape:
        return Shape(
            *self[:3],
            math.hypot(self.index_error, index_error),
            math.hypot(self.curvature_error, curvature_error),
        )


@lru_cache(maxsize=64)
def _terms(pivot: float) -> Floats:
    ln_x = (grid.CENTERS - pivot) * math.log(10)
    inner = np.minimum(np.maximum(ln_x, -PARABOLA_REACH), PARABOLA_REACH)
    terms = np.ones((len(ln_x), 3))
    terms[:, 1], terms[:, 2] = -ln_x, inner * (inner - 2 * ln_x)
    return terms
