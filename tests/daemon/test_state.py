"""The state in Kafka: from earlier releases, under the operator's commands, and from backups."""

import runpy
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from command import flarewatch
from flarewatch.data.errors import InputError
from flarewatch.data.messages import EndOfInput, StreamKey
from flarewatch.service import maintenance
from flarewatch.service.commands import Reset
from flarewatch.service.kafka import client
from flarewatch.service.kafka.topics import Topics
from nights import STREAM, T0, plain_events, run, settings
from rig import by_kind

STORED = Path(__file__).parent / "stored"


def test_a_telescope_keeps_its_partition():
    """Stored state lies there, so this may never change."""
    telescopes = ["FACT", "fact ", "HESS", "LST-1", "unknown"]
    assert [Topics(None, 64).home(StreamKey(name)) for name in telescopes] == [9, 9, 9, 27, 23]


def test_format_1_carries_on_under_any_spelling_on_any_partition(broker, make_site):
    recorded = runpy.run_path(str(STORED / "record.py"))
    stored = msgspec.msgpack.decode((STORED / "format-1.msgpack").read_bytes())
    site = make_site(broker, tables=recorded["TABLES"], kafka="partitions = 3")
    site.send([])
    with client.producer(site.settings) as producer:
        for partition, key, value in stored["state"]:
            producer.send(f"{site.prefix}.state.{site.prefix}", value, key, partition=partition)
            for _ in range(msgspec.json.decode(value)["offset"] if key == b"checkpoint" else 0):
                producer.send(f"{site.prefix}.events", b"already read", partition=partition)
    assert len({partition for partition, key, _ in stored["state"] if b"stream" in key}) > 1
    for stream in recorded["STREAMS"]:
        events = recorded["events_of"](stream)[recorded["CUT"] :]
        spelling = StreamKey("fact", stream.target.replace("Mkn 421", "markarian421").upper())
        rest = [replace(events, stream=spelling), EndOfInput(spelling)]
        site.send_messages(rest, "/".join(spelling).encode())
    daemon = site.daemon()
    daemon.wait_for(lambda: len(site.published()["nights"]) == len(recorded["STREAMS"]))
    daemon.stop()

    published = site.published()
    assert not published["dead-letters"] and "forwarded" in daemon.log
    ends = [alert for alert in published["alerts"] if alert["type"] != "update"]
    assert sorted((a["episode"], a["type"]) for a in ends) == sorted(
        (alert["episode"], "end") for alert in stored["alerts"]
    )
    listed = {row[:2]: int(row[4]) for row in maintenance.list_streams(site.config)}
    assert listed == {key: len(recorded["events_of"](key)) for key in recorded["STREAMS"]}


def test_a_restored_backup_catches_up_and_publishes_nothing_twice(broker, make_site):
    site = make_site(broker, kafka="idle_after = 3600")
    config, backup = ("--config", site.config), site.folder / "backup.sqlite"
    nights = [plain_events((600, 1, 2.7), start=T0 + day * 86400, seed=day) for day in range(3)]
    nights.append(plain_events((600, 1, 2.7), (100, 10, 2.7), start=T0 + 3 * 86400, seed=3))
    site.send_messages(nights[:2])
    daemon = site.daemon()
    daemon.wait_for(lambda: site.published()["nights"])
    assert "1 stream" in flarewatch("backup", backup, *config).stdout
    site.send_messages(nights[2:3])
    daemon.wait_for(lambda: len(site.published()["nights"]) == 2)
    with pytest.raises(InputError, match="Stop it first"):
        maintenance.restore(site.config, backup)
    daemon.stop()

    with client.admin(site.settings) as admin:
        admin.delete_topics([f"{site.prefix}.state.{site.prefix}"])
    flarewatch("restore", backup, *config)
    site.send_messages([nights[3], EndOfInput(STREAM)])
    daemon.start()
    expected = by_kind(run(nights, settings()))
    assert expected["alerts"], "only the history can tell that this is a flare"
    site.await_published(expected, daemon)

    [row] = maintenance.list_streams(site.config)
    assert row[:2] == STREAM and row[5:] == ("4", expected["alerts"][0]["episode"])
    maintenance.send(site.config, Reset, STREAM)
    daemon.start()
    daemon.wait_for(lambda: "commanded: reset" in daemon.log)
    daemon.wait_for(lambda: next(maintenance.list_streams(site.config))[4:] == ("0", "4", ""))
    flarewatch("streams", "forget", "toy telescope", "toyblazar", *config)
    daemon.wait_for(lambda: "commanded: forget" in daemon.log)
    daemon.stop()
    assert flarewatch("streams", "list", *config).stdout.splitlines()[1:] == []
