from itertools import product

import numpy as np
import pytest
from scipy import optimize, stats

from csea import drift, grid
from csea.amplitude import fit_amplitude
from csea.counts import Counts
from csea.distances import cumulative, emd, ks
from csea.likelihood import unfold_likelihood
from csea.powerlaw import fit_power_law
from csea.response import FACE_VALUE, exposure
from csea.sample import Sample
from csea.spectrum import unfold_contributions
from datasets import conditions
from flarewatch import simulation as toy

ENERGY = np.linspace(-2, 3, 2001)
CUT_OFF = toy.with_cutoff(toy.power_law(2.2), 3.0)


def observe(rng, spectrum, n, background=0.0, zenith=20.0):
    """About `n` gamma rays, and `background` times as many cosmic rays in the ON region."""
    response, energy = conditions(zenith).response, 10**grid.CENTERS
    signal, cosmic = response.matrix @ (spectrum(energy) * energy), response.matrix @ energy**-1.7
    signal, cosmic = n * signal / signal.sum(), background * n * cosmic / cosmic.sum()
    n_off = rng.poisson(5 * cosmic)
    return Sample(response, Counts(rng.poisson(signal + cosmic), n_off / 5, n_off / 25), 1.0)


def ks_to_truth(result, spectrum):
    found = np.interp(ENERGY, result.log10_energy, cumulative(result.log10_energy, result.density))
    return np.abs(found - cumulative(ENERGY, toy.detected_density(spectrum, ENERGY))).max()


@pytest.mark.parametrize("unfold", [unfold_likelihood, unfold_contributions])
@pytest.mark.parametrize("seed", range(12))
def test_contributions_sum_to_a_proper_density(unfold, seed):
    rng = np.random.default_rng(seed)
    spectrum = toy.with_bump(toy.power_law(rng.uniform(1.8, 4)), 2.0, rng.uniform(0, 3))
    sample = observe(rng, spectrum, 10 ** rng.uniform(2.3, 7), rng.choice([0, 0.3, 3]))
    result = unfold(sample.response, sample.counts)
    assert np.all((result.low >= 0) & (result.low <= result.density))
    assert np.all(result.density <= result.high)
    assert np.trapezoid(result.density, result.log10_energy) == pytest.approx(1)
    assert result.contributions().min() >= 0
    assert sample.counts.on @ result.contributions() == pytest.approx(result.density)


@pytest.mark.parametrize("spectrum", [toy.power_law(2.0), toy.power_law(3.4), CUT_OFF])
@pytest.mark.parametrize(
    ("n", "background", "limit"), [(2e4, 0, 0.007), (2e4, 30, 0.04), (1e7, 0, 0.002)]
)
def test_the_density_is_found_whatever_the_response_was_made_for(spectrum, n, background, limit):
    rng = np.random.default_rng(0)
    samples = [observe(rng, spectrum, n, background) for _ in range(10)]
    errors = [ks_to_truth(unfold_likelihood(s.response, s.counts), spectrum) for s in samples]
    assert np.mean(errors) < limit


@pytest.mark.parametrize(
    "spectrum",
    [toy.power_law(2.0), toy.power_law(3.4), CUT_OFF, toy.with_bump(toy.power_law(2.7), 2.0, 1.0)],
)
def test_the_band_covers_each_spectrum_two_times_in_three(spectrum):
    rng, inside = np.random.default_rng(1), []
    quantiles = cumulative(ENERGY, toy.detected_density(spectrum, ENERGY))
    x = np.linspace(*np.interp([0.01, 0.99], quantiles, ENERGY), 30)
    truth = toy.detected_density(spectrum, x)
    for n, background in 30 * list(product((100, 1000, 20_000), (0, 1))):
        sample = observe(rng, spectrum, n, background)
        result = unfold_likelihood(sample.response, sample.counts)
        low, high = (np.interp(x, result.log10_energy, y) for y in (result.low, result.high))
        inside.append((low <= truth) & (truth <= high))
    assert 0.58 <= np.mean(inside) <= 0.78


@pytest.mark.parametrize("unfold", [unfold_likelihood, unfold_contributions])
@pytest.mark.parametrize(
    ("excess", "background", "drawn"),
    [(0, 0, False), (8, 0, False), (9, 0, True), (100, 1000, False), (120, 1000, True)],
)
def test_a_curve_takes_an_excess_of_three_times_its_error(unfold, excess, background, drawn):
    shares = np.isin(np.arange(100), [32, 34, 38, 44]) / 4
    counts = Counts((excess + background) * shares, background * shares, background * shares / 5)
    assert (unfold(conditions().response, counts) is not None) == drawn


@pytest.mark.parametrize("edge", [0.1, 0.29, 0.3, 0.31])
def test_a_hard_cut_inside_a_bin_is_kept(edge):
    energy = np.log10(edge * (1 + np.random.default_rng(0).pareto(2.5, 200_000)))
    result = unfold_likelihood(FACE_VALUE, Counts(np.histogram(energy, grid.EDGES)[0]))
    x = result.log10_energy
    truth = 1 - np.minimum(10**x / edge, np.inf).clip(1) ** -2.5
    assert np.abs(cumulative(x, result.density) - truth).max() < 0.01


@pytest.mark.parametrize("cell", [0, 1, 100, 198, 199])
def test_events_in_a_single_cell_are_no_trouble(cell):
    result = unfold_likelihood(FACE_VALUE, Counts(1000.0 * (np.arange(200) == cell)))
    mean = np.trapezoid(result.density * result.log10_energy, result.log10_energy)
    assert mean == pytest.approx(grid.CENTERS[cell], abs=0.03)


def test_distances_agree_with_scipy():
    x = np.linspace(-8, 12, 4001)
    a, b = stats.norm(0, 1), stats.gamma(3, loc=-2.5, scale=0.7)
    assert emd(x, a.pdf(x), b.pdf(x)) == pytest.approx(
        stats.wasserstein_distance(x, x, a.pdf(x), b.pdf(x)), rel=1e-3
    )
    quantiles = (np.arange(100_000) + 0.5) / 100_000
    expected = stats.ks_2samp(a.ppf(quantiles), b.ppf(quantiles), method="asymp").statistic
    assert ks(x, a.pdf(x), b.pdf(x)) == pytest.approx(expected, rel=1e-3)


def test_a_setting_source_shows_no_distance():
    rng = np.random.default_rng(0)
    high, low = (observe(rng, toy.power_law(2.5), 50_000, zenith=z) for z in (10.0, 50.0))
    spectra = tuple(unfold_likelihood(s.response, s.counts) for s in (high, low))
    raw = [np.interp(ENERGY, s.log10_energy, s.density, left=0, right=0) for s in spectra]
    assert emd(ENERGY, *raw) > 0.3
    assert max(drift.distances(high, low, [s.curve() for s in spectra])) < 0.02


@pytest.mark.parametrize(("n", "zenith"), [(30, 20.0), (1000, 40.0), (30_000, 20.0)])
def test_p_values_are_uniform_or_mildly_conservative_without_change(n, zenith):
    rng = np.random.default_rng(2)
    pairs = [[observe(rng, CUT_OFF, n, 0.1, z) for z in (20.0, zenith)] for _ in range(200)]
    for p in np.transpose([drift.p_values(*pair) for pair in pairs]):
        assert stats.kstest(p, "uniform", alternative="greater").pvalue > 1e-3
        assert np.median(p) < 0.8  # 0.5 to 0.63, give or take 0.04


def test_p_values_see_a_hardening():
    rng = np.random.default_rng(3)
    pair = [observe(rng, toy.power_law(index), 2000, 0.3) for index in (2.7, 2.2)]
    assert max(drift.p_values(*pair)) < 1e-5


def test_the_power_law_is_the_poisson_maximum_and_its_errors_are_right():
    hour = exposure([(toy.response(20.0), 3600.0)])
    mean = hour.matrix @ grid.power_law(2.4) * 3e-11 * 1.4
    rng = np.random.default_rng(4)
    counts = [Counts(rng.poisson(mean)) for _ in range(200)]
    fits = [fit_power_law(hour, c, 2.7) for c in counts]
    for pulls in (
        [(f.index - 2.4) / f.index_error for f in fits],
        [(f.flux() - 3e-11) / f.flux_error() for f in fits],
    ):
        assert abs(np.mean(pulls)) < 0.25 and 0.85 < np.std(pulls) < 1.15

    def cost(p):
        expected = hour.matrix @ grid.power_law(p[1]) * np.exp(p[0]) + 1e-30
        return -stats.poisson.logpmf(counts[0].on, expected).sum()

    best = optimize.minimize(cost, [-24, 2.5], method="Nelder-Mead").x
    assert [np.log(fits[0].amplitude), fits[0].index] == pytest.approx(best, abs=2e-3)


def test_no_events_give_a_zero_and_a_limit_of_three_events():
    hour, nothing = exposure([(toy.response(20.0), 3600.0)]), Counts(np.zeros(100))
    assert fit_power_law(hour, nothing, 2.7).flux() == 0
    events = fit_amplitude(nothing, hour.matrix @ grid.power_law(2.7)).upper_limit()
    assert events == pytest.approx(-np.log(0.05), rel=0.01)
