"""The retained model: its scores, its response and its file."""

import json
import subprocess
import sys
from dataclasses import make_dataclass
from pathlib import Path

import numpy as np
import pytest

from csea import grid
from csea.model import REGRESSORS, Model, ModelError, Thrown, file, train_model
from csea.model.migration import simulated_range, smooth_counts
from csea.model.retained import CHUNK, Description
from csea.model.zenith import detection_rate
from flarewatch import simulation
from flarewatch.simulation.telescope import FEATURES

CRAB_LIKE = simulation.power_law(2.7, 1e-11)
KS_LIMIT = 2.2
"""Chance exceeds this, over the root of the events, once in 10,000 times."""


def trained(table, **options):
    features = {name: table[name] for name in FEATURES}
    return train_model(features, np.log10(table["true_energy"]), zenith=table["zenith"], **options)


def below_5_tev(n, seed=0):
    """In a small table, the one or two events above would decide the resolution."""
    table = simulation.training_table(n, zenith=(0, 40), seed=seed)
    return {name: column[table["true_energy"] < 5] for name, column in table.items()}


def rate(response, index=2.7):
    return response.acceptance @ grid.power_law(index)


@pytest.fixture(scope="module")
def model():
    thrown = Thrown(*simulation.thrown_numbers(30_000, 2.7, (0, 55))[:5])
    return trained(simulation.training_table(30_000, zenith=(0, 55)), thrown=thrown)


@pytest.fixture(scope="module", params=REGRESSORS)
def small(request):
    return trained(below_5_tev(600), regressor=request.param)


@pytest.fixture
def events():
    return simulation.sample_events(700, CRAB_LIKE, zenith=20.0, seed=5)


def test_any_batching_and_a_round_trip_give_the_same_bits(small, events, tmp_path):
    small.save(tmp_path / "model.csea")
    loaded = Model.load(tmp_path / "model.csea")
    pieces = [
        loaded.score(
            {name: column[rows] for name, column in events.items()}, events["zenith"][rows]
        )
        for rows in np.split(np.arange(700), [0, 1, 2, 19, 147, 404])
    ]
    for whole, *parts in zip(small.score(events, events["zenith"]), *pieces, strict=True):
        assert np.array_equal(whole, np.concatenate(parts))
    assert loaded.id == small.id
    assert np.array_equal(loaded.response(12.5).matrix, small.response(12.5).matrix)


def test_the_stated_resolution_is_that_of_fresh_events(small):
    fresh = below_5_tev(5000, seed=1)
    error = small.score(fresh, fresh["zenith"]).energy - np.log10(fresh["true_energy"])
    # The folds have a fifth fewer events to learn from, which costs up to a tenth in variance.
    tolerance = 4 * np.nanstd(error**2) / np.sqrt(600) + 0.1 * np.nanmean(error**2)
    assert small.description.resolution**2 == pytest.approx(np.nanmean(error**2), abs=tolerance)


def test_without_thrown_numbers_the_training_spectrum_has_rate_one(small):
    response = small.response(None)
    assert (response.kind, rate(response)) == ("relative", pytest.approx(1))
    assert np.all(np.diff(response.cell_energy) >= 0)
    assert np.array_equal(response.acceptance > 0, response.simulated > 0)


def test_training_is_reproducible_in_any_row_order():
    table = simulation.training_table(300)
    backwards = {name: column[::-1].copy() for name, column in table.items()}
    assert trained(table).id == trained(backwards).id != trained(table, seed=1).id


@pytest.mark.parametrize(
    ("zenith", "scatter"),
    [(0.0, 0.014), (15.0, 0.005), (30.0, 0.007), (45.0, 0.011), (53.0, 0.024)],
)
def test_the_effective_area_predicts_the_rate_at_each_zenith(model, zenith, scatter):
    """`scatter` is that of the smoothed rate, over 100 samples of 30,000 zenith angles."""
    predicted = rate(model.response(zenith)) * 1e-11 / grid.integral_above(2.7)
    assert predicted == pytest.approx(simulation.detected_rate(CRAB_LIKE, zenith), rel=4 * scatter)


@pytest.mark.parametrize(("index", "zenith"), [(2.0, 20.0), (3.4, 20.0), (2.7, 45.0)])
def test_the_response_predicts_the_cells_of_fresh_events(model, index, zenith):
    fresh = simulation.sample_events(300_000, simulation.power_law(index, 1e-11), zenith, seed=3)
    response, cell = model.response(zenith), model.score(fresh, fresh["zenith"]).cell
    shares = response.matrix * grid.power_law(index) / rate(response, index)
    expected = shares.sum(axis=1).cumsum()
    seen = np.cumsum(np.bincount(cell[cell >= 0], minlength=len(expected)))
    # The variance of a distribution function that comes from reweighted training events.
    squares = shares.cumsum(axis=0) @ (shares.sum(axis=0) / np.maximum(response.simulated, 1e-9))
    variance = squares * (1 - expected) ** 2 + (squares[-1] - squares) * expected**2
    noise = np.sqrt(4 * variance.max() + 1 / 300_000)
    assert np.abs(seen / seen[-1] - expected).max() < KS_LIMIT * noise


@pytest.mark.parametrize("known", [True, False])
def test_the_mean_response_fits_a_table_with_or_without_zenith(model, known):
    fresh = simulation.training_table(50_000, zenith=(0, 55), seed=3)
    zenith = fresh["zenith"] if known else None
    expected = np.cumsum(model.mean_response(zenith).matrix @ grid.power_law(2.7))
    cell = model.score(fresh, zenith).cell
    seen = np.cumsum(np.bincount(cell[cell >= 0], minlength=len(expected)))
    noise = np.sqrt(1 / 30_000 + 1 / 50_000)
    assert np.abs(seen / seen[-1] - expected / expected[-1]).max() < KS_LIMIT * noise


def test_uneven_throwing_is_noticed():
    table = simulation.training_table(100_000, zenith=(0, 50))
    keep = (table["zenith"] > 30) | (np.arange(100_000) % 5 == 0)
    table = {name: column[keep] for name, column in table.items()}
    model = trained(table, regressor="mondrian")
    assert "thrown evenly" in model.description.notes[0]
    true = simulation.detected_rate(CRAB_LIKE, 45.0) / simulation.detected_rate(CRAB_LIKE, 10.0)
    # The ratio rests on the events above both thresholds, and scatters by under 4%.
    assert rate(model.response(45)) / rate(model.response(10)) == pytest.approx(true, rel=0.15)
    with pytest.raises(ModelError, match="thrown evenly"):
        fewer = {name: column[:4000] for name, column in table.items()}
        trained(fewer, regressor="mondrian", thrown=Thrown(1e9, 2.7, 0.01, 200, 500))


def test_a_simulation_at_a_few_pointings_is_interpolated():
    rates = {zenith: simulation.detected_rate(CRAB_LIKE, zenith) for zenith in (20.0, 40.0, 30.0)}
    parts = [
        simulation.training_table(int(2000 * rates[z] / rates[20]), zenith=z, seed=int(z))
        for z in (20.0, 40.0)
    ]
    model = trained({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    assert model.zenith_range == (20, 40)
    ratio = rate(model.response(30)) / rate(model.response(20))
    assert ratio == pytest.approx(rates[30] / rates[20], rel=0.02)


@pytest.mark.parametrize("step", [0.5, 1, 5])
def test_rounded_zenith_angles_leave_no_ripple_in_the_rate(step):
    zenith = simulation.training_table(400_000, zenith=(0, 50))["zenith"]
    nodes = np.arange(0.0, 51, 2)
    ratio = detection_rate((zenith / step).round() * step, np.ones(len(zenith)), nodes, "angle")
    ratio /= [simulation.detected_rate(CRAB_LIKE, node) for node in nodes]
    # With the widest step the largest error is 0.012 +- 0.003, and 0.019 +- 0.007 beyond it.
    assert ratio[3:-3] == pytest.approx(ratio.mean(), rel=0.03)
    assert ratio == pytest.approx(ratio.mean(), rel=0.06)


def test_one_pointing_gives_one_response():
    model = trained(simulation.training_table(300, zenith=20.0))
    assert model.zenith_range is None
    assert model.response(50) is model.response(None)


def test_smooth_counts_keep_hard_edges_and_a_partly_covered_bin():
    low, high = np.log10([0.2, 5])
    true = np.random.default_rng(0).uniform(low, high, 1_000_000)
    counts = smooth_counts(true, np.ones(len(true)), simulated_range(true), np.zeros(1))[0]
    expected = 1_000_000 * np.diff(np.clip(grid.EDGES, low, high)) / (high - low)
    assert counts == pytest.approx(expected, rel=0.03)


def test_smooth_counts_follow_a_steep_threshold():
    true = np.log10(simulation.training_table(100_000, zenith=20.0)["true_energy"])
    counts = smooth_counts(true, np.ones(len(true)), simulated_range(true), np.zeros(1))[0]
    expected = 100_000 * grid.STEP * simulation.detected_density(CRAB_LIKE, grid.CENTERS, 20.0)
    rich = expected > 100
    assert counts[rich] == pytest.approx(expected[rich], rel=0.08)


def test_broken_features_are_marked_and_harm_no_neighbour(model, events):
    clean = model.score(events, events["zenith"])
    events["size"][:5] = np.nan, np.inf, -999, -1, 1e300
    events["width"][5:7] = 9999, 0.02
    scores = model.score(events, events["zenith"])
    assert np.all(scores.cell[:6] == -1) and np.isnan(scores.energy[:6]).all()
    assert scores.cell[6] >= 0 and scores.outside[6]
    assert np.array_equal(scores.cell[7:], clean.cell[7:])


def test_only_the_chosen_events_are_scored(model):
    events = simulation.sample_events(CHUNK + 100, CRAB_LIKE, seed=3)
    events["width"][::7], events["size"][::11] = 0.02, np.nan
    chosen = events["length"] > np.median(events["length"])
    given = chosen.copy()
    whole, part = (
        model.score(events, events["zenith"]),
        model.score(events, events["zenith"], given),
    )
    for all_rows, some_rows, left_out in zip(whole, part, (-1, False, np.nan, np.nan), strict=True):
        np.testing.assert_array_equal(some_rows, np.where(chosen, all_rows, left_out))
    assert np.array_equal(given, chosen)
    assert (model.score(events, None, np.zeros_like(chosen)).cell == -1).all()
    with pytest.raises(ModelError, match="mask"):
        model.score(events, None, np.flatnonzero(chosen))


def test_broken_training_events_are_left_out():
    table = simulation.training_table(400)
    clean = trained({name: column[8:] for name, column in table.items()})
    table["size"][:4], table["time_gradient"][4:8] = np.nan, -999
    model = trained(table)
    assert model.description.notes == ["8 events with NaN or a placeholder were left out."]
    assert np.array_equal(model.response(None).matrix, clean.response(None).matrix)


def test_a_missing_feature_is_named(model, events):
    del events["width"]
    with pytest.raises(ModelError, match="width"):
        model.score(events)


def test_damaged_foreign_and_newer_files_are_refused(model, tmp_path):
    path = tmp_path / "model.npz"
    model.save(path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    flipped = whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:]
    for content in (b"", b"size,width\n1,2\n", whole[: len(whole) // 2], whole[:-1], flipped):
        path.write_bytes(content)
        with pytest.raises(ModelError, match="damaged"):
            Model.load(path)
    header = json.loads(arrays["header"].item()) | {"version": 2}
    for content, words in [
        ({"other": np.ones(3)}, "not a model"),
        ({"header": np.array([{}], object)}, "not a model"),
        (arrays | {"cell_first": arrays["cell_first"] + 1}, "damaged"),
        (arrays | {"header": json.dumps(header)}, "format version 2"),
    ]:
        np.savez(path, **content)
        with pytest.raises(ModelError, match=words):
            Model.load(path)


def test_loading_needs_no_numba_and_scoring_no_scikit_learn(model, tmp_path):
    model.save(tmp_path / "model.csea")
    script = """
import sys
from csea.model import Model
model = Model.load("model.csea")
model.response(20)
assert "numba" not in sys.modules
model.score(dict.fromkeys(model.features, [1.0]))
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_stored_model_keeps_its_id_when_the_description_gains_a_field(monkeypatch, tmp_path):
    later = make_dataclass("Later", [("site", str, "")], bases=(Description,), frozen=True)
    monkeypatch.setattr("csea.model.retained.Description", later)
    stored = Path(__file__).parents[1] / "stored/format-1/model.csea"
    Model.load(stored).save(tmp_path / "copy.csea")
    for path in (stored, tmp_path / "copy.csea"):
        assert (Model.load(path).id, Model.load(path).description.site) == ("23e7c2e7c81e", "")


def test_a_model_with_a_field_of_a_later_release_is_refused(small, tmp_path):
    small.save(tmp_path / "model.csea")
    header, arrays = file.read(tmp_path / "model.csea")
    file.write(tmp_path / "model.csea", header | {"site": "north"}, arrays)
    with pytest.raises(ModelError, match="later release, which added site"):
        Model.load(tmp_path / "model.csea")
