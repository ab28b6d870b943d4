import doctest

import numpy as np
import pytest

from csea import variability
from csea.variability import bayesian_blocks, fastest_doubling, fractional_variability


def test_the_examples_run():
    result = doctest.testmod(variability)
    assert result.attempted and not result.failed


@pytest.mark.parametrize(
    ("flux", "blocks"),
    [
        ([], []),
        ([3], [(0, 0)]),
        ([3, 3.5], [(0, 1)]),
        ([0, 10], [(0, 0), (1, 1)]),
        ([0, 10, 0], [(0, 0), (1, 1), (2, 2)]),
        ([10, 0, 0, 0], [(0, 0), (1, 3)]),
        ([0, 0, 0, 10], [(0, 2), (3, 3)]),
        ([0, 0, 10, 0, 0], [(0, 1), (2, 2), (3, 4)]),
    ],
)
def test_blocks_of_plain_cases_in_physical_units(flux, blocks):
    found = bayesian_blocks(1e-12 * np.array(flux), np.full(len(flux), 1e-12))
    assert [block[:2] for block in found] == blocks


def test_a_block_has_the_weighted_mean_of_its_points():
    [block] = bayesian_blocks(np.array([1.0, 2.0]), np.array([1.0, 2.0]))
    assert block.flux == pytest.approx((1.2, 0.8**0.5))


def test_steady_light_curves_seldom_show_a_change():
    rng = np.random.default_rng(0)
    error = rng.uniform(0.5, 2, 20)
    curves = rng.normal(10, error, (300, 20))
    # At most 3 are expected of each; more than 11 come once in 10,000 times.
    assert sum(len(bayesian_blocks(flux, error)) > 1 for flux in curves) <= 11
    assert sum(bool(fastest_doubling(np.arange(20.0), flux, error)) for flux in curves) <= 11


def test_fractional_variability_and_its_error_match_the_scatter_of_trials():
    rng = np.random.default_rng(0)
    true, error = rng.lognormal(0, 0.4, 100), np.full(100, 0.2)
    trials = [fractional_variability(rng.normal(true, error), error) for _ in range(400)]
    values, errors = np.transpose(trials)
    assert values.mean() == pytest.approx(true.std(ddof=1) / true.mean(), abs=0.005)
    assert errors.mean() == pytest.approx(values.std(), rel=0.2)


@pytest.mark.parametrize("flux", [[], [1], [1, 1.01, 0.99], [-3, 1]])
def test_fractional_variability_is_undefined(flux):
    assert fractional_variability(np.array(flux), np.full(len(flux), 0.1)) is None


def test_the_fastest_doubling_ignores_noise_and_points_without_a_detection():
    time = np.array([0, 0.01, 10, 12, 12.1])
    flux, error = np.array([4, 4.2, 16, 4, 0.01]), np.full(5, 0.1)
    fastest = fastest_doubling(time, flux, error)
    assert (fastest.first, fastest.rising) == (2, False)
    assert fastest.time == pytest.approx((1, np.hypot(0.1 / 16, 0.1 / 4) / np.log(4)))
