"""Undoing a regressor's pull toward the mean (Schmidt 2019, sections 5.4 and 7.1.1).

A calibration learns from out-of-sample predictions and their true values how the *distribution* of
predictions is distorted. `transform` takes a whole sample and undoes that distortion relative to
the sample's own mean or ranks, so it carries over to a spectrum other than the training's.
"""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import least_squares
from scipy.special import betainc
from scipy.stats import rankdata
from sklearn.base import BaseEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from csea.arrays import Floats
from csea.validation import normalized_weights

_LEVELS = (1 - np.cos(np.linspace(0, np.pi, 101))) / 2  # closest in the tails, which matter most


class MomentCalibration(BaseEstimator):
    """Restores the mean and the variance, by `shift_` and `scale_`."""

    def fit(
        self, predicted: ArrayLike, true: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        predicted, true, weights = _pairs(predicted, true, sample_weight)
        self.shift_ = float(weights @ (true - predicted))
        variance, true_variance = np.cov(predicted, true, aweights=weights).diagonal()
        self.scale_ = float(np.sqrt(true_variance / variance))
        return self

    def transform(self, predicted: ArrayLike) -> Floats:
        check_is_fitted(self)
        predicted = _values(predicted, "predicted")
        return predicted.mean() + self.shift_ + self.scale_ * (predicted - predicted.mean())


class QuantileCalibration(BaseEstimator):
    """Moves each prediction to another quantile of its own sample, so never beyond their range.

    Args:
        curve: What is fitted to the P-P plot: a "beta" distribution function, a
            "gaussian_process", or a "monotone" polygon through its points.

    Attributes:
        levels_, mapped_: The true quantile at each level is the predictions' quantile at `mapped_`.
    """

    def __init__(self, curve: Literal["beta", "gaussian_process", "monotone"] = "monotone") -> None:
        self.curve = curve

    def fit(
        self, predicted: ArrayLike, true: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        curves = {"beta": _beta, "gaussian_process": _gaussian_process, "monotone": _polygon}
        if self.curve not in curves:
            raise ValueError(f"curve must be one of {tuple(curves)}, not {self.curve!r}")
        predicted, true, weights = _pairs(predicted, true, sample_weight)
        quantiles = np.quantile(true, _LEVELS, method="inverted_cdf", weights=weights)
        order = predicted.argsort()
        below = weights[order].cumsum()
        measured = np.asarray(np.interp(quantiles, predicted[order], below, left=0))
        measured[[0, -1]] = 0, 1
        self.levels_ = _LEVELS
        self.mapped_ = np.maximum.accumulate(curves[self.curve](measured).clip(0, 1))
        return self

    def transform(self, predicted: ArrayLike) -> Floats:
        check_is_fitted(self)
        predicted = _values(predicted, "predicted")
        levels = (rankdata(predicted) - 0.5) / len(predicted)
        mapped = np.interp(levels, self.levels_, self.mapped_)
        return np.interp(mapped, np.linspace(0, 1, len(predicted)), np.sort(predicted))


class CombinedCalibration(BaseEstimator):
    """The moments, to widen the range, and then a monotone quantile map, to mend the shape."""

    def fit(
        self, predicted: ArrayLike, true: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        self.moments_ = MomentCalibration().fit(predicted, true, sample_weight)
        predicted, true, weights = _pairs(predicted, true, sample_weight)
        mean = weights @ predicted  # `transform` would take the unweighted mean
        widened = mean + self.moments_.shift_ + self.moments_.scale_ * (predicted - mean)
        self.quantiles_ = QuantileCalibration("monotone").fit(widened, true, weights)
        return self

    def transform(self, predicted: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.quantiles_.transform(self.moments_.transform(predicted))


Calibration = MomentCalibration | QuantileCalibration | CombinedCalibration


def _polygon(measured: Floats) -> Floats:
    return measured


def _beta(measured: Floats) -> Floats:
    fit = least_squares(
        lambda shape: betainc(*shape, _LEVELS) - measured, [1, 1], bounds=(0.01, 100)
    )
    return betainc(*fit.x, _LEVELS)


def _gaussian_process(measured: Floats) -> Floats:
    """Its noise has the shape of the Beta(2, 2) density, which pins the curve in the tails."""
    noise = 1e-5 * 6 * _LEVELS * (1 - _LEVELS) + 1e-10
    process = GaussianProcessRegressor(0.01 * Matern(0.2), alpha=noise, optimizer=None)
    levels = _LEVELS[:, None]
    return _LEVELS + process.fit(levels, measured - _LEVELS).predict(levels)


def _values(values: ArrayLike, name: str) -> Floats:
    return column_or_1d(check_array(values, ensure_2d=False, dtype=np.float64, input_name=name))


def _pairs(
    predicted: ArrayLike, true: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[Floats, Floats, Floats]:
    predicted, true = _values(predicted, "predicted"), _values(true, "true")
    if len(predicted) != len(true):
        raise ValueError(f"there are {len(predicted)} predictions for {len(true)} true values")
    weights = normalized_weights(sample_weight, len(true))
    if not (np.ptp(predicted[weights > 0]) and np.ptp(true[weights > 0])):
        raise ValueError("constant predictions or true values cannot be calibrated")
    return predicted, true, weights
