import numpy as np
import pytest
import pyunfold
from scipy import optimize

from csea.counts import Counts
from csea.unfolding.discrete import penalty_for, unfold_ibu, unfold_run
from csea.unfolding.problem import Problem
from csea.unfolding.steps import Stopping, adaptive_step, chi2_distance, iterate, scheduled_step

BINS = np.arange(8)
SIMULATED = 1000 * np.exp(-0.5 * (np.linspace(0, 7, 12)[:, None] - BINS) ** 2 / 0.8**2)
MIGRATION = SIMULATED / SIMULATED.sum(axis=0)
TRUTH = np.array([5, 20, 30, 18, 12, 8, 5, 2]) / 100
NOISY = np.random.default_rng(0).poisson(5000 * MIGRATION @ TRUTH).astype(float)


def problem(counts):
    return Problem.from_events(np.arange(9.0), SIMULATED, counts)


def test_ibu_agrees_with_pyunfold():
    theirs = pyunfold.iterative_unfold(
        data=NOISY,
        data_err=np.sqrt(NOISY),
        response=MIGRATION,
        response_err=0.01 * MIGRATION,
        efficiencies=np.ones(8),
        efficiencies_err=np.zeros(8),
        ts_stopping=0,
        max_iter=6,
        return_iterations=True,
    )
    ours = unfold_ibu(problem(Counts(NOISY)), stopping=Stopping(6, 0))
    np.testing.assert_allclose(
        [NOISY.sum() * step.probabilities for step in ours.history], list(theirs["unfolded"]), 1e-9
    )


@pytest.mark.parametrize("background", [0, 3000])
def test_without_noise_or_regularisation_both_find_the_truth(background):
    off = background * np.linspace(1, 0.1, 12)
    exact = problem(Counts(1e5 * MIGRATION @ TRUTH + off, off, 0.2 * off))
    np.testing.assert_allclose(unfold_run(exact, 8).probabilities, TRUTH, atol=1e-5)
    ibu = unfold_ibu(exact, stopping=Stopping(3000, 1e-14))
    np.testing.assert_allclose(ibu.probabilities, TRUTH, atol=1e-4)


def test_run_minimises_the_regularised_likelihood():
    noisy = problem(Counts(NOISY))
    ours = unfold_run(noisy, 5, Stopping(100, 1e-14), relative=False).probabilities
    design = noisy.n_events * MIGRATION / np.sqrt(noisy.expected(ours))[:, None]
    information, roughness = design.T @ design, noisy.curvature.T @ noisy.curvature
    tau = penalty_for(5, information, noisy.curvature)
    assert np.trace(np.linalg.solve(information + tau * roughness, information)) == pytest.approx(5)

    best = optimize.minimize(
        lambda f: (noisy.loss(f, tau) - noisy.loss(TRUTH, tau)) / 1000,
        TRUTH,
        bounds=[(0, 1)] * 8,
        constraints=optimize.LinearConstraint(np.ones(8), 1, 1),
        tol=1e-14,
    )
    np.testing.assert_allclose(ours, best.x, atol=1e-4)


def test_chi2_distance_by_hand():
    distance = chi2_distance(np.array([0.5, 0.5, 0]), np.array([0.25, 0.75, 0]))
    assert distance == pytest.approx(1 / 12 + 1 / 20)


def walk(step_size, stopping):
    return iterate(lambda _: np.array([0.4, 0.6]), np.array([0.5, 0.5]), step_size, stopping)


def test_steps_decay_and_stop():
    assert [i.step for i in walk(scheduled_step(0.5, 0.5), Stopping(3, 0))] == [0.5, 0.25, 0.125]
    assert len(walk(scheduled_step(1), Stopping(9, 1e-6))) == 2


@pytest.mark.parametrize(("goal", "step"), [(0.3, 2), (0.45, 0.5), (0.9, 0), (-1, 5)])
def test_the_adaptive_step_is_the_best_that_stays_non_negative(goal, step):
    (taken,) = walk(adaptive_step(lambda f: (f[0] - goal) ** 2), Stopping(1, 0))
    assert taken.step == pytest.approx(step, abs=1e-4)
    assert taken.probabilities.min() >= 0
    assert taken.probabilities.sum() == pytest.approx(1)
