import numpy as np
import pytest
import sklearn.neighbors
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from csea import Histogram, KernelDensity

EVENTS = np.random.default_rng(0).gamma(2, size=(300, 1))
WEIGHTS = np.random.default_rng(1).random(300)
X = np.linspace(-6, 20, 5201)[:, None]


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(("ours", "theirs"), [("normal", "silverman"), ("scott", "scott")])
def test_agrees_with_scipy(ours, theirs, weights):
    expected = stats.gaussian_kde(EVENTS[:, 0], theirs, weights).logpdf(X[:, 0])
    fitted = KernelDensity(ours).fit(EVENTS, sample_weight=weights)
    np.testing.assert_allclose(fitted.score_samples(X), expected, rtol=1e-9)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("dimensions", [1, 3])
def test_agrees_with_scikit_learn(kernel, dimensions):
    events, points = np.random.default_rng(2).normal(size=(2, 200, dimensions))
    theirs = sklearn.neighbors.KernelDensity(bandwidth=1.3, kernel=kernel).fit(events)
    ours = KernelDensity(1.3, kernel=kernel).fit(events)
    np.testing.assert_allclose(
        ours.density(points), np.exp(theirs.score_samples(points)), atol=1e-9
    )


@pytest.mark.parametrize(
    ("rule", "factor", "scale"),
    [("normal", 1.06, 43.6), ("robust", 1.06, 2 / 1.349), ("silverman", 0.9, 2 / 1.349)],
)
def test_rules_of_thumb(rule, factor, scale):
    fitted = KernelDensity(rule).fit([[1], [2], [3], [4], [100]])
    assert fitted.bandwidth_ == pytest.approx(factor * scale * 5**-0.2, rel=2e-3)


@pytest.mark.parametrize(
    ("uncertainty", "widths", "weights"),
    [
        ("additive", [0.25, 2.25], [1, 1]),
        ("multiplicative", [0.25, 0.75], [1, 1]),
        ("weights", [0.25, 0.25], [1, np.exp(-2)]),
        (None, [0.25, 0.25], [1, 1]),
    ],
)
def test_uncertainties(uncertainty, widths, weights):
    fitted = KernelDensity(0.5, factor=0.5, strength=2, uncertainty=uncertainty)
    fitted.fit([[0], [3]], sigma=[0, 1])
    expected = np.average(stats.norm.pdf(X, [0, 3], widths), axis=1, weights=weights)
    np.testing.assert_allclose(fitted.density(X), expected, atol=1e-12)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_the_lattice_for_many_events_matches_the_exact_sum(kernel):
    rng = np.random.default_rng(3)
    events = np.r_[rng.gamma(2, size=(20_000, 1)), [[1e7]]]
    sigma = rng.lognormal(-2, 1, len(events))
    fitted = KernelDensity(kernel=kernel).fit(events, sigma=sigma)
    exact = fitted.density(X[::50])
    np.testing.assert_allclose(fitted.density(X)[::50], exact, atol=1e-3 * exact.max())


def test_the_lattice_keeps_the_far_tails():
    fitted = KernelDensity().fit(np.random.default_rng(4).normal(size=(5000, 1)))
    np.testing.assert_allclose(fitted.score_samples(X)[::50], fitted.score_samples(X[::50]), 0.01)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_samples_follow_the_density(kernel):
    fitted = KernelDensity(1.5, kernel=kernel).fit([[0], [4]], sample_weight=[1, 3])
    cdf = cumulative_trapezoid(fitted.density(X), X[:, 0], initial=0)
    drawn = fitted.sample(50_000, np.random.default_rng(0).integers(2**31))[:, 0]
    assert stats.kstest(drawn, lambda x: np.interp(x, X[:, 0], cdf)).pvalue > 1e-4


def test_histogram_by_hand():
    events, points = [[0.5], [0.6], [2.0], [9.0]], [[-1], [0], [3], [3.1]]
    plain = Histogram([0, 1, 3]).fit(events)
    np.testing.assert_allclose(plain.density(points), [0, 2 / 3, 1 / 6, 0])
    weighted = Histogram([0, 1, 3], weighted=True).fit(events, sigma=np.log([2, 2, 1, 1]))
    np.testing.assert_allclose(weighted.density(points), [0, 1 / 2, 1 / 4, 0])
