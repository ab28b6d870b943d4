"""Distances between two densities on one grid (Schmidt 2019, 6.2)."""

import numpy as np

from csea.arrays import Floats


def cumulative(x: Floats, density: Floats) -> Floats:
    """The distribution function at each grid point, by the trapezoid rule, ending at 1."""
    areas = np.concatenate([[0], np.cumsum(np.diff(x) * (density[1:] + density[:-1]))])
    return areas / areas[-1]


def emd(x: Floats, f: Floats, g: Floats) -> float:
    """Earth mover's distance, in units of `x`: the area between the distribution functions."""
    return float(np.trapezoid(np.abs(cumulative(x, f) - cumulative(x, g)), x))


def ks(x: Floats, f: Floats, g: Floats) -> float:
    """Kolmogorov-Smirnov distance: the widest gap between the distribution functions."""
    return float(np.abs(cumulative(x, f) - cumulative(x, g)).max())
