import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.estimator_checks import check_estimator

import csea
from csea import CSEA, DSEA, IBU, RUN, Histogram, KernelDensity, LinearRegressor, SparseKDE
from csea.unfolding import NoSignal

# Naive Bayes takes the logarithm of a bin's weight, which may rightly be zero.
pytestmark = pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn")

GRID = np.linspace(-6, 6, 601)


def sample(n, mean, seed, deviation=1.0, noise=0.5):
    rng = np.random.default_rng(seed)
    y = rng.normal(mean, deviation, n)
    return y[:, None] + rng.normal(0, noise, (n, 2)), y


X, Y = sample(3000, 0, seed=0)
OBSERVED, _ = sample(2000, 0.8, seed=1, deviation=0.8)
UNFOLDERS = [CSEA(LinearRegressor()), DSEA(GaussianNB()), IBU(), RUN()]
every_unfolder = pytest.mark.parametrize("unfolder", UNFOLDERS, ids=str)


def distance(result, iteration=-1):
    """To the observed spectrum, from which the training's is 0.35 away."""
    return np.abs(result.cdf(GRID, iteration) - stats.norm.cdf(GRID, 0.8, 0.8)).max()


@pytest.mark.parametrize("kind", [CSEA, DSEA, IBU, RUN])
def test_defaults_recover_a_shifted_spectrum(kind):
    unfolder = kind(random_state=0) if kind in (CSEA, DSEA) else kind()
    result = unfolder.fit(X, Y).unfold(sample(10_000, 0.8, seed=1, deviation=0.8)[0])
    assert distance(result) < 0.05
    assert result.probabilities.min() >= 0
    assert np.trapezoid(result.density(GRID), GRID) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("name", [name for name in csea.__all__ if name.endswith("Regressor")])
def test_every_regressor_works_in_csea(name):
    unfolder = CSEA(getattr(csea, name)(), prior="training", max_iter=2, random_state=0)
    assert distance(unfolder.fit(X[:400], Y[:400]).unfold(OBSERVED)) < 0.15


@pytest.mark.parametrize("density", [Histogram(30), KernelDensity(), SparseKDE()], ids=str)
def test_every_density_works_in_csea(density):
    result = CSEA(LinearRegression(), density, max_iter=2).fit(X, Y).unfold(OBSERVED)
    assert distance(result) < 0.06


def test_retraining_removes_the_pull_of_the_training_spectrum():
    features, true = sample(5000, 0, seed=2, noise=1)
    observed, _ = sample(5000, 0.8, seed=3, noise=1)
    unfolder = CSEA(LinearRegressor(), prior="training", step=1, max_iter=6, tol=0)
    result = unfolder.fit(features, true).unfold(observed)
    first, last = (result.history[i].probabilities @ result.centers for i in (0, -1))
    assert first == pytest.approx(0.8 * 2 / 3, abs=0.05)  # the shrinkage of least squares
    assert last == pytest.approx(0.8, abs=0.05)
    assert np.average(true, weights=result.training_weights) == pytest.approx(last, abs=0.05)


def test_calibration_stops_csea_from_narrowing():
    def deviation(calibration):
        unfolder = CSEA(LinearRegression(), calibration=calibration, step=1)
        result = unfolder.fit(features, true).unfold(sample(10_000, 0, seed=3, noise=1)[0])
        return np.sqrt(np.cov(result.centers, aweights=result.probabilities, bias=True))

    features, true = sample(10_000, 0, seed=2, noise=1)
    assert deviation(None) < 0.7
    assert deviation(csea.CombinedCalibration()) == pytest.approx(1, abs=0.1)


def test_the_original_dsea_diverges_where_the_corrected_one_does_not():
    training, (observed, _) = sample(20_000, 0, seed=2), sample(20_000, 0.8, 3, deviation=0.8)
    original, corrected = (
        distance(DSEA(GaussianNB(), plus=plus, step=1).fit(*training).unfold(observed))
        for plus in (False, True)
    )
    assert corrected < 0.033 < original  # 0.013 +- 0.004 and 0.076 +- 0.011


@every_unfolder
def test_background_is_subtracted(unfolder):
    background, _ = sample(6000, -1, seed=4, deviation=0.5)
    on, off = np.r_[OBSERVED, background[:1000]], background[1000:]
    unfolder.fit(X, Y)
    assert distance(unfolder.unfold(on)) > 0.2
    assert distance(unfolder.unfold(on, background=off, alpha=0.2)) < 0.06
    with pytest.raises(NoSignal):
        unfolder.unfold(off[:500], background=off, alpha=0.2)


@pytest.mark.parametrize("unfolder", UNFOLDERS[:2], ids=str)
@pytest.mark.parametrize("step", ["adaptive", 0.5])
def test_contributions_sum_to_the_density(unfolder, step):
    result = clone(unfolder).set_params(step=step).fit(X, Y).unfold(OBSERVED[:200])
    contributions = result.contributions(GRID)
    np.testing.assert_allclose(contributions.sum(axis=0), result.density(GRID), atol=1e-9)
    inside = np.abs(OBSERVED[:200].mean(axis=1)) < 2  # or part of a kernel is beyond the bins
    fine = np.linspace(-6, 6, 12_001)  # for the steps of a histogram
    shares = np.trapezoid(result.contributions(fine)[inside], fine)
    np.testing.assert_allclose(shares, 1 / 200, rtol=0.01)
    assert np.corrcoef(contributions @ GRID, OBSERVED[:200].sum(axis=1))[0, 1] > 0.95


def test_a_prior_can_be_any_density():
    result = IBU(prior=stats.norm(0.8, 0.8).pdf, max_iter=1).fit(X, Y).unfold(OBSERVED)
    assert result.history[0].chi2 < 0.01
    assert IBU(max_iter=1).fit(X, Y).unfold(OBSERVED).history[0].chi2 > 0.1


@every_unfolder
@pytest.mark.parametrize("n", [1, 2, 10])
def test_very_few_events_still_give_a_distribution(unfolder, n):
    assert unfolder.fit(X, Y).unfold(OBSERVED[:n]).probabilities.sum() == pytest.approx(1)


@every_unfolder
def test_events_without_weight_are_absent(unfolder):
    weighted = unfolder.fit(X, Y, Y < 2).unfold(OBSERVED)
    np.testing.assert_allclose(
        weighted.probabilities, unfolder.fit(X[Y < 2], Y[Y < 2]).unfold(OBSERVED).probabilities
    )


@every_unfolder
def test_scikit_learn_checks(unfolder):
    unequal = "the bandwidth follows the effective sample size, which repeating events changes"
    failures = {"check_sample_weight_equivalence_on_dense_data": unequal}
    check_estimator(unfolder, expected_failed_checks=failures, on_skip=None)


@every_unfolder
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, np.r_[np.nan, Y[1:]]), "NaN"),
        ((X, np.ones(3000)), "constant"),
        ((X, Y[1:]), "inconsistent numbers"),
        ((X, Y, -np.ones(3000)), "negative"),
        ((X, Y, np.zeros(3000)), "all zero"),
    ],
)
def test_bad_training_set(unfolder, arguments, message):
    with pytest.raises(ValueError, match=message):
        unfolder.fit(*arguments)


@every_unfolder
def test_bad_observation(unfolder):
    with pytest.raises(ValueError, match="not fitted"):
        clone(unfolder).unfold(OBSERVED)
    unfolder.fit(X, Y)
    with pytest.raises(ValueError, match="expecting 2 features"):
        unfolder.unfold(OBSERVED[:, :1])
    with pytest.raises(ValueError, match="NaN"):
        unfolder.unfold([[0, np.nan]])
