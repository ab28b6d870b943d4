"""Bringing features to a common, roughly normal shape."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from csea.arrays import Floats
from csea.regression.scoring import as_columns, mlp


class Normaliser(NamedTuple):
    """Compresses each feature's long tails, such as an image size has, and standardises it."""

    origin: Floats
    gain: Floats
    center: Floats
    scale: Floats

    @classmethod
    def of(cls, X: Floats) -> Normaliser:
        origin, gain = as_columns(np.array([_most_normal(column) for column in X.T]))
        compressed = cls(origin, gain, np.zeros(len(gain)), np.ones(len(gain)))(X)
        scale = np.where(np.ptp(compressed, axis=0) > 0, compressed.std(axis=0), np.inf)
        return cls(origin, gain, compressed.mean(axis=0), scale)

    def __call__(self, X: Floats) -> Floats:
        columns = as_columns(X)
        for column, origin, gain in zip(columns, self.origin, self.gain, strict=True):
            mlp.compress(column, origin, gain, column)
        return (columns.T - self.center) / self.scale


def _most_normal(column: Floats) -> tuple[float, float]:
    """The origin and gain of `mlp.compress` that bring a feature closest to a normal shape."""
    levels = (np.arange(500) + 0.5) / 500
    quantiles = np.quantile(column, levels).astype(np.float32)
    width = np.abs(quantiles - np.median(quantiles)).mean(dtype=float)
    if width == 0:
        return float(quantiles[0]), 1 / float(np.ptp(column) or 1)
    candidates = [(np.median(quantiles), gain / width) for gain in (0.1, 0.5, 2)]
    if column.min() >= 0:
        candidates += [(0, gain / width) for gain in (1, 5, 25)]
    normal, compressed = ndtri(levels), np.empty_like(quantiles)

    def normality(candidate: tuple[float, float]) -> float:
        mlp.compress(quantiles, *np.array(candidate, np.float32), compressed)
        return np.corrcoef(compressed, normal)[0, 1] if np.ptp(compressed) else -1

    return max(candidates, key=normality)
