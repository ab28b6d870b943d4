"""The one grid of true energies, in log10(E / TeV), on which responses and spectra live.

A shared grid lets exposures of different runs add, and lets a baseline outlive its model.
"""

import math
from functools import lru_cache

import numpy as np

from csea.arrays import Floats

STEP = 0.025
EDGES: Floats = np.arange(-80, 121) * STEP  # 10 GeV to 1 PeV
CENTERS: Floats = (EDGES[1:] + EDGES[:-1]) / 2

LN_10 = math.log(10)
LN_CENTERS: Floats = CENTERS * LN_10

TYPICAL_INDEX = 2.7
"""Of cosmic rays and of most simulations; stands in wherever no index is known."""


def power_law(index: float) -> Floats:
    """Flux in each bin of dN/dE ~ E**-index, scaled to 1 per unit of ln E at 1 TeV."""
    return np.exp((1 - index) * LN_CENTERS + math.log(STEP * LN_10))


TYPICAL_FLUX = power_law(TYPICAL_INDEX)


def integral_above(index: float, energy: float = 1.0) -> float:
    """Flux of `power_law(index)` from `energy` (TeV) to the top of the grid."""
    span = float(EDGES[-1]) * LN_10 - math.log(energy)
    slope = 1 - index
    return float(energy**slope * (math.expm1(slope * span) / slope if slope else span))


@lru_cache(maxsize=256)
def share_between(low: float, high: float = np.inf) -> Floats:
    """The part of each bin that lies between two energies in TeV."""
    below = (np.log10([[low], [high]]) - EDGES[:-1]) / STEP
    below = np.minimum(np.maximum(below, 0), 1)
    share = np.asarray(below[1] - below[0])
    share.flags.writeable = False
    return share
