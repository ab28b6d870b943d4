"""The histogram as a density estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import validate_data

from csea.arrays import Floats, Integers
from csea.density.base import DensityEstimator, certainty_weights
from csea.validation import normalized_weights, per_event


class Histogram(DensityEstimator):
    """The density of one feature in bins (Schmidt 2019, section 4.1).

    Args:
        bins: A number of equal bins, or their edges. Events outside the edges are left out.
        weighted: Whether events count as exp(-sigma), where `fit` is given `sigma`.

    Attributes:
        edges_: Of the bins.
        heights_: The density in each.
    """

    def __init__(self, bins: int | ArrayLike = 20, *, weighted: bool = False) -> None:
        self.bins = bins
        self.weighted = weighted

    def fit(
        self,
        X: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> Self:
        events = validate_data(self, X, dtype=np.float64)
        if events.shape[1] != 1:
            raise ValueError(f"a histogram takes one feature, but X has {events.shape[1]}")
        weights = normalized_weights(sample_weight, len(events))
        if self.weighted and sigma is not None:
            weights = certainty_weights(weights, per_event(sigma, len(events), "sigma"))
        mass, self.edges_ = np.histogram(events[:, 0], self.bins, weights=weights)
        if not mass.any():
            raise ValueError("no event lies within the edges of the bins")
        self.heights_ = mass / mass.sum() / np.diff(self.edges_)
        self._event_bins = self._bins_of(events)
        self._event_heights = (
            weights / mass.sum() / np.r_[np.diff(self.edges_), np.inf][self._event_bins]
        )
        return self

    def contributions(self, X: ArrayLike) -> Floats:
        bins = self._bins_of(self._points(X))
        return self._event_heights[:, None] * (self._event_bins[:, None] == bins)

    def _log_density(self, points: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.r_[self.heights_, 0.0])[self._bins_of(points)]

    def _bins_of(self, points: Floats) -> Integers:
        """-1 outside the edges. The last bin includes its upper edge, as in numpy."""
        x = points[:, 0]
        return np.where(x > self.edges_[-1], -1, np.digitize(x, self.edges_[:-1]) - 1)
