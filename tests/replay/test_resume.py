"""`replay --resume`, and the selection of targets and times."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from command import flarewatch
from dl3_files import write_run
from flarewatch import InputError
from flarewatch.config import Config, load_config
from flarewatch.data.catalogue import known_sources
from flarewatch.data.records import iso_time, unix_time
from flarewatch.io.state_file import STATE, StateFile
from flarewatch.results import read_results
from flarewatch.workflows.archive import Inputs, replay_files
from flarewatch.workflows.replay_folder import RECORD_FILES
from flarewatch.workflows.replay_input import Archive
from flarewatch.workflows.replay_selection import parse_time
from flarewatch.workflows.replay_workers import independent_groups
from nights import STREAM, T0, plain_events

DAY = 86400
FORMAT_1 = Path(__file__).parents[1] / "stored" / "format-1"


def write_night(path, day, rate, target=STREAM.target):
    events = plain_events((900, rate, 2.5), seed=day, background=0.1, start=T0 + day * DAY)
    columns = {
        "time": events.time,
        "energy": events.energy,
        "region": np.where(events.on, "on", "off"),
        "target": [target] * len(events),
    }
    pq.write_table(pa.table(columns), path)
    return path


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """Three quiet nights, two in a high state, and a quiet one."""
    folder = tmp_path_factory.mktemp("nights")
    rates = enumerate([0.3, 0.3, 0.3, 2, 2, 0.3])
    return [write_night(folder / f"{day}.parquet", day, rate) for day, rate in rates]


@pytest.fixture(scope="module")
def whole(nights, tmp_path_factory):
    return replayed(nights, tmp_path_factory.mktemp("whole"))


def replayed(files, out, resume=None, config=None, **selection):
    replay_files(Inputs(files, config or Config(), **selection), out, resume)
    return out


def record_files(*folders):
    return {name: b"".join((f / name).read_bytes() for f in folders) for name in RECORD_FILES}


def test_night_by_night_into_one_folder_equals_one_replay(nights, whole, tmp_path):
    replayed(nights[:1], tmp_path)
    for night in nights[1:-1]:
        replayed([night], tmp_path, resume=tmp_path)
    flarewatch("replay", nights[-1], "--resume", tmp_path)
    assert record_files(tmp_path) == record_files(whole)
    assert read_results(tmp_path) == read_results(whole)
    alerts = read_results(whole).alerts
    assert [alert.type for alert in alerts].count("initial") == 1
    assert len({alert.time[:10] for alert in alerts}) >= 3  # so the episode spans the replays


def test_another_folder_gets_only_the_new_records_and_the_first_stays(nights, whole, tmp_path):
    middle = iso_time(T0 + 3.5 * DAY)
    first = replayed(nights, tmp_path / "first", until=middle)
    before = (first / STATE).read_bytes()
    second = replayed(nights, tmp_path / "second", resume=first, since=middle)
    assert record_files(first, second) == record_files(whole)
    assert (first / STATE).read_bytes() == before


def test_files_that_were_replayed_before_add_nothing(nights, whole, tmp_path):
    replayed(nights[:4], tmp_path)
    replayed(nights, tmp_path, resume=tmp_path)
    assert record_files(tmp_path) == record_files(whole)


def test_a_replay_that_died_before_saving_its_state_leaves_no_trace(nights, whole, tmp_path):
    replayed(nights[:3], tmp_path)
    state = (tmp_path / STATE).read_bytes()
    replayed(nights[3:4], tmp_path, resume=tmp_path)
    (tmp_path / STATE).write_bytes(state)
    replayed(nights[3:], tmp_path, resume=tmp_path)
    assert record_files(tmp_path) == record_files(whole)


def test_a_daemon_of_release_0_1_hands_on_its_open_episode_but_not_its_folder(tmp_path):
    output = shutil.copytree(FORMAT_1 / "output", tmp_path / "output")
    files, config = [FORMAT_1 / "later.parquet"], load_config(FORMAT_1 / "flarewatch.toml")
    with pytest.raises(InputError, match="belongs to a daemon"):
        replayed(files, output, output, config)
    results = read_results(replayed(files, tmp_path / "out", output, config))
    assert results.windows[0].episode == read_results(output).alerts[0].episode


def test_results_without_a_state_hand_on_their_baselines(nights, tmp_path):
    (replayed(nights[:3], tmp_path) / STATE).unlink()
    earlier = read_results(tmp_path).windows
    results = read_results(replayed(nights[3:4], tmp_path, resume=tmp_path))
    assert results.windows[: len(earlier)] == earlier
    assert results.alerts[0].baseline.origin == "stored"


def test_a_missing_damaged_or_newer_state_is_refused(nights, tmp_path):
    def resume():
        replayed(nights[:1], tmp_path / "out", resume=tmp_path)

    with pytest.raises(InputError, match="no state"):
        resume()
    StateFile(tmp_path / STATE).write({STREAM: b"rubbish"})
    with pytest.raises(InputError, match="damaged"):
        resume()
    with closing(sqlite3.connect(tmp_path / STATE)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="later release"):
        resume()
    assert not (tmp_path / "out").exists()


def test_a_target_is_selected_in_any_spelling(tmp_path):
    files = [write_night(tmp_path / f"{n}.parquet", 0, 1, n) for n in ("Mkn 421", "Mrk 501")]
    results = read_results(replayed(files, tmp_path / "out", targets=["mrk421"]))
    assert {key.target for key in results.statuses} == {"Mrk 421"}
    assert {window.target for window in results.windows} == {"Mrk 421"}
    with pytest.raises(InputError, match=r"The files have: .*Mrk 501"):
        replayed(files, tmp_path / "none", targets=["Crab"])
    with pytest.raises(InputError, match="another --out"):
        replayed(files, tmp_path / "out", tmp_path / "out", targets=["Mrk 501"])


def test_a_run_is_cut_where_the_selected_time_begins_and_ends(tmp_path):
    files = [write_run(tmp_path / "run.fits", time=np.arange(0.5, 1000))]
    start = unix_time(read_results(replayed(files, tmp_path / "all")).runs[0].start)
    part = {"since": iso_time(start + 200), "until": iso_time(start + 700)}
    (run,) = read_results(replayed(files, tmp_path / "part", **part)).runs
    assert (run.start, run.stop, run.n_on) == (part["since"], part["until"], 500)
    assert run.livetime == pytest.approx(500 * 0.9)


@pytest.mark.parametrize(
    "text", ["2006-07-29T12:00", "2006-07-29 12:00:00Z", "2006-07-29T14:00+02:00", "53945.5"]
)
def test_times_are_utc_or_mjd(text):
    assert parse_time(text) == 1154174400


@pytest.mark.parametrize("text", ["yesterday", "2006", "07/08/2006", "12345", "nan"])
def test_other_times_are_refused(text):
    with pytest.raises(InputError, match="no time"):
        parse_time(text)


def test_runs_that_were_replayed_before_add_nothing(tmp_path, capsys):
    files = [write_run(tmp_path / "run.fits")]
    first = read_results(replayed(files, tmp_path / "out"))
    assert read_results(replayed(files, tmp_path / "out", resume=tmp_path / "out")) == first
    assert "Passed over 1" in capsys.readouterr().out


def test_two_processes_give_the_records_of_one_and_can_be_resumed(shared_data, tmp_path):
    files = [next(shared_data.glob(f"hess/*/*{n}.fits.gz")) for n in (23523, 33789, 47802)]
    assert independent_groups(Archive(files, Config()).runs, known_sources()) == [[1, 2], [0]]
    one = replayed(files, tmp_path / "one")
    flarewatch("replay", *files[:2], "--jobs", 2, "--out", two := tmp_path / "two")
    flarewatch("replay", *files, "--jobs", 2, "--resume", two)
    assert [alert.type for alert in read_results(two).alerts][-1] == "end"
    assert read_results(two) == read_results(one)


def test_a_night_that_is_split_between_replays_is_read_once_and_whole(nights, whole, tmp_path):
    middle = iso_time(T0 + DAY + 450)
    replayed(nights[:3], tmp_path, until=middle)
    replayed(nights[:3], tmp_path, resume=tmp_path, since=middle)
    found, expected = (read_results(folder).nights[:3] for folder in (tmp_path, whole))
    assert [(night.night, night.n_on) for night in found] == [(n.night, n.n_on) for n in expected]
