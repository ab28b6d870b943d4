from collections import Counter

import h5py
import hdf5plugin
import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import AltAz, EarthLocation
from astropy.time import Time
from astropy.utils import iers

from dl3_files import TARGET, pointing
from flarewatch.config import Config
from flarewatch.data.errors import InputError
from flarewatch.data.messages import Events, RunStart, RunStop, StreamKey
from flarewatch.io.readers import read_columns
from reading import events_by_stream, only_events, read

NIGHT = 1606010400.0  # 2020-11-22 02:00 UTC, with the Crab high over La Palma


def dropped(messages):
    return sum((Counter(m.dropped) for m in messages if isinstance(m, Events)), Counter())


def test_a_real_fact_file_gives_runs_regions_and_tev(shared_data):
    path = shared_data / "fact-dl2" / "crab_dl3_small.hdf5"
    messages = read(path)
    events = events_by_stream(messages)[StreamKey("FACT", "Crab")]
    with h5py.File(path) as file:
        on = file["events/theta_deg"][:] ** 2 < 0.025
        order = np.argsort(file["events/timestamp"][:][on])
        assert events.energy[events.on] == pytest.approx(
            file["events/gamma_energy_prediction"][:][on][order] / 1000
        )
        ontime = file["runs/ontime"][:].sum()
    assert len(events) + dropped(messages).total() == 10_000

    livetime, start = 0, None
    for message in messages:
        if isinstance(message, RunStart):
            start = message
            assert (start.alpha, start.ra) == (0.2, 83.6331)
        elif isinstance(message, RunStop):
            livetime += (message.stop - start.start) * start.live_fraction
            start = None
        elif len(message):
            assert message.time[0] >= start.start
    assert livetime == pytest.approx(ontime)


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


def test_overlapping_fact_regions_are_refused(shared_data):
    with pytest.raises(InputError, match="overlap"):
        read(shared_data / "fact-dl2" / "crab_dl3_small.hdf5", selection={"on_radius": 0.5})


def write_lstchain(path, **columns):
    with h5py.File(path, "w") as file:
        table = np.rec.fromarrays(list(columns.values()), names=list(columns))
        key = "dl2/event/telescope/parameters/LST_LSTCam"
        file.create_dataset(key, data=table, **hdf5plugin.Blosc("zstd"))
    return path


def test_lstchain_events_get_their_regions_from_the_target(tmp_path):
    time = NIGHT + np.array([0, 200, 400, 600, 800])
    opposite = pointing().directional_offset_by(pointing().position_angle(TARGET), -0.4 * u.deg)
    directions = np.array([(c.ra.deg, c.dec.deg) for c in (TARGET, opposite, pointing())])
    with iers.conf.set_temp("auto_download", False), iers.conf.set_temp("auto_max_age", None):
        site = EarthLocation.from_geodetic(-17.8915, 28.7615, 2200)
        frame = AltAz(obstime=Time(time, format="unix"), location=site)
        shower = type(TARGET)(directions[[0, 1, 2, 0, 0]], unit="deg").transform_to(frame)
        axis = pointing().transform_to(frame)
    path = write_lstchain(
        tmp_path / "dl2.h5",
        dragon_time=time,
        obs_id=np.full(5, 2965),
        event_type=[32, 32, 32, 2, 32],
        reco_energy=[0.1, 0.2, 0.3, 0.4, 0.5],
        gammaness=np.full(5, 0.9),
        reco_az=shower.az.rad,
        reco_alt=shower.alt.rad,
        az_tel=axis.az.rad,
        alt_tel=axis.alt.rad,
    )
    messages = read(path, columns={"default_target": "Crab"}, selection={"on_radius": 0.02})
    events = events_by_stream(messages)[StreamKey("LST-1", "Crab")]
    assert list(events.energy[events.on]) == [0.1, 0.5]
    messages = read(path, columns={"default_target": "Crab"}, selection={"on_radius": 0.25})
    events = events_by_stream(messages)[StreamKey("LST-1", "Crab")]
    assert list(zip(events.energy, events.on, strict=True)) == [(0.1, 1), (0.2, 0), (0.5, 1)]
    assert events.zenith == pytest.approx(axis.zen.deg[[0, 1, 4]])
    assert (messages[0].run, messages[0].alpha) == (2965, 1 / 3)
    assert dropped(messages) == {"calibration": 1, "outside the regions": 1}
    assert only_events(path).on.all()  # without a target there are no regions


def test_lstchain_dead_time_comes_from_the_waits_between_triggers(tmp_path):
    waits = 1e-5 + np.random.default_rng(0).exponential(9e-5, 50_000)
    columns = {"obs_id": np.ones(len(waits), int), "reco_energy": np.ones(len(waits))}
    path = tmp_path / "dl2.h5"
    write_lstchain(path, dragon_time=NIGHT + waits.cumsum(), delta_t=waits, **columns)
    assert read(path)[0].live_fraction == pytest.approx(0.9, abs=0.002)
