from collections import Counter
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import AltAz, EarthLocation, SkyCoord
from astropy.time import Time
from astropy.utils import iers

from dl3_files import TARGET, pointing
from flarewatch.config import Config
from flarewatch.data.errors import InputError
from flarewatch.data.messages import Events, RunStart, RunStop, StreamKey
from flarewatch.io.readers import read_columns
from nights import alerts, runs
from reading import analysed, events_by_stream, only_events, read

NIGHT = 1606010400.0  # 2020-11-22 02:00 UTC, with the Crab high over La Palma
WRITTEN_BY_LSTCHAIN = Path(__file__).with_name("lstchain")


def dropped(messages):
    return sum((Counter(m.dropped) for m in messages if isinstance(m, Events)), Counter())


def test_a_real_fact_file_gives_runs_directions_and_tev(shared_data):
    path = shared_data / "fact-dl2" / "crab_dl3_small.hdf5"
    messages = read(path)
    events = events_by_stream(messages)[StreamKey("FACT", "Crab")]
    on = SkyCoord(events.ra, events.dec, unit="deg").separation(TARGET).deg ** 2 < 0.025
    with h5py.File(path) as file:
        stated = file["events/theta_deg"][:] ** 2 < 0.025
        order = np.argsort(file["events/timestamp"][:][stated])
        assert events.energy[on] == pytest.approx(
            file["events/gamma_energy_prediction"][:][stated][order] / 1000
        )
        ontime = file["runs/ontime"][:].sum()
    assert len(events) + dropped(messages).total() == 10_000

    livetime, start = 0, None
    for message in messages:
        if isinstance(message, RunStart):
            start = message
            axis = SkyCoord(start.pointing_ra, start.pointing_dec, unit="deg")
            assert axis.separation(TARGET).deg == pytest.approx(0.6, abs=0.01)
        elif isinstance(message, RunStop):
            livetime += (message.stop - start.start) * start.live_fraction
            start = None
        elif len(message):
            assert message.time[0] >= start.start
    assert livetime == pytest.approx(ontime)


def write_fact_regions(path, **events):
    with h5py.File(path, "w") as file:
        times = {"unix_time_utc": [[NIGHT + n, 0] for n in range(3)]}
        for name, column in (times | events | {"gamma_energy_prediction": [900.0] * 3}).items():
            file[f"events/{name}"] = column
    return path


def test_a_fact_file_without_directions_gives_its_own_regions(tmp_path):
    thetas = {"theta_deg": [0.1, 1.0, 0.5], "theta_deg_off_1": [1.0, 0.1, 0.5]}
    path = write_fact_regions(tmp_path / "fact.hdf5", **thetas)
    assert (list(only_events(path).on), dropped(read(path))) == ([1, 0], {"outside the regions": 1})
    with pytest.raises(InputError, match="overlap"):
        read(path, selection={"on_radius": 0.6})


def test_a_real_fact_simulation_is_read_for_training(shared_data):
    columns = read_columns([shared_data / "fact-dl2" / "gamma.hdf5"], Config())
    assert len(columns["size"]) == 1000
    assert columns["zenith"][0] == pytest.approx(26.9316, abs=1e-4)
    assert columns["corsika_event_header_total_energy"].min() > 100  # GeV, as stored


def test_fact_pedestal_triggers_are_dropped(tmp_path):
    with h5py.File(tmp_path / "fact.hdf5", "w") as file:
        file["events/unix_time_utc"] = [[NIGHT, 500_000], [NIGHT + 1, 0], [NIGHT + 2, 0]]
        file["events/trigger_type"] = [4, 1024, 4]
        file["events/size"] = [100.0, 5.0, 200.0]
    messages = read(tmp_path / "fact.hdf5", features=["size"])
    (events,) = events_by_stream(messages).values()
    assert list(events.time) == [NIGHT + 0.5, NIGHT + 2]
    assert list(events.features["size"]) == [100, 200]
    assert dropped(messages) == {"calibration": 1}


def write_lstchain(path, **columns):
    with h5py.File(path, "w") as file:
        table = np.rec.fromarrays(list(columns.values()), names=list(columns))
        key = "dl2/event/telescope/parameters/LST_LSTCam"
        file.create_dataset(key, data=table, **hdf5plugin.Blosc("zstd"))
    return path


def lstchain_run(seconds=120, start=0, offset=0.4, seed=0):
    """A flat background of 50 events a second. `offset` may be a function of time."""
    rng = np.random.default_rng(seed)
    age = start + np.sort(rng.uniform(0, seconds, 50 * seconds))
    nodes = start + np.arange(0, seconds + 0.1, 2)
    with iers.conf.set_temp("auto_download", False), iers.conf.set_temp("auto_max_age", None):
        site = EarthLocation.from_geodetic(-17.8915, 28.7615, 2200)
        frame = AltAz(obstime=Time(NIGHT + nodes, format="unix"), location=site)
        path = pointing(offset(nodes) if callable(offset) else offset).transform_to(frame)
    az, alt = (np.interp(age, nodes, angle) for angle in (path.az.rad, path.alt.rad))
    turn, distance = rng.uniform(0, 360, len(age)), 1.2 * np.sqrt(rng.random(len(age)))
    showers = SkyCoord(az, alt, unit="rad").directional_offset_by(turn * u.deg, distance * u.deg)
    return {
        "dragon_time": NIGHT + age,
        "obs_id": np.full(len(age), 2965),
        "reco_energy": np.full(len(age), 0.3),
        "reco_az": showers.ra.rad,
        "reco_alt": showers.dec.rad,
        "az_tel": az,
        "alt_tel": alt,
    }


def test_lstchains_own_dl2_and_dl3_files_give_the_events_that_were_put_in():
    showers = np.array([n for n in range(600) if n % 10 != 9])
    for name, n in (("dl2.h5", showers), ("dl3.fits.gz", showers[showers % 3 == 0])):
        start, *_ = messages = read(WRITTEN_BY_LSTCHAIN / name)
        (events,) = events_by_stream(messages).values()
        seen = n[: len(events)]  # The GTI ends with the last event, and leaves it out.
        from_the_crab = SkyCoord(events.ra, events.dec, unit="deg").separation(TARGET).deg
        assert len(events) >= len(n) - 1 and start.run == 2965
        assert events.time == pytest.approx(NIGHT + seen / 10, abs=1e-3, rel=0)
        assert events.energy == pytest.approx(0.2 + seen / 1000)
        assert from_the_crab == pytest.approx(np.where(seen % 3, 0.8, 0), abs=0.005)
        assert (start.pointing_ra, start.pointing_dec) == pytest.approx((83.633, 22.415), abs=0.005)


def test_lstchains_own_source_dependent_file_has_one_off_position():
    (run,) = runs(analysed(WRITTEN_BY_LSTCHAIN / "source_dependent.fits.gz"))
    assert (run.target, run.n_on, run.n_off, run.alpha) == ("Crab Nebula", 180, 359, 1)


def test_lstchain_without_a_target_measures_the_sources_in_its_field(tmp_path):
    (run,) = runs(analysed(write_lstchain(tmp_path / "dl2.h5", **lstchain_run())))
    expected = 6000 * (0.2 / 1.2) ** 2
    assert (run.telescope, run.target, run.alpha) == ("LST-1", "Crab Nebula", 0.25)
    assert (run.n_on, run.n_off / 4) == pytest.approx((expected, expected), abs=4 * expected**0.5)


def test_the_seconds_in_which_lstchain_settles_are_left_out(tmp_path):
    columns = lstchain_run(
        offset=lambda age: np.minimum(0.4, 0.08 * age)
    )  # within 0.1 deg at 3.75 s
    (run,) = runs(analysed(write_lstchain(tmp_path / "dl2.h5", **columns)))
    assert run.livetime == pytest.approx(120 - 3.75, abs=0.6) and abs(run.significance) < 4


@pytest.mark.parametrize("in_one_file", [True, False])
@pytest.mark.parametrize("first", ["at another offset", "NaN", "placeholder"])
def test_an_lstchain_subrun_without_the_runs_pointing_is_not_live(tmp_path, in_one_file, first):
    parts = [lstchain_run(40, offset=1.4), lstchain_run(80, start=40, seed=1)]
    if first != "at another offset":
        parts[0]["alt_tel"][:] = parts[0]["az_tel"][:] = np.nan if first == "NaN" else -np.pi / 2
    if in_one_file:
        parts = [{name: np.concatenate([part[name] for part in parts]) for name in parts[0]}]
    records = analysed(*(write_lstchain(tmp_path / f"{n}.h5", **p) for n, p in enumerate(parts)))
    (run,) = runs(records)
    assert run.livetime == pytest.approx(80, abs=0.6)
    assert abs(run.significance) < 4 and not alerts(records)


@pytest.mark.parametrize(("lost", "reason"), [("alt_tel", "pointing"), ("reco_alt", "reco_alt")])
def test_an_lstchain_run_without_a_geometry_is_never_all_on(tmp_path, lost, reason):
    columns = {name: column for name, column in lstchain_run(30).items() if name != lost}
    (run,) = runs(analysed(write_lstchain(tmp_path / "dl2.h5", **columns)))
    assert (run.livetime, run.n_on) == (0, 0) and reason in run.note


def test_lstchain_dead_time_comes_from_the_waits_between_triggers(tmp_path):
    waits = 1e-5 + np.random.default_rng(0).exponential(9e-5, 50_000)
    columns = {"obs_id": np.ones(len(waits), int), "reco_energy": np.ones(len(waits))}
    path = tmp_path / "dl2.h5"
    write_lstchain(path, dragon_time=NIGHT + waits.cumsum(), delta_t=waits, **columns)
    assert read(path)[0].live_fraction == pytest.approx(0.9, abs=0.002)
