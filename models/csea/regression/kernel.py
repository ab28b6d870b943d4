"""Gaussian process and kernel ridge regression (thesis sections 3.3 and 3.4).

Their time grows with the cube of the training events and their memory with the square, so both
fit at most `max_samples` events, drawn by weight, and predict in blocks.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats
from sklearn import gaussian_process
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils import check_random_state

from csea.arrays import Floats, Integers
from csea.regression.base import UncertainRegressor, effective_size, require_at_least
from csea.regression.normal import Normaliser

BLOCK = 1000
TUNING_SAMPLES = 400


class GaussianProcessRegressor(UncertainRegressor):
    """scikit-learn's Gaussian process, in which an event of weight w has noise / w (eq. 3.9).

    Far from the data it returns the training mean, and the prior's spread.

    Args:
        kernel: A scikit-learn kernel on the raw features, fixed if `noise` is given. By default a
            Gaussian one, with a length for each normalised feature, tuned on a few hundred events.
        noise: Variance of the target about the process, the thesis's lambda. Tuned by default.
    """

    def __init__(
        self,
        kernel: Any = None,
        noise: float | None = None,
        max_samples: int = 3000,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.kernel = kernel
        self.noise = noise
        self.max_samples = max_samples
        self.random_state = random_state

    def _fit(self, X: Floats, y: Floats, weights: Floats) -> None:
        require_at_least(2, max_samples=self.max_samples)
        random = check_random_state(self.random_state)
        self.mean_ = np.average(y, weights=weights)
        self.normal_ = Normaliser.of(X) if self.kernel is None else None
        X, y = self._inputs(X), y - self.mean_
        if self.kernel is not None and self.noise is not None:
            self.kernel_, self.noise_ = self.kernel, self.noise
        else:
            rows = subsample(weights, TUNING_SAMPLES, random)[0]
            self.kernel_, self.noise_ = self._tuned(X[rows], y[rows], y.var())
        rows, weights = subsample(weights, self.max_samples, random)
        self.process_ = gaussian_process.GaussianProcessRegressor(
            self.kernel_, alpha=self.noise_ / weights + 1e-10 * y.var(), optimizer=None
        ).fit(X[rows], y[rows])

    def _tuned(self, X: Floats, y: Floats, variance: float) -> tuple[Any, float]:
        """Kernel and noise of the greatest marginal likelihood, as far as they are not given."""
        signal = ConstantKernel(variance, (1e-2 * variance, 1e2 * variance)) * RBF(
            np.full(X.shape[1], 2 * np.sqrt(X.shape[1])), (0.05, 1e3)
        )
        if self.kernel is not None:
            signal = self.kernel
        noise = WhiteKernel(0.1 * variance, (1e-5 * variance, 2 * variance))
        if self.noise is not None:
            noise = WhiteKernel(self.noise, "fixed")
        with warnings.catch_warnings():  # an irrelevant feature's length rightly ends at its bound
            warnings.simplefilter("ignore", ConvergenceWarning)
            tuned = gaussian_process.GaussianProcessRegressor(signal + noise).fit(X, y).kernel_
        return tuned.k1, tuned.k2.noise_level

    def _inputs(self, X: Floats) -> Floats:
        return X if self.normal_ is None else self.normal_(X)

    def _predict_mean(self, X: Floats) -> Floats:
        return self.mean_ + in_blocks(self.process_.predict, self._inputs(X))

    def _predict(self, X: Floats) -> tuple[Floats, Floats]:
        mean, std = in_blocks(lambda x: self.process_.predict(x, return_std=True), self._inputs(X))
        return self.mean_ + mean, np.sqrt(std**2 + self.noise_)


class KernelRidgeRegressor(UncertainRegressor):
    """scikit-learn's kernel ridge on normalised features, with the interval of section 3.3.1.

    The variance is that of the residuals times 1 + |K|^2 / (n h^d f), for a Gaussian kernel density
    f of the features. It is exact only for a Nadaraya-Watson estimator of many events.

    Args:
        gamma: Of the kernel exp(-gamma * distance^2); by default 1 / (4 * features).
        log_uncertainty: Make `predict` return log10(1 + std) over that quantity's mean on the
            training events (section 6.7), to serve as a bandwidth. Intervals stay as they are.
    """

    def __init__(
        self,
        alpha: float = 0.1,
        gamma: float | None = None,
        log_uncertainty: bool = False,
        max_samples: int = 3000,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.alpha = alpha
        self.gamma = gamma
        self.log_uncertainty = log_uncertainty
        self.max_samples = max_samples
        self.random_state = random_state

    def _fit(self, X: Floats, y: Floats, weights: Floats) -> None:
        require_at_least(2, max_samples=self.max_samples)
        random = check_random_state(self.random_state)
        self.mean_, self.normal_ = np.average(y, weights=weights), Normaliser.of(X)
        rows, self.weights_ = subsample(weights, self.max_samples, random)
        points, target = self.normal_(X[rows]), y[rows] - self.mean_
        n, d = points.shape
        gamma = 1 / (4 * d) if self.gamma is None else self.gamma
        self.ridge_ = KernelRidge(self.alpha, kernel="rbf", gamma=gamma)
        self.ridge_.fit(points, target, self.weights_)

        self.degrees_of_freedom_ = max(effective_size(self.weights_) - 1, 1)
        residual = target - in_blocks(self.ridge_.predict, points)
        self.noise_ = np.sqrt(np.average(residual**2, weights=self.weights_))
        spread = min(points.std(axis=0).mean(), stats.iqr(points, axis=0).mean() / 1.34) or 1
        self.bandwidth_ = spread * (4 / ((2 * d + 1) * n)) ** (1 / (d + 4))
        self.mean_log_std_ = np.log10(1 + self._std(points[:BLOCK], own=True)).mean()

    def _predict_mean(self, X: Floats) -> Floats:
        return self.mean_ + in_blocks(self.ridge_.predict, self.normal_(X))

    def _predict(self, X: Floats) -> tuple[Floats, Floats]:
        std = in_blocks(self._std, self.normal_(X))
        if self.log_uncertainty:
            std = np.log10(1 + std) / self.mean_log_std_
        return self._predict_mean(X), std

    def _interval(self, X: Floats, level: float) -> tuple[Floats, Floats]:
        reach = special.stdtrit(self.degrees_of_freedom_, level) * in_blocks(
            self._std, self.normal_(X)
        )
        mean = self._predict_mean(X)
        return mean - reach, mean + reach

    def _std(self, points: Floats, own: bool = False) -> Floats:
        """With `own`, the points are the first training events, and each leaves itself out."""
        exponent = euclidean_distances(points, self.ridge_.X_fit_, squared=True)
        exponent *= -0.5 / self.bandwidth_**2
        if own:
            np.fill_diagonal(exponent, -np.inf)
        neighbours = np.exp(exponent, out=exponent) @ self.weights_
        # The constants of |K|^2 and of the density cancel to 2^(-d/2).
        return self.noise_ * np.sqrt(1 + 2 ** (-points.shape[1] / 2) / (neighbours + 1e-30))


def subsample(weights: Floats, size: int, random: np.random.RandomState) -> tuple[Integers, Floats]:
    """At most `size` rows, heavy ones first, and weights that make them stand for all.

    This is priority sampling (Duffield, Lund and Thorup 2007).
    """
    if len(weights) <= size:
        return np.arange(len(weights)), weights
    priority = weights / (1 - random.random_sample(len(weights)))
    order = np.argsort(-priority)
    kept = np.maximum(weights[order[:size]], priority[order[size]])
    return order[:size], kept / kept.mean()


def in_blocks(function: Callable[[Floats], Any], X: Floats) -> Floats:
    parts = [function(X[start : start + BLOCK]) for start in range(0, len(X), BLOCK)]
    return np.concatenate(parts, axis=-1)
