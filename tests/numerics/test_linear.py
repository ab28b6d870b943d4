"""The compiled linear algebra, against LAPACK."""

import numpy as np
import pytest

from csea.linear import newton_step, ridge_evidence, sweep


@pytest.fixture(params=[(1, 5), (2, 9), (22, 60), (22, 4), (22, 0)])
def normal(request):
    """The information and score of so many parameters, from so many rows, which may be too few."""
    parameters, rows = request.param
    design = np.random.default_rng(0).normal(size=(rows, parameters + 1))
    return design.T @ design


def test_a_sweep_inverts_and_regresses(normal):
    ridge = np.linspace(0.1, 1, len(normal) - 1)
    inverse, swept = np.linalg.inv(normal[:-1, :-1] + np.diag(ridge)), sweep(normal, ridge)
    assert swept[:-1, :-1] == pytest.approx(inverse)
    assert swept[:-1, -1] == pytest.approx(inverse @ normal[-1, :-1])
    assert swept[-1, -1] == pytest.approx(normal[-1, -1] - normal[-1, :-1] @ swept[:-1, -1])


def test_a_newton_step_reaches_the_penalised_peak(normal):
    theta, penalty = np.linspace(-1, 2, len(normal) - 1), np.linspace(0.1, 1, len(normal) - 1)
    gradient = normal[-1, :-1] - penalty * theta
    step, gain = newton_step(normal, theta, penalty)
    assert step == pytest.approx(np.linalg.solve(normal[:-1, :-1] + np.diag(penalty), gradient))
    assert gain == pytest.approx(gradient @ step / 2)


def test_the_evidence_is_that_of_a_gaussian_prior(normal):
    information, score, unit = normal[:-1, :-1], normal[-1, :-1], np.eye(len(normal) - 1)
    penalties = np.array([1e-3, 1.0, 100.0])
    expected = [
        score @ np.linalg.solve(information + p * unit, score)
        - np.linalg.slogdet(unit + information / p).logabsdet
        for p in penalties
    ]
    assert 2 * ridge_evidence(normal.copy(), penalties) == pytest.approx(expected)
