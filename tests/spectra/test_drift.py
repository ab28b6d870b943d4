import numpy as np
import pytest

from csea import drift, hardening
from datasets import ALPHA, ENERGY, assuming, conditions, draw, flux_of
from flarewatch import simulation as toy
from flarewatch.data.records import unix_time
from flarewatch.engine.spectra import SlidingWindows, Spectra
from nights import T0, alerts, run, settings, windows

QUIET, BACKGROUND = flux_of(1), flux_of(0.05)
CLOUDS = {
    "dims low energies": 1 - 0.8 / (1 + ENERGY**2),
    "mimics a harder index": np.minimum((ENERGY / 2) ** 0.6, 1),
}


def after_a_quiet_hour(rng):
    spectra = Spectra(SlidingWindows(600, 600))
    for start in range(-3600, 0, 300):
        spectra.update("run", draw(rng, QUIET, BACKGROUND, start, 300))
    return spectra, assuming(QUIET)


def first_change(rng, flux, background=BACKGROUND, seconds=1800):
    """After a quiet hour: the seconds until the test fires, and what it says."""
    spectra, given = after_a_quiet_hour(rng)
    for start in range(0, seconds, 5):
        piece = draw(rng, flux, background, start, 5)
        spectra.update("run", piece)
        if change := spectra.test_shape(piece, given):
            return start + 5, change
    return None


@pytest.mark.parametrize("alpha", [0.0, ALPHA, 1.0])
def test_no_explanation_lets_the_likelihood_ratio_grow_on_average(rng, alpha):
    matrix = conditions().response.matrix
    signal, background = matrix @ QUIET, matrix @ flux_of(0.3, 2.5) * bool(alpha)
    source = hardening.SteadySource(
        QUIET, np.zeros((200, 1)), signal, background, signal, 1.2 * signal
    )
    weights, costs = hardening.weights(matrix, source, alpha)

    def growth(explanation, signal, background):
        rates = np.concatenate([signal + background, background / (alpha or 1)])
        return (np.expm1(weights[explanation]) @ rates - costs[explanation]).max()

    for _ in range(20):
        moonlit, cloud = rng.uniform(0, 5, 100) * background, rng.uniform(0, 1, 100)
        assert growth(0, rng.uniform(0, 3) * signal, moonlit) < 1e-3
        assert growth(1, cloud * signal, cloud * background) < 1e-9
        assert growth(2, 1.2 * cloud * signal, moonlit) < 1e-9


def test_a_pure_hardening_is_found_fast_with_its_energies(rng):
    delays, changes = zip(*(first_change(rng, flux_of(1, 2.1)) for _ in range(15)), strict=True)
    assert np.median(delays) < 180  # 110 s on average, and a median of 15 scatters by 20 s
    assert np.median([abs(change.onset - T0) for change in changes]) < 60
    assert 0.4 < np.median([change.changed_energies.e_min for change in changes]) < 5


def test_a_bump_is_placed(rng):
    bump = flux_of(1.1, toy.with_bump(toy.power_law(2.7), 3.0, 6.0, 0.1))
    found = [first_change(rng, bump)[1].changed_energies for _ in range(9)]
    assert 1.2 < np.median([energies.e_min for energies in found]) < 3  # as 93% of them are
    assert np.median([energies.factor for energies in found]) > 2


@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_cloud_is_no_hardening(rng, cloud):
    assert first_change(rng, QUIET * CLOUDS[cloud], BACKGROUND * CLOUDS[cloud], 3600) is None


def test_a_cloud_is_no_unlikely_explanation_while_events_are_missing(rng):
    spectra, given = after_a_quiet_hour(rng)

    def gain_against_a_cloud(transmission):
        """From no evidence, in an instant that follows twenty minutes of this sky."""
        sky = draw(rng, QUIET * transmission, BACKGROUND * transmission, 0, 1200)
        spectra.test_shape(sky, given)
        spectra.test.restart()
        spectra.test_shape(draw(rng, 0 * QUIET, 0 * BACKGROUND, 0, 1e-3), given)
        return spectra.test.statistic[1].sum()

    clear, cloudy, cleared = map(gain_against_a_cloud, (1, 0.6, 1))
    assert [clear / cloudy, cleared / cloudy] == pytest.approx([15, 15])


def test_moonlight_is_no_hardening(rng):
    assert first_change(rng, QUIET, flux_of(0.5, 2.0)) is None


@pytest.mark.parametrize("cloud", CLOUDS)
def test_the_off_events_excuse_a_cloud_but_not_the_source(rng, cloud):
    def p(of_source, of_background):
        clear = draw(rng, 3000 * QUIET, flux_of(600))
        later = draw(rng, 3000 * QUIET * of_source, flux_of(600) * of_background)
        return min(drift.p_values(later.sample(), clear.sample()))

    assert p(CLOUDS[cloud], CLOUDS[cloud]) > 1e-3
    assert np.median([p(CLOUDS[cloud], 1) for _ in range(3)]) < 1e-10


@pytest.mark.parametrize("length", ["run", "night"])
def test_runs_and_nights_are_compared_with_the_last_and_with_the_reference(rng, length):
    spectra, given, records = Spectra(SlidingWindows(600, 60)), assuming(QUIET), []
    for day, index in enumerate([2.7, 2.7, 1.7]):
        dataset = draw(rng, flux_of(1, index), BACKGROUND, 86400 * day, 1800)
        spectra.update("run", dataset)
        ended = spectra.end_run("run", given)
        records.append(
            (ended if length == "run" else spectra.end_night(dataset, given)).record_fields()
        )
    assert [record["drift"] for record in records] == [False, False, True]
    assert [found.against for found in records[2]["drifts"]] == [length, "reference"]
    assert all(found.emd_p < records[2]["drift_p_threshold"] for found in records[2]["drifts"])
    assert records[2]["changed_energies"].e_min > 0.5


def test_the_engine_alerts_on_a_hardening_and_names_the_energies():
    source = toy.Source(flux=1e-10, flares=[toy.Flare(2000, 400, 1, -0.6)])
    night = toy.simulate_night([source], toy.Night(runs=1, run_length=2400, features=False))
    records = run(night, settings({"flux": 1e-10, "index": 2.7}, windows={"step": 600}))
    found = alerts(records)
    assert [window.drift for window in windows(records)] == [False, False, False, True]
    assert unix_time(found[0].time) > T0 + 2000
    assert any({"emd", "ks"} & {*a.triggers} and a.changed_energies.factor > 1 for a in found)
