"""Simulations as pipelines make them: weighted, at fixed pointings, and with showers reused."""

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from csea import grid
from csea.model import Thrown, train_model
from flarewatch import simulation
from flarewatch.config import Config
from flarewatch.config.simulation import Simulation
from flarewatch.data.errors import InputError
from flarewatch.simulation.telescope import FEATURES
from flarewatch.workflows import training
from flarewatch.workflows.training_set import read_training_set


def read(table, path, config=Config(), features=None):  # noqa: B008
    pq.write_table(pa.table(table), path)
    return read_training_set([path], "true_energy", "TeV", features, config)


def trained(table, **options):
    features = {name: table[name] for name in FEATURES}
    return train_model(features, np.log10(table["true_energy"]), zenith=table["zenith"], **options)


def rate_over_truth(model, zenith, index):
    flux = grid.power_law(index) / grid.integral_above(index)
    truth = simulation.detected_rate(simulation.power_law(index), zenith)
    return model.response(zenith).acceptance @ flux / truth


def test_weights_undo_an_uneven_throw_in_energy_and_zenith(tmp_path):
    n, rng = 150_000, np.random.default_rng(0)
    table = simulation.training_table(n, zenith=(0, 45))
    chance = np.clip(table["true_energy"] / 3, 0.1, 1) * np.where(table["zenith"] < 25, 0.5, 1)
    kept = rng.random(n) < chance
    table = {name: column[kept] for name, column in (table | {"MC weight": 1 / chance}).items()}
    config = Config(simulation=Simulation(*simulation.thrown_numbers(n, 2.7, (0, 45))[:5]))
    events = read(table, tmp_path / "t.parquet", config, FEATURES)
    model = training.train(events, [tmp_path], "mondrian", config)
    # Some 4,000 events stand behind each angle's response: 5% is three standard deviations.
    for zenith, index in [(12, 2.7), (36, 2.7), (36, 2.2)]:
        assert rate_over_truth(model, zenith, index) == pytest.approx(1, abs=0.05)


def test_weights_can_be_turned_off_and_must_not_be_negative(tmp_path):
    table = simulation.training_table(200) | {"weight": np.linspace(-1, 1, 200)}
    path = tmp_path / "t.parquet"
    assert read(table, path, Config(simulation=Simulation(use_weights=False))).weight is None
    with pytest.raises(InputError, match="negative weight"):
        training.train(read(table, path), [path], "mlp", Config())


@pytest.mark.parametrize("regressor", ["forest", "mondrian"])
def test_between_fixed_pointings_energies_and_rates_change_smoothly(regressor):
    angles, thrown = (23.0, 32.0, 43.0), 1e6
    per_event = [simulation.thrown_numbers(1, 2.7, angle) for angle in angles]
    parts = [
        simulation.training_table(int(thrown / one[0]), zenith=angle, seed=n)
        for n, (angle, one) in enumerate(zip(angles, per_event, strict=True))
    ]
    table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    model = trained(table, regressor=regressor, thrown=Thrown(3 * thrown, *per_event[0][1:5]))
    events = simulation.training_table(3000, zenith=37.5, seed=9)
    first, below, above, last = (
        model.score(events, np.full(3000, z)).energy for z in (32, 37.4, 37.6, 43)
    )
    # No event jumps: 0.2 of the 11 degrees bring 1.8% of its change.
    assert np.nanmax(np.abs(above - below) - 0.02 * np.abs(last - first)) < 1e-6
    assert np.nanmean(above - np.log10(events["true_energy"])) == pytest.approx(0, abs=0.04)
    assert rate_over_truth(model, 37.5, 2.7) == pytest.approx(1, abs=0.08)


def test_rows_of_one_shower_do_not_flatter_the_resolution():
    once = simulation.training_table(1500, zenith=20.0)
    model = trained({name: np.tile(column, 4) for name, column in once.items()}, regressor="forest")
    fresh = simulation.training_table(20_000, zenith=20.0, seed=1)
    error = model.score(fresh).energy - np.log10(fresh["true_energy"])
    assert model.description.resolution == pytest.approx(np.sqrt(np.nanmean(error**2)), rel=0.1)


def test_row_labels_are_no_features(tmp_path):
    shuffled, joined = np.random.default_rng(0).permutation(600), np.arange(600) % 200
    labels = dict.fromkeys(("__index_level_0__", "level_1", "Unnamed: 0", "...1"), shuffled)
    events = read(simulation.training_table(600) | labels | {"X": joined}, tmp_path / "t.parquet")
    assert list(events.features) == sorted(FEATURES)


def test_an_lstchain_simulation_gets_the_on_cut_of_the_observations(tmp_path):
    miss = np.radians([0.1, 0.19, 0.21, np.nan, 0.5] * 40)
    columns = {"mc_energy": np.geomspace(0.1, 9, 200), "intensity": np.arange(200.0) % 7}
    columns |= {"mc_alt": np.full(200, 1.2), "mc_az": np.zeros(200), "alt_tel": np.full(200, 1.2)}
    columns |= {"reco_alt": 1.2 + 0.6 * miss, "reco_az": 0.8 * miss / np.cos(1.2)}
    with h5py.File(tmp_path / "gamma.h5", "w") as file:
        rows = np.rec.fromarrays(list(columns.values()), names=list(columns))
        file["dl2/event/telescope/parameters/LST_LSTCam"] = rows
        file["simulation/run_config"] = np.array([(-2.0,)], [("spectral_index", float)])
    events = read_training_set([tmp_path / "gamma.h5"], "mc_energy", "TeV", None, Config())
    np.testing.assert_allclose(
        10**events.log10_energy, columns["mc_energy"][np.arange(200) % 5 < 2]
    )
    assert (events.on_radius, events.simulation.index) == (0.2, 2)
