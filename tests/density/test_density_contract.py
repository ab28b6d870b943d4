"""What holds for every density estimator."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from csea import Histogram, KernelDensity, SparseKDE

EVENTS = np.random.default_rng(0).gamma(2, size=(100, 1))
every_estimator = pytest.mark.parametrize("kind", [Histogram, KernelDensity, SparseKDE])


@pytest.mark.parametrize("kind", [KernelDensity, SparseKDE])
def test_scikit_learn_checks(kind):
    check_estimator(kind(), on_skip=None)


@every_estimator
def test_contributions_sum_to_a_density(kind):
    fitted = kind().fit(EVENTS, sample_weight=np.arange(100))
    x = np.linspace(-10, 20, 10_000)[:, None]
    assert np.trapezoid(fitted.density(x), x[:, 0]) == pytest.approx(1, abs=0.005)
    np.testing.assert_allclose(fitted.contributions(x).sum(axis=0), fitted.density(x), atol=1e-12)


@every_estimator
def test_weights_move_the_density(kind):
    events = np.random.default_rng(1).normal(size=(5000, 1))
    fitted = kind().fit(events, sample_weight=np.exp(0.5 * events[:, 0]))  # shifts the mean by 0.5
    x = np.linspace(-6, 6, 2000)
    assert np.average(x, weights=fitted.density(x[:, None])) == pytest.approx(0.5, abs=0.1)


@every_estimator
@pytest.mark.parametrize(
    ("events", "weights", "message"),
    [
        (np.r_[EVENTS, [[np.nan]]], None, "NaN"),
        (EVENTS[:, 0], None, "2D array"),
        (EVENTS, np.full(100, -1), "negative"),
        (EVENTS, np.zeros(100), "all zero"),
        (EVENTS, np.full(100, np.nan), "NaN"),
        (EVENTS, np.ones(99), "shape"),
    ],
)
def test_bad_input(kind, events, weights, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(events, sample_weight=weights)


@pytest.mark.parametrize("kind", [KernelDensity, SparseKDE])
def test_constant_events_need_a_bandwidth(kind):
    events = np.full((30, 1), 0.1)
    with pytest.raises(ValueError, match="constant"):
        kind().fit(events)
    assert kind(1.0).fit(events).density([[0.1]]) == pytest.approx([0.39894228])


@pytest.mark.parametrize(
    "estimator",
    [KernelDensity(-1), KernelDensity("best"), KernelDensity(kernel="box"), SparseKDE(0)],
    ids=str,
)
def test_bad_parameters(estimator):
    with pytest.raises(ValueError, match="must be"):
        estimator.fit(EVENTS)
