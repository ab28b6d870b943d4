"""Streams that release 0.1.0 saved in the middle of something carry on.

Each case in `format-1/states` is a snapshot made by commit e514780 from simulated events, with the
events that followed it. `expected.json` has what that commit made of them without a restart.
"""

import json
from compression import zstd
from pathlib import Path

import msgspec
import pyarrow.parquet as pq
import pytest

from flarewatch.data.errors import InputError
from flarewatch.data.messages import Events, RunStop
from flarewatch.data.records import unix_time
from flarewatch.engine import Engine
from nights import STREAM, alerts, plain_events, run, runs, settings, windows

FOLDER = Path(__file__).parent / "format-1" / "states"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
BASELINES = {"open-episode": {"rate": 0.2}, "quality-marks": {"rate": 0.3}}


def carry_on(name):
    """The snapshot is also saved again, as the first commit after an upgrade does."""
    config = settings(BASELINES.get(name))
    migrated, engine = Engine(config), Engine(config)
    migrated.restore((FOLDER / f"{name}.msgpack").read_bytes())
    history = {chunk: data for _, chunk, data in migrated.take_history() if data}
    engine.restore(migrated.snapshot(STREAM), history)
    table = pq.read_table(FOLDER / f"{name}.parquet")
    messages = [Events(STREAM, **{key: table[key].to_numpy() for key in table.column_names})]
    if (last := EXPECTED[name]["last_run"])["run"] is not None:
        messages.append(RunStop(STREAM, last["run"], unix_time(last["stop"])))
    return run(messages, engine=engine), engine.status(STREAM)


@pytest.mark.parametrize("name", EXPECTED)
def test_no_event_and_no_live_time_is_lost(name):
    records, status = carry_on(name)
    expected = dict(EXPECTED[name]["last_run"])
    flux, last = expected.pop("flux"), runs(records)[-1]
    assert {key: getattr(last, key) for key in expected} == expected
    assert last.power_law_flux == (flux and pytest.approx(flux, rel=0.02))
    assert status.accepted == EXPECTED[name]["accepted"]


def test_a_learned_baseline_needs_no_new_warm_up():
    records, _ = carry_on("learned-baseline")
    expected, baseline = EXPECTED["learned-baseline"], windows(records)[0].baseline
    assert baseline.origin == "learned"
    assert baseline.rate == pytest.approx(expected["next_window"]["baseline_rate"], rel=0.1)
    [alert] = alerts(records, "initial")
    assert unix_time(alert.time) <= unix_time(expected["later_alerts"][0][1]) + 30


def test_an_open_episode_keeps_its_id_and_is_not_announced_again():
    records, status = carry_on("open-episode")
    expected = EXPECTED["open-episode"]
    assert [status.episode] == expected["episodes"] and not alerts(records, "initial")
    assert not {alert.id for alert in alerts(records)} & set(expected["alerts_before"])


def test_quality_marks_still_hold():
    records, _ = carry_on("quality-marks")
    [mark] = EXPECTED["quality-marks"]["next_window"]["quality"]
    assert mark in windows(records)[0].quality


def test_an_unknown_field_is_refused_rather_than_ignored():
    engine = Engine(settings())
    engine.process(plain_events((200, 1, 2.7)))
    envelope = msgspec.msgpack.decode(engine.snapshot(STREAM))
    state = msgspec.msgpack.decode(zstd.decompress(envelope["state"]))
    state["intake"]["renamed"] = state["intake"].pop("unread")
    envelope["state"] = zstd.compress(msgspec.msgpack.encode(state))
    with pytest.raises(InputError, match="unknown field"):
        engine.restore(msgspec.msgpack.encode(envelope))
