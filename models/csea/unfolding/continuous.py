"""The Continuous Spectrum Estimation Algorithm (Schmidt 2019, chapter 5 and Algorithm 2)."""

import inspect
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.utils.validation import has_fit_parameter

from csea.arrays import Floats
from csea.calibration import Calibration
from csea.density.base import DensityEstimator
from csea.density.kernel import KernelDensity
from csea.unfolding.base import (
    Prior,
    Step,
    Unfolder,
    prior_probabilities,
    seeded,
    step_size,
    subtract_background,
    totals,
)
from csea.unfolding.problem import Problem
from csea.unfolding.result import Affinity, Unfolding, bin_of, midpoints
from csea.unfolding.steps import Stopping, iterate

_CELLS = 500  # across the training range
_MARGIN = 50  # further cells on each side, for the tails of the outermost kernels


class CSEA(Unfolder):
    """Sums a kernel on each prediction of a regressor, and retrains it on re-weighted events.

    The defaults are the thesis's best configuration.

    Args:
        regressor: Takes `sample_weight`; its uncertainties are used if `predict` has `return_std`.
            By default a Mondrian forest of 30 trees.
        density: A `KernelDensity`, `Histogram` or `SparseKDE`. By default Epanechnikov kernels of
            half the robust rule of thumb plus each event's uncertainty (eq. 4.7).
        calibration: From `csea.calibration`. It is learned anew in each iteration, by 3-fold
            cross-validation, and cannot be combined with background subtraction.
        bins: A number of equal bins over the training range, or their edges. CSEA needs them only
            for the adaptive step.
        prior: "uniform" over the training range, "training", or a function that gives a density.
        step: "adaptive" maximises RUN's likelihood. A number is the first step, and each further
            one is `decay` times the last. No step goes so far that the density turns negative.
        tau: Weight of the penalty on second differences in the adaptive step.
        tol: Stop once the estimate moves by a chi-square distance below this. The distance is
            taken between probabilities, so that it depends neither on units nor on sample sizes.
        random_state: Passed on to the regressor.

    Attributes:
        regressor_: Trained under the prior.
    """

    def __init__(
        self,
        regressor: Any = None,
        density: DensityEstimator | None = None,
        *,
        calibration: Calibration | None = None,
        bins: int | ArrayLike = 20,
        prior: Prior = "uniform",
        step: Step = "adaptive",
        decay: float = 1.0,
        tau: float = 0.0,
        max_iter: int = 5,
        tol: float = 1e-6,
        random_state: Any = None,
    ) -> None:
        self.regressor = regressor
        self.density = density
        self.calibration = calibration
        self.bins = bins
        self.prior = prior
        self.step = step
        self.decay = decay
        self.tau = tau
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def predict(self, X: ArrayLike) -> Floats:
        """Each event's prediction under the prior. For their distribution, use `unfold`."""
        events = self._events(X)
        return self.regressor_.predict(events)

    def _prepare(self) -> None:
        cells = np.arange(-_MARGIN, _CELLS + _MARGIN + 1) / _CELLS
        self._cell_edges = self._y.min() + np.ptp(self._y) * cells
        self._centers = midpoints(self._cell_edges)
        training = self._fit_density(self._y, None, self._weights)
        # Where an estimate's tails fall below one event in the whole range, weights would explode.
        least = 1 / (len(self._y) * np.ptp(self._y))
        self._training_density = np.maximum(training.density(self._y[:, None]), least)
        self._prior = prior_probabilities(
            self.prior,
            self._cell_edges,
            training.density(self._centers[:, None]),
            allowed=(self._centers > self._y.min()) & (self._centers < self._y.max()),
        )
        self.regressor_, self._calibration = self._train(self._prior)

    def _unfold(self, problem: Problem, on: Floats, off: Floats, alpha: float) -> Unfolding:
        if self.calibration is not None and len(off):
            raise ValueError(
                "a calibration holds for the signal's distribution alone: "
                "unfold either without it or without background"
            )
        affinities: list[Affinity] = []

        def propose(estimate: Floats) -> Floats:
            regressor, calibration = (
                self._train(estimate) if affinities else (self.regressor_, self._calibration)
            )
            predicted, sigma = _predict(regressor, on)
            if calibration is not None:
                predicted = calibration.transform(predicted)
            observed = self._fit_density(predicted, sigma)
            affinities.append(partial(_contributions, observed))
            background = np.zeros(len(self._centers))
            if len(off):
                background += self._tabulate(self._fit_density(*_predict(regressor, off)), len(off))
            return subtract_background(self._tabulate(observed, len(on)), background, alpha)

        bins, n_bins = bin_of(self._centers, self.edges_), len(self._training)
        size = step_size(
            self.step, self.decay, lambda f: problem.loss(totals(bins, f, n_bins), self.tau)
        )
        history = iterate(propose, self._prior, size, Stopping(self.max_iter, self.tol))
        weights = self._for_all_events(self._reweighted(history[-1].probabilities))
        return Unfolding(self._cell_edges, self._prior, history, True, weights, affinities)

    def _reweighted(self, estimate: Floats) -> Floats:
        """Weights under which the training set follows `estimate` (section 5.1)."""
        wanted = np.interp(self._y, self._centers, estimate)
        weights = self._weights * wanted / self._training_density
        return weights / weights.mean()

    def _train(self, estimate: Floats) -> tuple[Any, Calibration | None]:
        weights = self._reweighted(estimate)
        regressor = self._fit_regressor(slice(None), weights)
        if self.calibration is None:
            return regressor, None
        unseen = np.empty(len(weights))
        for train, test in KFold(3, shuffle=True, random_state=0).split(self._X):
            unseen[test] = self._fit_regressor(train, weights).predict(self._X[test])
        return regressor, clone(self.calibration).fit(unseen, self._y, weights)

    def _fit_regressor(self, rows: Any, weights: Floats) -> Any:
        regressor = self.regressor
        if regressor is None:
            from csea.regression.mondrian import MondrianForestRegressor  # loads numba

            regressor = MondrianForestRegressor(n_estimators=30)
        regressor = seeded(regressor, self.random_state)
        return regressor.fit(self._X[rows], self._y[rows], sample_weight=weights[rows])

    def _fit_density(
        self, values: Floats, sigma: Floats | None, weights: Floats | None = None
    ) -> DensityEstimator:
        density = self.density
        if density is None:
            density = KernelDensity("robust", kernel="epanechnikov", factor=0.5)
        uncertainty = {"sigma": sigma} if has_fit_parameter(density, "sigma") else {}
        return clone(density).fit(values[:, None], sample_weight=weights, **uncertainty)

    def _tabulate(self, density: DensityEstimator, n_events: int) -> Floats:
        return n_events * density.density(self._centers[:, None])


def _predict(regressor: Any, events: Floats) -> tuple[Floats, Floats | None]:
    if "return_std" in inspect.signature(regressor.predict).parameters:
        return regressor.predict(events, return_std=True)
    return regressor.predict(events), None


def _contributions(density: DensityEstimator, x: Floats) -> Floats:
    return density.contributions(x[:, None])
