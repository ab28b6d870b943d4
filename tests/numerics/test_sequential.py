import numpy as np
import pytest
from scipy import optimize, stats

from csea import shiryaev_roberts
from csea.sequential import ALPHA_MARGIN, best_weights, log_factors, log_likelihoods

ALPHA = 0.2


def one_cell(flares, quiet, background):
    """The factors and costs of these flare rates, over a quiet level that is the tolerated one."""
    weights = best_weights(np.c_[flares] * 1.0, np.array([quiet]), np.array([background]), ALPHA)
    return log_factors(weights, ALPHA), np.outer([quiet, quiet, background], weights)


@pytest.mark.parametrize("background", [0.0, 0.3, 3.0, 30.0])
@pytest.mark.parametrize("alpha_error", [1.0, ALPHA_MARGIN])
def test_no_background_lifts_the_mean_likelihood_ratio_above_one(background, alpha_error):
    [(per_on, per_off)], costs = one_cell([1.5], 0.5, 1.0)
    n = np.arange(600)
    on = stats.poisson.pmf(n, 0.5 + background * alpha_error) @ np.exp(per_on * n)
    off = stats.poisson.pmf(n, background / ALPHA) @ np.exp(per_off * n)
    mean = on * off * np.exp(-costs[0, 0])
    assert mean <= 1 + 1e-9
    assert (mean == pytest.approx(1)) == (alpha_error == ALPHA_MARGIN or background == 0)


@pytest.mark.parametrize(
    ("flare", "quiet", "background"), [(2, 1, 1), (5, 0, 1), (30, 1, 5), (0.5, 1, 1)]
)
def test_the_weight_is_the_one_of_fastest_growth(flare, quiet, background):
    def loss(x):
        per_on, per_off = log_factors(np.array([x]), ALPHA)
        return quiet * x - (flare + background) * per_on - background / ALPHA * per_off

    best = optimize.minimize_scalar(loss, bounds=(0, 4.7), options={"xatol": 1e-8}).x
    found = best_weights(
        np.array([[flare]], float), *np.array([[quiet], [background]], float), ALPHA
    )
    assert found.item() == pytest.approx(best, abs=1e-5)


def test_the_log_likelihoods_are_those_of_the_formula():
    x, tolerated, quiet, background = np.array([0.5, 2.0]), [3, 1], [2, 0.5], [1, 4]
    costs = np.c_[np.dot([tolerated, quiet, background], x)]
    counts = np.array([[7, 2], [0, 3 * ALPHA]])
    gains = log_likelihoods(counts, log_factors(x[None], ALPHA), costs, ALPHA, 5.0, 2.0)
    of_on_events = np.log(1.5**7 * 3**2)
    assert gains[0] == pytest.approx(of_on_events + 3 * np.log(1 - 0.21 * 2) - 5 * 2 * 3.5)
    assert gains[1] == pytest.approx(of_on_events - 5 * (2 * 2 + 8.5))


@pytest.mark.parametrize("statistic", [[900, 0, 0], [300, 200, 100], [1, 1, 30]])
@pytest.mark.parametrize(("level", "background"), [(1, 0), (1, 0.5), (1, 5), (0.7, 0)])
def test_with_the_credit_the_statistic_does_not_grow_on_average(statistic, level, background):
    """Summed exactly over all counts, and cut off at the threshold, as an alarm does."""
    (factors, costs), statistic = one_cell([3, 6, 20], 2.0, 0.5), np.array(statistic, float)
    credit = shiryaev_roberts.overshoot_credit(statistic, costs, 2.0, 1.0, 1000.0)
    n = np.arange(100)
    gains = n[:, None, None] * factors[:, 0] + n[:, None] * factors[:, 1] - costs[0]
    after = np.minimum(credit * np.exp(gains) @ statistic, 1000)
    on = stats.poisson.pmf(n, 2 * level + ALPHA_MARGIN * background)
    mean = on @ after @ stats.poisson.pmf(n, background / ALPHA)
    assert credit > 1 and mean <= statistic.sum() * (1 + 1e-9)
    if (level, background) == (1, 0):  # Then next to nothing is wasted.
        assert mean > 0.95 * statistic.sum()


def test_whatever_the_pretrigger_does_no_allowance_is_made_or_lost():
    rng, prior, threshold = np.random.default_rng(0), np.array([0.7, 0.3]), 1e4
    statistic, pretrigger, reserve, reserves = np.zeros(2), np.zeros(2), 0.0, []
    for number in range(1, 2001):
        gains = np.array([[0, 0], rng.normal(-0.5, 1, 2)])
        state = statistic, pretrigger, reserve, 1.0
        reserve, _ = shiryaev_roberts.update(
            *state,
            gains,
            np.zeros((3, 2)),
            prior,
            np.array([0.8, 0.2]),
            1.0,
            0.0,
            0.0,
            1.0,
            threshold,
        )
        assert statistic.sum() + reserve == pytest.approx(number)
        reserves.append(reserve)
    assert max(reserves) <= shiryaev_roberts.LARGEST_RESERVE * threshold * (1 + 1e-9)
    assert np.diff(reserves).min() < -5
