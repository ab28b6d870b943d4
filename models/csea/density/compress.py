"""A tabulated density as a handful of Gaussians, small enough to travel in an alert."""

import numpy as np

from csea.arrays import Floats
from csea.density.selection import sparse_mixture

_POINTS = 48
_RELATIVE_WIDTHS = (0.35, 0.5, 0.7, 1.0)


def compress_density(
    x: Floats, density: Floats, max_kernels: int = 8
) -> tuple[Floats, Floats, float]:
    """Centers (ascending), weights (summing to 1) and the common standard deviation.

    This is the sparse estimator of Chen et al. with `density` in the place of the Parzen estimate.
    Of a few widths, it keeps the one whose mixture is nearest in the KS distance.
    """
    x, density = np.asarray(x, dtype=float), np.asarray(density, dtype=float)
    if x.ndim != 1 or x.shape != density.shape or len(x) < 2 or not (np.diff(x) > 0).all():
        raise ValueError("x must be an ascending grid with one value of the density at each point")
    if not (np.isfinite(density).all() and density.min() >= 0 and density.any()):
        raise ValueError("the density must be finite, non-negative and not zero everywhere")
    if max_kernels < 1:
        raise ValueError("max_kernels must be at least 1")

    density = density / np.trapezoid(density, x)
    # The standard deviation of a Gaussian, but not inflated by long tails or a second peak.
    scale = 1 / (2 * np.sqrt(np.pi) * np.trapezoid(density**2, x))
    cumulative = np.cumsum(density * np.gradient(x))
    low, high = x[np.searchsorted(cumulative, cumulative[-1] * np.array([0.001, 0.999]))]
    points = np.linspace(low - scale, high + scale, _POINTS)
    target = np.interp(points, x, density, left=0, right=0)
    squared_distance = (points[:, None] - points) ** 2

    fits = []
    for width in np.maximum(scale * np.array(_RELATIVE_WIDTHS), 0.7 * (points[1] - points[0])):
        design = np.exp(-squared_distance / (2 * width**2)) / (np.sqrt(2 * np.pi) * width)
        kept, weights = sparse_mixture(design, target, max_kernels, passes=1, updates=0)
        distance = np.abs(np.cumsum(design[:, kept] @ weights - target)).max()
        order = kept.argsort()
        fits.append((distance, (points[kept[order]], weights[order], float(width))))
    return min(fits, key=lambda fit: fit[0])[1]
