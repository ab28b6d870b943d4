"""The spectrum that is assumed of a source whose events are too few to show their own."""

from functools import lru_cache
from typing import NamedTuple

from csea import grid
from csea.response import Response
from csea.shape import Shape


class FluxPerRate(NamedTuple):
    """The integral flux that one event a second stands for, and the error of its logarithm."""

    value: float
    log_error: float


class AssumedSpectrum:
    """A shape under a response, scaled to one event a second.

    Attributes:
        flux, signal: Per true bin, and per cell.
        power_law_rate: The events a second from `grid.power_law(index)`.
    """

    def __init__(self, response: Response, shape: Shape | None, index: float) -> None:
        self._acceptance = response.acceptance
        self._shape = shape or Shape.power_law(response, index)
        flux = self._shape.flux()
        self.flux = flux / self._acceptance.dot(flux)
        self.signal = response.matrix.dot(self.flux)
        self.power_law_rate = float(self._acceptance.dot(grid.power_law(index)))
        self._above: dict[float, FluxPerRate] = {}

    def above(self, energy: float) -> FluxPerRate:
        if energy not in self._above:
            share = grid.share_between(energy)
            value = float(share.dot(self.flux))
            change = (share / value - self._acceptance) * self.flux
            self._above[energy] = FluxPerRate(value, self._shape.error_of(change))
        return self._above[energy]


assumed_spectrum = lru_cache(maxsize=32)(AssumedSpectrum)
"""A faint source's windows assume the same throughout a run."""
