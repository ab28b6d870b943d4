"""The numbers that turn simulated events into an effective area."""

from dataclasses import dataclass

import numpy as np

from csea import grid


@dataclass(frozen=True)
class Thrown:
    """The showers of a point source's simulation, detected or not.

    Energies are in TeV. The scatter radius, in metres, is measured across the shower axis.
    """

    events: float
    index: float
    energy_min: float
    energy_max: float
    scatter_radius: float

    @property
    def exposure(self) -> float:
        """The seconds in which `grid.power_law(index)`, in cm-2 s-1, sends as many showers."""
        low, high = (grid.integral_above(self.index, e) for e in (self.energy_min, self.energy_max))
        return self.events / ((low - high) * np.pi * (100 * self.scatter_radius) ** 2)
