"""IBU and RUN as estimators, on the cells of a decision tree."""

from numpy.typing import ArrayLike

from csea.arrays import Floats
from csea.unfolding.base import Prior, Step, Unfolder, prior_probabilities, step_size
from csea.unfolding.discrete import (
    IBU_MAX_ITER,
    RUN_STOPPING,
    noise_tolerance,
    unfold_ibu,
    unfold_run,
)
from csea.unfolding.problem import Problem
from csea.unfolding.result import Unfolding
from csea.unfolding.steps import Stopping


class IBU(Unfolder):
    """D'Agostini's iterative Bayesian unfolding.

    The arguments are those of `CSEA`. By default `tol` follows the sample's noise, since stopping
    early is this method's only regularisation.
    """

    def __init__(
        self,
        *,
        bins: int | ArrayLike = 20,
        prior: Prior = "uniform",
        step: Step = 1.0,
        decay: float = 1.0,
        max_iter: int = IBU_MAX_ITER,
        tol: float | None = None,
    ) -> None:
        self.bins = bins
        self.prior = prior
        self.step = step
        self.decay = decay
        self.max_iter = max_iter
        self.tol = tol

    def _unfold(self, problem: Problem, on: Floats, off: Floats, alpha: float) -> Unfolding:
        prior = prior_probabilities(self.prior, self.edges_, self._training, self._training > 0)
        size = step_size(self.step, self.decay, problem.loss)
        tol = noise_tolerance(problem) if self.tol is None else self.tol
        return unfold_ibu(problem, prior, size, Stopping(self.max_iter, tol))


class RUN(Unfolder):
    """Blobel's regularised unfolding.

    Args:
        degrees_of_freedom: From 2, a straight line, to `bins`, no regularisation. By default 8.
        relative: Whether the ratio to the training spectrum is smoothed, or as in the thesis the
            spectrum itself.
    """

    def __init__(
        self,
        *,
        bins: int | ArrayLike = 20,
        degrees_of_freedom: float | None = None,
        relative: bool = True,
        max_iter: int = RUN_STOPPING.max_iter,
        tol: float = RUN_STOPPING.tol,
    ) -> None:
        self.bins = bins
        self.degrees_of_freedom = degrees_of_freedom
        self.relative = relative
        self.max_iter = max_iter
        self.tol = tol

    def _unfold(self, problem: Problem, on: Floats, off: Floats, alpha: float) -> Unfolding:
        stopping = Stopping(self.max_iter, self.tol)
        return unfold_run(problem, self.degrees_of_freedom, stopping, relative=self.relative)
