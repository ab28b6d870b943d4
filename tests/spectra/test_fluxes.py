import csv

import numpy as np
import pytest
from scipy import stats

from csea import grid
from csea.amplitude import Amplitude
from datasets import ALPHA, assuming, draw, flux_of
from flarewatch.config.windows import Windows
from flarewatch.data.errors import InputError
from flarewatch.engine.spectra import Measurement, SlidingWindows, Spectra
from flarewatch.simulation.spectra import power_law, with_curvature, with_cutoff
from nights import run, runs, settings, windows
from reading import read

CURVED = with_curvature(power_law(3.0), 0.25)
PKS = "PKS 2155-304"


def measure(dataset, **windows):
    return Measurement(dataset, Windows(**windows), ALPHA, None)


@pytest.mark.parametrize("events", [30, 3000])
def test_fluxes_are_unbiased_and_their_errors_cover(rng, events):
    covered, trials = [], 100
    for spectrum in power_law(2.2), CURVED, with_cutoff(power_law(2.2), 3.0):
        flux = flux_of(events, spectrum)
        measurements = [measure(draw(rng, flux, flux_of(events / 5))) for _ in range(trials)]
        for energy in 0.2, 1.0:
            truth = flux @ grid.share_between(energy)
            value, error = np.array([m.flux_above(energy)[:2] for m in measurements]).T / truth
            allowed = max(0.05, error.mean() / 3) + 3 * value.std() / trials**0.5
            assert abs(value.mean() - 1) < allowed
            covered += [*(abs(value - 1) < error)]
    assert 0.60 < np.mean(covered) < 0.76


def test_the_flux_is_the_integral_of_the_published_spectrum(rng):
    measurement = measure(draw(rng, flux_of(20_000, CURVED), flux_of(1000)))
    fields, x = measurement.count_fields(), measurement.spectrum.log10_energy
    fine = np.linspace(0, x[-1], 2000)
    dnde = np.exp(np.interp(fine, x, np.log(measurement.spectrum.dnde[0])))
    assert fields["flux"] == pytest.approx(np.trapezoid(dnde, 10**fine), rel=0.01)
    assert fields["power_law_flux"] > 1.1 * fields["flux"]


@pytest.mark.parametrize(("excess", "noise"), [(0, 0), (3, 0), (2, 5), (-4, 9), (30, 400)])
def test_limits_agree_with_the_exact_posterior(excess, noise):
    posterior = stats.gamma(excess + noise + 1)
    exact = posterior.isf(0.05 * posterior.sf(noise)) - noise
    assert Amplitude(excess, noise).upper_limit() == pytest.approx(exact, rel=0.02)


def test_a_huge_deficit_has_a_small_positive_limit():
    assert 0 < Amplitude(-9000, 10_000).upper_limit() < 100


def test_limits_hold_lie_above_their_flux_and_mark_no_detection(rng):
    held = []
    for _ in range(500):
        flux = flux_of(rng.uniform(0, 15), rng.uniform(2, 3.6))
        measurement = measure(draw(rng, flux, flux_of(rng.choice([0.3, 3, 30]))))
        for energy in 0.3, 1.0:
            value, _, limit = measurement.flux_above(energy)
            assert (limit is None) == (measurement.significance >= 3)
            if limit is not None:
                assert limit > value
                held.append(limit > flux @ grid.share_between(energy))
    assert np.mean(held) > 0.93


def test_a_few_events_borrow_the_earlier_shape_and_never_a_later_one(rng):
    spectra, steep = Spectra(SlidingWindows(600, 60)), flux_of(1, 3.8)
    for minute in range(30):
        spectra.update("run", draw(rng, steep, flux_of(0.05), 60 * minute, 60))

    def scatter(start):
        few = [draw(rng, steep, flux_of(0.05), start, 12) for _ in range(100)]
        fluxes = np.array([spectra.measure(d, assuming()).flux for d in few])
        return np.sqrt(np.mean((fluxes / (steep @ grid.share_between(1.0)) - 1) ** 2))

    assert scatter(1800) < 0.9 < 1.2 < scatter(-100)  # 0.47 +- 0.10, and 1.77 +- 0.14


def test_a_few_events_borrow_the_reference_shape(rng):
    steep = flux_of(5, 3.8)
    spectra, given = Spectra(SlidingWindows(600, 60)), assuming(steep / 10, 3.8)
    fluxes = [spectra.measure(draw(rng, steep, flux_of(0.2)), given).flux for _ in range(200)]
    assert np.mean(fluxes) == pytest.approx(steep @ grid.share_between(1.0), rel=0.15)


def test_an_energy_that_the_run_covers_is_quoted_unless_one_is_set(rng):
    low = draw(rng, flux_of(3000), flux_of(100), zenith=65.0)
    fields = measure(low).count_fields()
    assert 1.5 < fields["safe_energy"] <= fields["covered_energy"] == 2
    assert fields["extrapolated"] and fields["covered_flux"] < fields["flux"]
    fields = measure(low, threshold_energy=3).count_fields()
    assert not fields["extrapolated"] and fields["covered_energy"] is None


def test_bands_and_points_are_right_and_independent(rng):
    flux, pulls = flux_of(3000, CURVED), []
    scale = flux[80] / (CURVED(10 ** grid.CENTERS[80]) * 10 ** grid.CENTERS[80])
    for _ in range(100):
        fields = measure(draw(rng, flux, flux_of(600)), bands=(0.3, 1, 3)).flux_fields()
        soft, hard = (flux @ grid.share_between(b.e_min, b.e_max) for b in fields["bands"])
        [hardness], band = fields["hardness"], fields["bands"][1]
        row = [(hardness.ratio - hard / soft) / hardness.ratio_error]
        row += [(band.flux - hard) / band.flux_error]
        for point in fields["points"][:4]:
            truth = scale * CURVED(point.e_ref) / (grid.STEP * np.log(10))
            row.append((point.dnde - truth) / point.dnde_error)
        pulls.append(row)
    assert np.abs(np.mean(pulls, axis=0)).max() < 0.45
    assert np.std(pulls, axis=0) == pytest.approx(1, abs=0.3)
    neighbours = np.diag(np.corrcoef(np.transpose(pulls)[2:]), 1)
    assert abs(neighbours.mean()) < 0.25


@pytest.mark.parametrize("bands", [[1.0], [3.0, 1.0], [1.0, 1.0]])
def test_bands_need_rising_edges(bands):
    with pytest.raises((InputError, ValueError), match="rising order"):
        settings(windows={"bands": bands})


@pytest.fixture(scope="module")
def flare_night(shared_data):
    config = settings(windows={"length": 120, "step": 120, "threshold_energy": 0.3})
    records = run(read(*sorted((shared_data / "hess" / "flare").glob("*.gz"))), config)
    return [record for record in records if record.target == PKS]


def test_the_flare_runs_agree_with_gammapys_curved_fits(flare_night, shared_data):
    with (shared_data / "hess" / "gammapy-curved.csv").open() as file:
        theirs = {int(row["run"]): row for row in csv.DictReader(file)}
    ours = runs(flare_night)
    assert (
        np.mean([abs(r.flux / float(theirs[r.run]["log_parabola"]) - 1) for r in ours[1:]]) < 0.07
    )
    for r in ours:
        assert r.power_law_flux == pytest.approx(float(theirs[r.run]["power_law"]), rel=0.02)
        assert r.points[0].e_min == pytest.approx(r.safe_energy, rel=1e-3)
    assert [r.safe_energy for r in ours[::7]] == pytest.approx([1.122, 0.251], abs=1e-3)
    assert ours[0].zenith > 40 > 15 > ours[-1].zenith


def test_the_two_minute_light_curve_has_no_artefacts(flare_night):
    curve = windows(flare_night)
    for window in curve:
        limit = window.integral_flux_upper_limit
        assert limit is None or (limit > window.integral_flux and window.significance < 3)
        assert window.extrapolated == (window.safe_energy > 0.3)
    assert max(curve, key=lambda window: window.integral_flux).n_on > 30
