"""The sparse kernel density estimator of Chen, Hong and Harris (2007)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from csea.arrays import Floats
from csea.density.bandwidth import cross_validated_width
from csea.density.base import DensityEstimator
from csea.density.mixture import Mixture
from csea.density.selection import sparse_mixture
from csea.validation import normalized_weights


class SparseKDE(DensityEstimator):
    """A few Gaussians, placed on events, that reproduce the full kernel (Parzen) estimate.

    Args:
        bandwidth: Standard deviation of the kernels kept. By default each feature gets its own,
            by cross-validation.
        parzen_bandwidth: That of the Parzen estimate. If only one of the two widths is given,
            this one is half the other.
        max_kernels: An upper limit. The leave-one-out error usually ends the selection sooner.
        max_candidates: Of a larger sample, so many events are drawn as candidate centers and
            regression points, which bounds time and memory. The Parzen estimate uses all events.
        random_state: Seeds that draw.

    Attributes:
        centers_: Shape (kernels, features).
        weights_: Positive, and summing to 1.
        bandwidth_, parzen_bandwidth_: With several features, one for each.
    """

    def __init__(
        self,
        bandwidth: float | None = None,
        *,
        parzen_bandwidth: float | None = None,
        max_kernels: int = 50,
        max_candidates: int = 600,
        random_state: Any = 0,
    ) -> None:
        self.bandwidth = bandwidth
        self.parzen_bandwidth = parzen_bandwidth
        self.max_kernels = max_kernels
        self.max_candidates = max_candidates
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        self._check_parameters()
        events = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        weights = normalized_weights(sample_weight, len(events))
        self._events, self._event_weights = events, weights
        candidates = np.flatnonzero(weights)
        if len(candidates) > self.max_candidates:
            rng = check_random_state(self.random_state)
            candidates = rng.choice(candidates, self.max_candidates, replace=False)
        points = events[candidates]

        width, parzen = self._widths(points, weights[candidates], int((weights > 0).sum()))
        target = np.exp(_gaussians(events, parzen, weights).log_density(points))
        design = np.exp(_gaussians(points, width, np.ones(len(points))).log_terms(points))
        kept, self.weights_ = sparse_mixture(design, target, self.max_kernels)
        self.centers_ = points[kept]
        self.mixture_ = _gaussians(self.centers_, width, self.weights_)
        self.bandwidth_, self.parzen_bandwidth_ = width.squeeze()[()], parzen.squeeze()[()]
        return self

    def contributions(self, X: ArrayLike) -> Floats:
        """Each kernel is shared among the events in proportion to their part in it."""
        points = self._points(X)
        at_events = self.mixture_.log_terms(self._events)
        parts = self._event_weights * np.exp(at_events - np.logaddexp.reduce(at_events))
        shares = parts / parts.sum(axis=1, keepdims=True)
        return shares.T @ np.exp(self.mixture_.log_terms(points))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        check_is_fitted(self)
        return self.mixture_.sample(n_samples, check_random_state(random_state))

    def _log_density(self, points: Floats) -> Floats:
        return self.mixture_.log_density(points)

    def _widths(self, points: Floats, weights: Floats, n_events: int) -> tuple[Floats, Floats]:
        """Of the kernels kept, and of the Parzen estimate."""
        dimensions = points.shape[1]
        if self.bandwidth is None and self.parzen_bandwidth is None:
            # A fitted kernel stands for many events and their scatter, so it should be wider than
            # a Parzen kernel. The factor suited Gaussian mixtures of one to six dimensions best.
            width = 2 * dimensions**-0.1 * cross_validated_width(points, weights / weights.sum())
            return width, width / 2 * (len(points) / n_events) ** (1 / (dimensions + 4))
        given = self.bandwidth or 2 * (self.parzen_bandwidth or 0)
        return np.full(dimensions, given), np.full(dimensions, self.parzen_bandwidth or given / 2)

    def _check_parameters(self) -> None:
        for name in ("bandwidth", "parzen_bandwidth"):
            width = getattr(self, name)
            if width is not None and (isinstance(width, str) or not 0 < width < np.inf):
                raise ValueError(f"{name} must be a positive number or None, not {width!r}")
        if self.max_kernels < 1 or self.max_candidates < 2:
            raise ValueError("max_kernels must be at least 1, and max_candidates at least 2")


def _gaussians(centers: Floats, width: Floats, weights: Floats) -> Mixture:
    return Mixture("gaussian", centers, np.broadcast_to(width, centers.shape), weights)
