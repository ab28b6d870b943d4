"""Kernel density estimation whose kernels can follow each event's uncertainty."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from csea.arrays import Floats
from csea.density.bandwidth import constant_feature, rule_of_thumb
from csea.density.base import DensityEstimator, certainty_weights
from csea.density.mixture import KERNELS, Mixture
from csea.validation import normalized_weights, per_event


class KernelDensity(DensityEstimator):
    """One kernel on each event (Schmidt 2019, section 4.2).

    >>> KernelDensity(bandwidth=1.0).fit([[0.0]]).density([[0.0]]).round(3)
    array([0.399])

    Args:
        bandwidth: The h of eq. 4.1: the Gaussian's standard deviation, or the radius of the
            Epanechnikov kernel. Or a rule of thumb, applied to each feature: "normal" (1.06 s),
            "robust" (1.06 min(s, IQR / 1.349)), "silverman" (0.9 times that minimum) or "scott"
            (s), each times n ** -0.2 in one dimension. The rules are those of the Gaussian kernel;
            the Epanechnikov kernel smooths as much at `factor=2.214`.
        kernel: "gaussian" or "epanechnikov".
        factor: Multiplies the bandwidth; rho in eqs. 4.7 and 4.8.
        uncertainty: What the `sigma` given to `fit` does. "additive": h + strength * sigma;
            "multiplicative": h * (1 + strength * sigma); "weights": events count as
            exp(-strength * sigma); None: nothing.
        strength: Lambda in eqs. 4.7 and 4.8.

    Attributes:
        bandwidth_: h times `factor`; an array with one for each feature if there are several.
        mixture_: The centers, widths and weights of all kernels.
    """

    def __init__(
        self,
        bandwidth: float | str = "silverman",
        *,
        kernel: str = "gaussian",
        factor: float = 1.0,
        uncertainty: Literal["additive", "multiplicative", "weights"] | None = "additive",
        strength: float = 1.0,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.factor = factor
        self.uncertainty = uncertainty
        self.strength = strength

    def fit(
        self,
        X: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> Self:
        """`X` has one row for each event, and `sigma` one uncertainty."""
        self._check_parameters()
        events = validate_data(self, X, dtype=np.float64, copy=True)
        weights = normalized_weights(sample_weight, len(events))
        if isinstance(self.bandwidth, str):
            bandwidth = self.factor * rule_of_thumb(self.bandwidth, events, weights)
        else:
            bandwidth = np.full(events.shape[1], self.factor * float(self.bandwidth))

        widths = np.broadcast_to(bandwidth, events.shape)
        if sigma is not None:
            doubt = self.strength * per_event(sigma, len(events), "sigma")
            if self.uncertainty == "additive":
                widths = widths + doubt[:, None]
            elif self.uncertainty == "multiplicative":
                widths = widths * (1 + doubt[:, None])
            elif self.uncertainty == "weights":
                weights = certainty_weights(weights, doubt)
        if not widths.min() > 0:
            raise constant_feature(len(events))
        self.bandwidth_ = bandwidth.squeeze()[()]
        self.mixture_ = Mixture(self.kernel, events, widths, weights)
        return self

    def contributions(self, X: ArrayLike) -> Floats:
        points = self._points(X)
        return np.exp(self.mixture_.log_terms(points))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        check_is_fitted(self)
        return self.mixture_.sample(n_samples, check_random_state(random_state))

    def _log_density(self, points: Floats) -> Floats:
        return self.mixture_.log_density(points)

    def _check_parameters(self) -> None:
        if self.kernel not in KERNELS:
            raise ValueError(f"kernel must be one of {KERNELS}, not {self.kernel!r}")
        if self.uncertainty not in ("additive", "multiplicative", "weights", None):
            raise ValueError(
                "uncertainty must be 'additive', 'multiplicative', 'weights' or None, "
                f"not {self.uncertainty!r}"
            )
        if not isinstance(self.bandwidth, str) and not 0 < self.bandwidth < np.inf:
            raise ValueError(f"bandwidth must be positive, not {self.bandwidth}")
        if not (0 < self.factor < np.inf and 0 <= self.strength < np.inf):
            raise ValueError("factor must be positive, and strength must not be negative")
