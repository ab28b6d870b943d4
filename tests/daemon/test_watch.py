import os
import resource
import time
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from command import flarewatch
from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import unix_time
from flarewatch.engine import Engine
from flarewatch.service import maintenance
from flarewatch.service.commands import Forget
from flarewatch.service.result_files import ResultFiles
from nights import T0, plain_events, run, settings
from rig import assert_same, by_kind, in_files

QUICK = "from flarewatch.service import watch; watch.SETTLE_SECONDS = 0.3"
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
    daemon = site.daemon(patch=QUICK)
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


def test_late_and_replaced_files_are_read_and_touched_ones_are_not(site):
    incoming = site.folder / "incoming"

    def write(name, start, rate=1):
        """Of one size whatever the start."""
        times = start + np.sort(np.random.default_rng(rate).uniform(0, 600 / rate, 600))
        rows = "".join(f"{time:.3f},1.5,Toy blazar\n" for time in times)
        (incoming / name).write_text(f"time,energy,target\n{rows}")

    def accepted(count):
        daemon.wait_for(lambda: daemon.metric("flarewatch_events_total") == count)

    write("latest.csv", T0 + 1200)
    daemon = site.daemon(patch=QUICK)
    accepted(600)
    write("latest.csv", T0 + 1800)
    accepted(1200)
    (incoming / "latest.csv").chmod(0o600)
    write("overtaken.csv", T0, rate=4)
    daemon.wait_for(lambda: site.kept()["alerts"])
    assert unix_time(site.kept()["alerts"][0]["time"]) < T0 + 60
    assert daemon.log.count("INFO Read ") == 3

    backup = site.folder / "backup.sqlite"
    assert maintenance.back_up(site.config, backup) == 1
    with pytest.raises(InputError, match="Stop it first"):
        maintenance.restore(site.config, backup)
    before = list(maintenance.list_streams(site.config))
    maintenance.send(site.config, Forget, StreamKey(target="toyblazar"))
    daemon.wait_for(lambda: not list(maintenance.list_streams(site.config)))
    daemon.stop()
    maintenance.restore(site.config, backup)
    assert list(maintenance.list_streams(site.config)) == before != []


def test_on_a_full_disk_alerts_go_on_and_nothing_is_lost(site):
    """A limit on the size of files refuses writes midway, as a full disk does."""
    events = plain_events((3000, 1, 2.7), (100, 10, 2.7))
    write_csv(site.folder / "incoming" / "first.csv", events[:1500])
    daemon = site.daemon(patch=QUICK)
    daemon.wait_for(lambda: "first.csv" in daemon.log)
    before = site.kept()
    [windows] = site.folder.glob("a-results/*/windows.jsonl")
    size = windows.stat().st_size
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size * 3 // 2, -1))
    write_csv(site.folder / "incoming" / "second.csv", events[1500:])
    daemon.wait_for(lambda: "FLARE" in daemon.log and daemon.problems() == {"files"})
    assert windows.stat().st_size == size and site.kept() == before

    daemon.kill()
    daemon.start()
    daemon.wait_for(lambda: site.kept()["alerts"])
    daemon.stop()
    assert_same(site.kept(), until_the_last_event(events))


def test_the_oldest_windows_make_room_and_the_light_curve_stays(tmp_path):
    days = [plain_events((600, 1, 2.7), start=T0 + day * 86400) for day in range(3)]
    files = ResultFiles(tmp_path)
    files.add(run(days))
    files.write()
    nights = sorted(tmp_path.iterdir())
    before = [in_files(night) for night in nights]
    files.trim(sum(path.stat().st_size for path in tmp_path.glob("*/*")) - 1)
    assert [in_files(night) for night in nights] == [before[0] | {"windows": []}, *before[1:]]
    files.trim(1)
    assert in_files(nights[2]) == before[2] and in_files(nights[1])["nights"]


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
