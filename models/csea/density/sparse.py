"""The sparse kernel density estimator of Chen, Hong and Harris (2007)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from csea.arrays import Floats, Integers
from csea.density.bandwidth import constant_feature, rule_of_thumb
from csea.density.base import DensityEstimator
from csea.density.mixture import Mixture
from csea.density.selection import sparse_mixture
from csea.validation import normalized_weights

_PARZEN_FACTORS = np.geomspace(0.1, 2, 21)  # times the normal rule of thumb
_KERNEL_FACTORS = np.geomspace(1.0, 3.5, 8)  # times the Parzen width


class SparseKDE(DensityEstimator):
    """A few Gaussians, placed on events, that reproduce the full kernel (Parzen) estimate.

    Args:
        bandwidth: Standard deviation of the kernels kept. By default, the multiple of the Parzen
            width that gives the best Akaike criterion.
        parzen_bandwidth: Standard deviation of the Parzen estimate's kernels. By default it is
            proportional to each feature's spread, with the best leave-one-out likelihood.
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

        if self.parzen_bandwidth is None:
            parzen = _parzen_width(events, weights, candidates)
        else:
            parzen = np.full(events.shape[1], float(self.parzen_bandwidth))
        target = np.exp(_gaussians(events, parzen, weights).log_density(points))

        if self.bandwidth is None:
            widths = np.outer(_KERNEL_FACTORS, parzen)
        else:
            widths = np.full((1, events.shape[1]), float(self.bandwidth))
        fits = (self._select(points, target, width) for width in widths)
        self.mixture_ = min(fits, key=lambda fit: _akaike(fit, events, weights))
        self.centers_, self.weights_ = self.mixture_.centers, self.mixture_.weights
        self.bandwidth_ = self.mixture_.widths[0].squeeze()[()]
        self.parzen_bandwidth_ = parzen.squeeze()[()]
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

    def _select(self, points: Floats, target: Floats, width: Floats) -> Mixture:
        design = np.exp(_gaussians(points, width, np.ones(len(points))).log_terms(points))
        kept, weights = sparse_mixture(design, target, self.max_kernels)
        return _gaussians(points[kept], width, weights)

    def _check_parameters(self) -> None:
        for name in ("bandwidth", "parzen_bandwidth"):
            width = getattr(self, name)
            if width is not None and (isinstance(width, str) or not 0 < width < np.inf):
                raise ValueError(f"{name} must be a positive number or None, not {width!r}")
        if self.max_kernels < 1 or self.max_candidates < 2:
            raise ValueError("max_kernels must be at least 1, and max_candidates at least 2")


def _gaussians(centers: Floats, width: Floats, weights: Floats) -> Mixture:
    return Mixture("gaussian", centers, np.broadcast_to(width, centers.shape), weights)


def _parzen_width(events: Floats, weights: Floats, judges: Integers) -> Floats:
    """The width under which the events `judges` are likeliest, given all the others."""
    reference = rule_of_thumb("normal", events, weights)
    if not reference.min() > 0:
        raise constant_feature(len(events))
    scores = []
    for factor in _PARZEN_FACTORS:
        terms = _gaussians(events, factor * reference, weights).log_terms(events[judges])
        terms[judges, np.arange(len(judges))] = -np.inf
        scores.append(weights[judges] @ np.logaddexp.reduce(terms))
    return _PARZEN_FACTORS[np.argmax(scores)] * reference


def _akaike(fit: Mixture, events: Floats, weights: Floats) -> float:
    """Half of it, counting a place and a weight for each kernel."""
    log_likelihood = weights @ fit.log_density(events) / (weights @ weights)
    return float(fit.centers.size + len(fit.weights) - log_likelihood)
