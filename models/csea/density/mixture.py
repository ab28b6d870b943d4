"""Sums of kernels: exact in any dimension, and on a lattice for many events in one."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import lgamma

import numpy as np

from csea.arrays import Floats

KERNELS = ("gaussian", "epanechnikov")
EXACT_PAIRS = 10_000_000
"""Up to this many pairs of a kernel and a point, every pair is evaluated."""

_PAIRS_IN_CACHE = 2**16
_WIDTHS_PER_OCTAVE = 8
_NODES_PER_WIDTH = 32
_REACH = {"gaussian": 8, "epanechnikov": 1}  # in widths
_ROUNDING = 1e-12


def log_kernel(kernel: str, squared_radius: Floats, dimensions: int) -> Floats:
    """The logarithm of a radial kernel of unit width and unit integral (eqs. 4.2 and 4.3)."""
    if kernel == "gaussian":
        return -0.5 * (squared_radius + dimensions * np.log(2 * np.pi))
    log_ball = dimensions / 2 * np.log(np.pi) - lgamma(dimensions / 2 + 1)
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(1 - squared_radius, 0)) + np.log(dimensions / 2 + 1) - log_ball


@dataclass(frozen=True, eq=False)
class Mixture:
    kernel: str
    centers: Floats  # (kernels, dimensions)
    widths: Floats  # the same shape
    weights: Floats

    def log_density(self, points: Floats) -> Floats:
        kernels, dimensions = self.centers.shape
        if dimensions == 1 and kernels > 1000 and kernels * len(points) > EXACT_PAIRS:
            return self._lattice_log_density(points)
        return self._exact_log_density(points)

    def log_terms(self, points: Floats) -> Floats:
        """The logarithm of each weighted kernel at each point: shape (kernels, points)."""
        return self._log_terms(points, self._log_heights()).T

    def sample(self, n_samples: int, rng: np.random.RandomState) -> Floats:
        picks = rng.choice(len(self.weights), n_samples, p=self.weights)
        dimensions = self.centers.shape[1]
        offsets = rng.standard_normal((n_samples, dimensions + 4))
        if self.kernel == "epanechnikov":
            # A uniform point on the unit sphere of four more dimensions projects to this kernel.
            offsets /= np.linalg.norm(offsets, axis=1, keepdims=True)
        return self.centers[picks] + self.widths[picks] * offsets[:, :dimensions]

    def _log_heights(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.weights) - np.log(self.widths).sum(axis=1)

    def _log_terms(self, points: Floats, log_heights: Floats) -> Floats:
        squared_radius = np.zeros((len(points), len(self.centers)))
        for x, centers, widths in zip(points.T, self.centers.T, self.widths.T, strict=True):
            squared_radius += ((x[:, None] - centers) / widths) ** 2
        return log_kernel(self.kernel, squared_radius, points.shape[1]) + log_heights

    def _exact_log_density(self, points: Floats) -> Floats:
        log_heights, result = self._log_heights(), np.empty(len(points))
        batch = max(1, _PAIRS_IN_CACHE // len(self.centers))
        for start in range(0, len(points), batch):
            terms = self._log_terms(points[start : start + batch], log_heights)
            top = terms.max(axis=1)
            # exp() is slow where it underflows, and such terms add nothing to the largest.
            relative = np.maximum(terms - np.where(np.isfinite(top), top, 0)[:, None], -60)
            result[start : start + batch] = top + np.log(np.exp(relative).sum(axis=1))
        return result

    def _lattice_log_density(self, points: Floats) -> Floats:
        """Kernels of nearly one width and place are merged, and each width is one convolution."""
        reach = _REACH[self.kernel] * _NODES_PER_WIDTH
        shape = np.exp(
            log_kernel(self.kernel, (np.r_[-reach : reach + 1] / _NODES_PER_WIDTH) ** 2, 1)
        )
        order = points[:, 0].argsort()  # np.interp is many times faster on ascending points
        ascending, density, merged = points[order, 0], np.zeros(len(points)), []
        for width, centers, weights in self._by_width():
            nodes, mass = _bin_linearly(centers, weights, width / _NODES_PER_WIDTH, reach + 2)
            density += np.interp(ascending, nodes, np.convolve(mass, shape / width, "same"), 0, 0)
            merged.append(np.stack([nodes, np.full_like(nodes, width), mass], axis=1)[mass > 0])
        result = np.empty(len(points))
        with np.errstate(divide="ignore"):
            result[order] = np.log(density)
        if self.kernel == "gaussian":  # whose far tails the convolution cuts off
            far = order[density < _ROUNDING * max(density.max(), 1 / self.widths.max())]
            table = np.concatenate(merged)
            tails = Mixture(self.kernel, table[:, :1], table[:, 1:2], table[:, 2])
            result[far] = tails._exact_log_density(points[far])
        return result

    def _by_width(self) -> Iterator[tuple[float, Floats, Floats]]:
        """Share each kernel between the two nearest of a geometric series of widths."""
        narrowest = self.widths.min()
        position = _WIDTHS_PER_OCTAVE * np.log2(self.widths[:, 0] / narrowest)
        below = position.astype(np.int16)
        order = below.argsort(kind="stable")  # a radix sort
        below, position = below[order], position[order]
        centers, weights = self.centers[order, 0], self.weights[order]
        for level in range(below[-1] + 2):
            near = slice(*below.searchsorted(np.array([level - 1, level + 1], dtype=np.int16)))
            shares = weights[near] * (1 - np.abs(position[near] - level))
            if shares.any():
                yield float(narrowest) * 2 ** (level / _WIDTHS_PER_OCTAVE), centers[near], shares


def _bin_linearly(x: Floats, weights: Floats, step: float, margin: int) -> tuple[Floats, Floats]:
    """Nodes `step` apart, and the weight that falls to each.

    Only blocks of `margin` nodes that hold an event, and their neighbours, exist. So an outlier
    costs three blocks however far out it lies.
    """
    position = (x - x[0]) / step
    block = np.floor(position / margin)
    blocks = np.unique(np.unique(block)[:, None] + [-1, 0, 1])
    slot = position + (blocks.searchsorted(block) - block) * margin
    left, size = slot.astype(np.intp), len(blocks) * margin
    to_right = weights * (slot - left)
    mass: Floats = np.zeros(size)
    mass += np.bincount(left, weights - to_right, size) + np.bincount(left + 1, to_right, size)
    return x[0] + (blocks[:, None] * margin + np.arange(margin)).ravel() * step, mass
