"""`flarewatch train`."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from command import flarewatch
from csea import grid
from csea.model import REGRESSORS, Model
from flarewatch import simulation
from flarewatch.config import Config, load_config
from flarewatch.data.errors import InputError
from flarewatch.simulation.telescope import FEATURES
from flarewatch.workflows import training
from flarewatch.workflows.training_set import read_training_set

FACT_ENERGY = "MCorsikaEvtHeader.fTotalEnergy"


def saved(table, path):
    csv.write_csv(pa.table(table), path)
    return path


def read(path, column="true_energy", unit="TeV", features=None, config=None):
    return read_training_set([path], column, unit, features, config or Config())


@pytest.fixture
def table():
    return simulation.training_table(1000)


@pytest.mark.parametrize("regressor", REGRESSORS)
def test_resolution_on_the_fact_simulation(shared_data, regressor):
    path = shared_data / "fact-dl2" / "gamma_5000.csv"
    events = read(path, FACT_ENERGY, "GeV")
    model = training.train(events, [path], regressor, Config())
    assert model.description.resolution <= 0.15
    assert (model.score(events.features).cell >= 0).all()


def test_fact_hdf5_trains_without_its_truth(shared_data):
    path = shared_data / "fact-dl2" / "gamma.hdf5"
    events = read(path, "corsika_event_header_total_energy", "GeV")
    model = training.train(events, [path], "mlp", Config())
    assert "size" in model.features
    assert not [name for name in model.features if name.startswith(("corsika", "ceres", "mc_"))]
    assert 0.1 < model.description.resolution < 0.2
    assert model.zenith_range == pytest.approx((0, 30), abs=0.3)


def test_the_command_writes_a_model_with_an_effective_area(table, tmp_path):
    n, index, low, high, radius = simulation.thrown_numbers(1000, 2.7, (0, 55))[:5]
    (tmp_path / "c.toml").write_text(
        f"[simulation]\nevents = {n}\nindex = {index}\nenergy_min = {low}\n"
        f"energy_max = {high}\nscatter_radius = {radius}\n"
    )
    saved(table, tmp_path / "gamma.csv")
    command = "train gamma.csv --energy-column true_energy --config c.toml -o m.csea"
    done = flarewatch(*command.split(), cwd=tmp_path)
    model = Model.load(tmp_path / "m.csea")
    assert f"Energy resolution: {model.description.resolution:.3f}" in done.stdout
    assert "fit 6 of 6" in done.stderr
    assert list(model.features) == sorted(FEATURES)
    rate = model.response().acceptance @ grid.power_law(2.7) / grid.integral_above(2.7)
    expected = simulation.detected_rate(simulation.power_law(2.7, 1), (0, 55))
    assert rate == pytest.approx(expected, rel=0.01)


def test_a_failure_leaves_the_old_model(table, tmp_path):
    (tmp_path / "m.csea").write_text("old")
    saved(table, tmp_path / "gamma.csv")
    command = "train gamma.csv --energy-column true_enrgy -o m.csea"
    done = flarewatch(*command.split(), cwd=tmp_path, status=2)
    assert "gamma.csv" in done.stderr and "Is it true_energy?" in done.stderr
    assert (tmp_path / "m.csea").read_text() == "old"
    with pytest.raises(InputError, match=r"m\.csea: not a model"):
        training.load_model(tmp_path / "m.csea")
    with pytest.raises(InputError, match=r"absent\.csea: No such file"):
        training.load_model(tmp_path / "absent.csea")


def test_truth_and_bookkeeping_are_no_default_features(table, tmp_path):
    rng = np.random.default_rng(0)
    names = "mc_core_x", "true_impact", "ceres_x", "MCorsikaEvtHeader.fZ", "MCImpact", "run_id"
    table |= {name: rng.random(1000) for name in (*names, "energy", "gamma_prediction", "score")}
    table |= {
        "time": 1.7e9 + rng.random(1000),
        "disguised": np.log(table["true_energy"]),
        "altitude": 90 - table["zenith"],
        "row": np.arange(1000),
        "constant": np.ones(1000),
        "unfilled": np.where(np.arange(1000) % 2, np.nan, rng.random(1000)),
        "remark": ["text"] * 1000,
    }
    (tmp_path / "c.toml").write_text('[columns]\ngammaness = "score"')
    events = read(saved(table, tmp_path / "t.csv"), config=load_config(tmp_path / "c.toml"))
    assert list(events.features) == sorted(FEATURES)
    assert len(events.log10_energy) == np.sum(table["score"] >= 0.8)


def test_named_features_decide_whether_the_zenith_is_read(table, tmp_path):
    path = saved(table, tmp_path / "t.csv")
    with_zenith, without = read(path, features=["size", "zenith"]), read(path, features=["size"])
    assert list(with_zenith.features) == list(without.features) == ["size"]
    assert with_zenith.read_zenith and not without.read_zenith


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda e: e * 1000, {}, "give --energy-unit GeV"),
        (lambda e: e, {"unit": "GeV"}, "give --energy-unit TeV"),
        (lambda e: e * np.nan, {}, "is empty"),
        (np.log10, {}, "logarithms"),
        (lambda e: e, {"unit": "erg"}, "unknown"),
        (lambda e: e, {"features": ["size", "true_energy"]}, "is the truth"),
        (lambda e: e, {"features": ["size", "girth"]}, "no column 'girth'"),
    ],
)
def test_unusable_tables_are_refused_with_the_cause(table, tmp_path, change, options, words):
    table["true_energy"] = change(table["true_energy"])
    with pytest.raises(InputError, match=words):
        read(saved(table, tmp_path / "t.csv"), **options)


def test_too_few_events_are_refused(tmp_path):
    path = saved(simulation.training_table(50), tmp_path / "t.csv")
    with pytest.raises(InputError, match=r"t\.csv: only 50 events"):
        training.train(read(path), [path], "mlp", Config())


def test_incomplete_thrown_numbers_are_refused(tmp_path):
    (tmp_path / "c.toml").write_text("[simulation]\nevents = 1e6\nindex = 2.7")
    with pytest.raises(InputError, match="energy_min, energy_max, scatter_radius"):
        load_config(tmp_path / "c.toml")


def test_an_observed_table_moves_the_regressor_but_not_the_acceptance(tmp_path):
    path = saved(simulation.training_table(3000, 2.7, zenith=20.0), tmp_path / "t.csv")
    hard = simulation.sample_events(3000, simulation.power_law(1.8, 1e-11), seed=1)
    true = np.log10(hard.pop("true_energy"))
    plain, adapted = (
        training.train(read(path), [path], "mlp", Config(), observed)
        for observed in (None, saved(hard, tmp_path / "hard.csv"))
    )
    bias = [abs(np.nanmean(model.score(hard).energy - true)) for model in (plain, adapted)]
    assert bias[1] < bias[0] / 2
    assert adapted.response().acceptance == pytest.approx(plain.response().acceptance, rel=1e-5)


def test_the_unit_of_the_true_energies_may_stand_in_their_heading(table, tmp_path):
    true = table.pop("true_energy")
    path = saved(table | {"True energy [GeV]": 1000 * true}, tmp_path / "t.csv")
    assert read(path, unit=None).log10_energy == pytest.approx(np.log10(true))
