import numpy as np
import pytest
from scipy import optimize, stats

from csea.sequential import ALPHA_MARGIN, best_stakes, payoffs


@pytest.mark.parametrize("background", [0.0, 0.3, 3.0, 30.0])
@pytest.mark.parametrize("alpha_error", [1.0, ALPHA_MARGIN])
def test_no_background_makes_the_bet_pay(background, alpha_error):
    quiet, alpha = np.array([0.5]), 0.2
    stakes = best_stakes(3 * quiet, quiet, np.array([1.0]), alpha)
    per_on, per_off = payoffs(stakes, alpha)
    n = np.arange(600)
    on = stats.poisson.pmf(n, quiet + background * alpha_error) @ np.exp(per_on * n)
    off = stats.poisson.pmf(n, background / alpha) @ np.exp(per_off * n)
    mean = on * off * np.exp(-stakes @ quiet)
    assert mean <= 1 + 1e-9
    assert (mean == pytest.approx(1)) == (alpha_error == ALPHA_MARGIN or background == 0)


@pytest.mark.parametrize(
    ("flare", "quiet", "background"), [(2, 1, 1), (5, 0, 1), (30, 1, 5), (0.5, 1, 1)]
)
def test_the_stake_is_the_one_of_fastest_growth(flare, quiet, background):
    def loss(x):
        per_on, per_off = payoffs(np.array([x]), 0.2)
        return quiet * x - (flare + background) * per_on - background / 0.2 * per_off

    best = optimize.minimize_scalar(loss, bounds=(0, 4.7), options={"xatol": 1e-8}).x
    found = best_stakes(*np.array([[flare], [quiet], [background]], dtype=float), 0.2)
    assert found == pytest.approx([best], abs=1e-5)
