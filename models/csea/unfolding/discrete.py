"""Iterative Bayesian and regularised unfolding of a `Problem` (Schmidt 2019, section 2.2)."""

import numpy as np
from scipy.optimize import brentq, nnls

from csea.arrays import Floats
from csea.unfolding.problem import NoSignal, Problem
from csea.unfolding.result import Unfolding
from csea.unfolding.steps import StepSize, Stopping, adaptive_step, iterate, scheduled_step

IBU_MAX_ITER = 20
RUN_STOPPING = Stopping(max_iter=50, tol=1e-8)


def unfold_ibu(
    problem: Problem,
    prior: Floats | None = None,
    step_size: StepSize | None = None,
    stopping: Stopping | None = None,
) -> Unfolding:
    """Apply Bayes' theorem again and again. Stopping early is the only regularisation."""

    def bayes(estimate: Floats) -> Floats:
        joint = problem.migration * estimate
        posteriors = joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)
        events = np.maximum(problem.counts.excess @ posteriors, 0)
        if not events.any():
            raise NoSignal
        return events / events.sum()

    stopping = stopping or Stopping(IBU_MAX_ITER, noise_tolerance(problem))
    prior = _flat(problem) if prior is None else prior
    history = iterate(bayes, prior, step_size or scheduled_step(1), stopping)
    return Unfolding(problem.edges, prior, history)


def noise_tolerance(problem: Problem) -> float:
    """The chi-square distance that noise alone gives a few bins; smaller steps only fit noise."""
    return 2 / problem.counts.signal_to_noise**2


def unfold_run(
    problem: Problem,
    degrees_of_freedom: float | None = None,
    stopping: Stopping = RUN_STOPPING,
    *,
    relative: bool = True,
) -> Unfolding:
    """Maximise the likelihood by Newton steps, under a penalty on second differences.

    Each step sets the penalty anew, so that the fit has `degrees_of_freedom` (by default 8, or
    the number of bins if that is less), and keeps the probabilities non-negative with a sum of 1.

    The thesis takes the differences of the probabilities themselves, which flattens the peak of
    a steep spectrum while its tail oscillates. `relative` takes those of their ratio to the
    training spectrum.
    """
    n_bins = problem.migration.shape[1]
    freedom = min(n_bins, 8) if degrees_of_freedom is None else degrees_of_freedom
    if not 2 <= freedom <= n_bins:
        raise ValueError(f"degrees_of_freedom must lie between 2 and the {n_bins} bins")
    # Bins too rare for one observed event would otherwise take all the stiffness.
    reference = np.maximum(problem.training, 0.1 / problem.n_events) if relative else 1
    curvature, tau = problem.curvature / reference, 0.0

    def loss(estimate: Floats) -> float:
        return problem.loss(estimate) + tau / 2 * float(np.sum((curvature @ estimate) ** 2))

    def newton(estimate: Floats) -> Floats:
        nonlocal tau
        error = np.sqrt(np.maximum(problem.expected(estimate), 0.01))
        design = problem.n_events * problem.migration / error[:, None]
        tau = penalty_for(freedom, design.T @ design, curvature)
        penalty = np.sqrt(tau) * curvature
        rigid = 1e3 * max(design.max(), np.abs(penalty).max(initial=0))
        solution, _ = nnls(
            np.vstack([design, penalty, np.full(n_bins, rigid)]),
            np.r_[(problem.observed - problem.counts.noise) / error, np.zeros(len(penalty)), rigid],
            maxiter=100 * n_bins,
        )
        return solution / solution.sum()

    prior = problem.training
    history = iterate(newton, prior, adaptive_step(loss), stopping)
    return Unfolding(problem.edges, prior, history)


def penalty_for(degrees_of_freedom: float, information: Floats, curvature: Floats) -> float:
    """The tau at which the trace of (H + tau C'C)^-1 H is `degrees_of_freedom`."""
    roughness = curvature.T @ curvature
    scale = np.trace(information) / max(np.trace(roughness), 1)
    # H and C'C share these eigenvectors, along each of which the data have this part of the say.
    parts = np.linalg.eigvals(np.linalg.lstsq(information + scale * roughness, information)[0]).real
    parts = parts.clip(0, 1)

    def surplus(log_tau: float) -> float:
        return float(np.sum(parts / (parts + np.exp(log_tau) * (1 - parts))) - degrees_of_freedom)

    weakest, strongest = -20.0, 25.0
    if surplus(weakest) <= 0:
        return float(scale * np.exp(weakest))
    if surplus(strongest) >= 0:
        return float(scale * np.exp(strongest))
    return float(scale * np.exp(brentq(surplus, weakest, strongest)))


def _flat(problem: Problem) -> Floats:
    widths = np.diff(problem.edges) * problem.migration.any(axis=0)
    return widths / widths.sum()
