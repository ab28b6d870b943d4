import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor

from csea import grid
from csea.distances import cumulative
from csea.response import CELL_EDGES
from flarewatch import simulation as toy
from flarewatch.data.messages import Events, RunStart, RunStop

X = np.linspace(-1.5, 2, 3501)


@pytest.mark.parametrize("zenith", [20.0, (0.0, 55.0)])
@pytest.mark.parametrize(
    "spectrum",
    [
        toy.power_law(2.0),
        toy.with_cutoff(toy.power_law(2.0), 3.0),
        toy.with_bump(toy.power_law(3.5), 2.0, 5.0),
    ],
)
def test_samples_follow_the_stated_density(spectrum, zenith):
    density = toy.detected_density(spectrum, X, zenith)
    drawn = np.log10(toy.sample_events(20_000, spectrum, zenith)["true_energy"])
    assert np.trapezoid(density, X) == pytest.approx(1, abs=1e-3)
    assert stats.kstest(drawn, lambda x: np.interp(x, X, cumulative(X, density))).pvalue > 1e-4


def test_the_threshold_rises_fourfold_to_55_degrees():
    overhead, low = (
        X[toy.detected_density(toy.power_law(2.7), X, z).argmax()] for z in (0.0, 55.0)
    )
    assert 10 ** (low - overhead) == pytest.approx(4, rel=0.02)


def test_image_parameters_give_the_energy_with_an_error_that_varies():
    table = toy.training_table(8000)
    features = np.column_stack([table[name] for name in toy.FEATURES])
    truth = np.log10(table["true_energy"])
    regressor = HistGradientBoostingRegressor(max_iter=50).fit(features[::2], truth[::2])
    error = regressor.predict(features[1::2]) - truth[1::2]
    truncated = table["leakage"][1::2] > 0.05
    assert 0.11 < error.std() < 0.15
    assert error[truncated].std() > 1.2 * error[~truncated].std()  # 1.32 +- 0.03


def test_thrown_numbers_give_back_the_effective_area():
    thrown = toy.thrown_numbers(200_000, 2.0, 30.0)
    energy = toy.training_table(200_000, 2.0, 30.0)["true_energy"]
    share = (1 / 2 - 1 / 10) / (1 / thrown.energy_min - 1 / thrown.energy_max)
    efficiency = ((energy > 2) & (energy < 10)).sum() / (thrown.n_showers * share)
    area = efficiency * np.pi * (100 * thrown.scatter_radius) ** 2
    assert area == pytest.approx(1e9 / np.cos(np.radians(30)), rel=0.02)


def test_a_runs_response_predicts_its_counts():
    source = toy.Source(flux=2e-9, index=2.5, background=0, zenith=(40, 35))
    messages = toy.simulate_night([source], toy.Night(runs=1, features=False, live_fraction=0.9))
    counts = np.histogram(np.log10(toy.night_table(messages)["energy"]), CELL_EDGES)[0]
    flux = source.flux * grid.power_law(2.5) / grid.integral_above(2.5)
    expected = messages[0].response.matrix @ flux * 1200 * 0.9
    full = expected > 20
    assert stats.chi2.sf(((counts - expected)[full] ** 2 / expected[full]).sum(), full.sum()) > 1e-4


def test_a_flare_changes_rate_and_shape_and_leaves_the_background():
    source = toy.Source(
        flux=5e-10, background=1, flares=[toy.Flare(600, 600, 3, -0.7)], zenith=(0,)
    )
    night = toy.Night(runs=1, features=False)
    table = toy.night_table(toy.simulate_night([source], night))
    flaring, on = table["time"] >= night.start + 600, table["region"] == "on"
    quiet_rate = toy.detected_rate(toy.power_law(2.7, 5e-10), 0.0)
    counts = np.sum([on & ~flaring, on & flaring, ~on & flaring], axis=1)
    expected = 600 * np.array([quiet_rate + 1, 3 * quiet_rate + 1, 1 / night.alpha])
    assert (np.abs(counts - expected) < 4 * np.sqrt(expected)).all()
    assert np.median(table["energy"][on & flaring]) > 1.2 * np.median(
        table["energy"][on & ~flaring]
    )


def test_streams_come_in_order_inside_their_runs_and_repeat_with_the_seed():
    sources = [toy.Source("A"), toy.Source("B", flux=0, background=0)]
    messages = toy.simulate_night(sources, toy.Night(runs=2), seed=3)
    clock, running = {}, set()
    for message in messages:
        match message:
            case RunStart():
                running.add(message.stream)
                times = [message.start]
            case Events():
                assert message.stream in running
                times = list(message.time)
            case RunStop():
                running.remove(message.stream)
                times = [message.stop]
        assert np.all(np.diff([clock.get(message.stream, 0), *times]) >= 0)
        clock[message.stream] = times[-1]
    assert len(clock) == 2
    again = toy.simulate_night(sources, toy.Night(runs=2), seed=3)
    np.testing.assert_equal(toy.night_table(again), toy.night_table(messages))
