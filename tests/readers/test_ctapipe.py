"""Files from ctapipe's own writer; ctapipe/write.py says what they hold."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from flarewatch.config import Config
from flarewatch.config.simulation import Simulation
from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.io.readers.formats.hdf5_columns import read_rows
from flarewatch.workflows.training_set import read_training_set
from reading import only_events, read

OBSERVATION = Path(__file__).parent / "ctapipe/observation.dl2.h5"
SIMULATION = Path(__file__).parent / "ctapipe/simulation.dl2.h5"
START = 1606010400.0  # 2020-11-22T02:00:00Z
SHOWER = np.delete(np.arange(300), 10)  # the other one is a pedestal


@pytest.fixture
def copy(tmp_path):
    return shutil.copy(OBSERVATION, tmp_path / "copy.h5")


def test_an_observation_gives_utc_directions_and_a_run():
    events, run = only_events(OBSERVATION), read(OBSERVATION)[0]
    assert events.stream == StreamKey("Toy North", "unknown")
    np.testing.assert_allclose(events.time, START + SHOWER / 4, rtol=0, atol=1e-6)
    np.testing.assert_allclose(events.energy, np.where(SHOWER == 20, np.nan, SHOWER / 100 + 0.3))
    np.testing.assert_allclose(events.ra, 83.6331, rtol=0, atol=0.002)
    np.testing.assert_allclose(events.dec, 22.5145 - 0.5 * (SHOWER % 2), rtol=0, atol=0.002)
    assert events.zenith[0] == pytest.approx(11.1913, abs=0.002)  # by astropy
    assert list(events.gammaness) == [0.9] * 299
    assert (run.run, run.start) == (2965, START)
    assert (run.pointing_ra, run.pointing_dec) == pytest.approx((83.6331, 22.5145))


def test_a_shower_gets_the_sum_of_its_images_intensities_and_the_mean_of_their_shapes():
    names = "hillas_intensity", "hillas_width", "impact_distance", "n_images"
    features = only_events(OBSERVATION, features=names).features
    expected = 400 * (SHOWER / 100 + 0.3), 0.15, 75 + SHOWER, 2
    for name, values in zip(names, expected, strict=True):
        np.testing.assert_allclose(features[name], values, rtol=1e-6)


def test_tables_are_joined_by_event_number_and_older_times_are_mjd_in_tai(copy):
    with h5py.File(copy, "r+") as file:
        key = "dl2/event/subarray/energy/RandomForestRegressor"
        rows = read_rows(file.pop(key))
        file[key] = rows[:0:-1]
        key = "dl1/event/subarray/trigger"
        rows = read_rows(file.pop(key))
        names = "obs_id", "event_id", "event_type"
        mjd = 59175 + (7200 + 37 + np.arange(300) / 4) / 86400
        file[key] = np.rec.fromarrays([*(rows[n] for n in names), mjd], names=[*names, "time"])
    events = only_events(copy)
    np.testing.assert_allclose(events.time, START + SHOWER / 4, rtol=0, atol=1e-5)
    np.testing.assert_allclose(events.energy[:3], [np.nan, 0.31, 0.32])


@pytest.mark.parametrize(("random_part", "live"), [(9e-5, 0.9), (0, 1)])
def test_the_dead_time_comes_from_the_waits_between_triggers(copy, random_part, live):
    waits = 1e-5 + np.random.default_rng(0).exponential(random_part, 50_000)
    quarter_nanoseconds = (4e9 * waits.cumsum()).astype(np.uint64)
    with h5py.File(copy, "r+") as file:
        key = "dl1/event/subarray/trigger"
        rows = np.resize(read_rows(file.pop(key))[:1], len(waits))
        rows["event_id"] = np.arange(len(waits))
        rows["time"][:, 0] += (quarter_nanoseconds // 4_000_000_000).astype(np.uint32)
        rows["time"][:, 1] = quarter_nanoseconds % 4_000_000_000
        file[key] = rows
    # Unix seconds are rounded to 0.24 microseconds, which is 0.0024 of the mean wait.
    assert read(copy)[0].live_fraction == pytest.approx(live, abs=0.005)


def test_one_of_several_reconstructors_must_be_named(copy):
    with h5py.File(copy, "r+") as file:
        group = file["dl2/event/subarray/energy"]
        rows = read_rows(group["RandomForestRegressor"])
        rows["RandomForestRegressor_energy"] = 7
        group["Other"] = rows
    with pytest.raises(InputError, match="energy from each of Other, RandomForestRegressor"):
        read(copy)
    assert only_events(copy, columns={"reconstructors": ["Other"]}).energy[0] == 7


def test_a_simulation_gets_the_on_cut_and_brings_its_thrown_numbers():
    events = read_training_set([SIMULATION], "true_energy", "TeV", None, Config())
    np.testing.assert_allclose(10**events.log10_energy, np.arange(1, 300, 2) / 100 + 0.3)
    assert (set(events.zenith), events.on_radius) == ({20}, 0.11)
    assert events.simulation == Simulation(10_000, 2.0, 0.1, 50, 400)
    assert "h_max" in events.features
    assert only_events(OBSERVATION, features=list(events.features)).features
