"""Distances between two densities on one grid (Schmidt 2019, 6.2)."""

import numpy as np

from csea.arrays import Floats


def cumulative(x: Floats, density: Floats) -> Floats:
    """The distribution function at each grid point, by the trapezoid rule, ending at 1."""
    areas = np.zeros(len(x))
    areas[1:] = ((x[1:] - x[:-1]) * (density[1:] + density[:-1])).cumsum()
    return areas / areas[-1]


def emd_and_ks(x: Floats, f: Floats, g: Floats) -> tuple[float, float]:
    """The area between the distribution functions, in units of `x`, and their widest gap."""
    gap = np.abs(cumulative(x, f) - cumulative(x, g))
    return float((x[1:] - x[:-1]).dot(gap[1:] + gap[:-1])) / 2, float(gap.max())


def emd(x: Floats, f: Floats, g: Floats) -> float:
    """Earth mover's distance."""
    return emd_and_ks(x, f, g)[0]


def ks(x: Floats, f: Floats, g: Floats) -> float:
    """Kolmogorov-Smirnov distance."""
    return emd_and_ks(x, f, g)[1]
