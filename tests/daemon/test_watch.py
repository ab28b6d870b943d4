import os
import resource
import time
from datetime import datetime

import pyarrow as pa
import pyarrow.csv
import pytest

from command import flarewatch
from flarewatch.engine import Engine
from flarewatch.service.result_files import ResultFiles
from nights import plain_events, run, settings
from rig import assert_same, by_kind, in_files

BASELINE = '[targets."Toy blazar"]\nbaseline = { rate = 1 }'


def write_csv(path, events):
    names = {key: [name] * len(events) for key, name in events.stream._asdict().items()}
    pyarrow.csv.write_csv(pa.table({"time": events.time, "energy": events.energy} | names), path)


def until_the_last_event(events):
    return by_kind(Engine(settings({"rate": 1})).process(events))


@pytest.fixture
def site(make_site, tmp_path):
    (tmp_path / "incoming").mkdir()
    return make_site(top='watch = "incoming"', tables=BASELINE)


def test_files_give_the_records_of_one_unbroken_input(site):
    events = plain_events((600, 1, 2.7), (300, 10, 2.7))
    incoming = site.folder / "incoming"
    write_csv(incoming / "z-first.csv", events[:200])
    write_csv(incoming / "a-second.csv", events[200:900])
    write_csv(incoming / "third.csv.part", events[900:])
    (incoming / "broken.csv").write_text("time,energy\nsoon,1\n")
    daemon = site.daemon()
    daemon.wait_for(lambda: "broken.csv" in daemon.log and daemon.log.count("INFO Read ") == 2)
    daemon.kill()

    # As if the kill had come in the middle of writing the last results.
    [windows] = site.folder.glob("a-results/*/windows.jsonl")
    os.truncate(windows, windows.stat().st_size - 100)
    (incoming / "third.csv.part").rename(incoming / "third.csv")
    daemon.start()
    daemon.wait_for(lambda: "third.csv" in daemon.log)
    expected = until_the_last_event(events)
    assert expected["alerts"]
    assert_same(site.kept(), expected)
    assert len(list(site.folder.glob("a-results/notices/*.json"))) == len(expected["alerts"])
    assert "report.html" in flarewatch("report", windows.parent).stdout
    daemon.stop()
    assert daemon.log.count("INFO Read ") == 3


def test_a_full_disk_stops_it_and_nothing_is_lost(site):
    """A limit on the size of files refuses writes midway, as a full disk does."""
    events = plain_events((3000, 1, 2.7))
    write_csv(site.folder / "incoming" / "first.csv", events[:1500])
    daemon = site.daemon()
    daemon.wait_for(lambda: "first.csv" in daemon.log)
    before = site.kept()
    [windows] = site.folder.glob("a-results/*/windows.jsonl")
    size = windows.stat().st_size
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size * 3 // 2,) * 2)
    write_csv(site.folder / "incoming" / "second.csv", events[1500:])
    assert daemon.process.wait(90) == 2
    assert "windows.jsonl: cannot be written" in daemon.log and "Traceback" not in daemon.log
    assert windows.stat().st_size == size and site.kept() == before

    daemon.start()
    daemon.ready().stop()
    assert_same(site.kept(), until_the_last_event(events))


def test_nights_part_at_local_noon(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "MST7")
    time.tzset()
    try:
        noon = datetime.fromisoformat("2026-01-16T12:00-07:00").timestamp()
        records = run([plain_events((600, 1, 2.7), start=noon + hours * 3600) for hours in (-8, 8)])
        files = ResultFiles(tmp_path)
        files.add(records)
        files.write()
    finally:
        monkeypatch.undo()
        time.tzset()
    for night in ("2026-01-15", "2026-01-16"):
        assert len(in_files(tmp_path / night)["windows"]) == 10
