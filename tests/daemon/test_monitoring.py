import dataclasses
import json
import runpy
import time

import numpy as np
import pytest
from msgspec import structs
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from flarewatch.data.messages import StreamKey
from flarewatch.engine import Engine
from flarewatch.service import metrics
from flarewatch.service.silence import Silence
from nights import STREAM, plain_events, run, settings, windows
from rig import ROOT

DASHBOARD = ROOT / "deploy" / "grafana" / "dashboards" / "flarewatch.json"


def test_the_rules_fire_when_they_should(promtool):
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "rules_test.yml")


def test_the_stored_dashboard_is_the_built_one():
    build = runpy.run_path(str(DASHBOARD.parents[1] / "build_dashboard.py"))["build"]
    assert json.loads(build()) == json.loads(DASHBOARD.read_text())


@pytest.fixture
def clock(monkeypatch):
    now = np.array(1000.0)
    monkeypatch.setattr(time, "monotonic", lambda: float(now))
    return now


def test_series_vanish_instead_of_going_stale(clock):
    engine = Engine(settings())
    stream = StreamKey('a "quoted"\nname', "Mrk 421")
    events = dataclasses.replace(plain_events((300, 2, 2.7)), stream=stream)
    monitor, registry = metrics.Monitor(), CollectorRegistry()
    registry.register(monitor)
    monitor.count(windows(run([events], engine=engine))[-1:], step=60)
    monitor.show({stream: engine.status(stream)}, {stream: 0.0})

    def series_after(seconds, alive=True):
        clock[()] += seconds
        monitor.alive_at = float(clock) if alive else monitor.alive_at
        families = text_string_to_metric_families(generate_latest(registry).decode())
        return {sample.name for family in families for sample in family.samples}

    fresh = series_after(0)
    assert "flarewatch_window_excess_hertz" in fresh
    assert "flarewatch_window_flux" not in fresh  # unknown is not zero
    assert registry.get_sample_value("flarewatch_windows_total", stream._asdict()) == 1
    assert fresh - series_after(661) == {name for name in fresh if "_window_" in name}
    assert "flarewatch_stream_state" not in series_after(31, alive=False)


def test_an_outage_is_no_silence(clock):
    silence = Silence(patience=10)
    silence.hear(STREAM)

    def idle_at(time):
        return [tick.idle for tick in silence.ticks(time)]

    assert (idle_at(1009), idle_at(1010), idle_at(1015), idle_at(1020)) == ([], [10], [], [20])
    silence.hear(STREAM)
    clock[()] = 1100
    silence.excuse(30)
    assert (idle_at(1135), idle_at(1140)) == ([], [140])


def test_a_few_ticks_cover_weeks_of_silence_even_across_a_restart(clock):
    silence = Silence(patience=10)
    silence.hear(STREAM, wall_time=time.time() - 7 * 86400)
    idle = [t.idle / 86400 for now in range(1010, 10**7, 600) for t in silence.ticks(now)]
    assert idle[0] == pytest.approx(7, abs=0.01) and idle[-1] > 90 and len(idle) < 30


def test_many_streams_keep_the_metrics_small(monkeypatch):
    monkeypatch.setattr(metrics, "MAX_STREAMS_SHOWN", 2)
    engine, monitor = Engine(settings()), metrics.Monitor(alive_at=time.monotonic())
    engine.process(plain_events((200, 1, 2.7)))
    status = engine.status(STREAM)
    statuses = {StreamKey("T", str(n)): structs.replace(status, accepted=n) for n in range(9)}
    statuses[StreamKey("T", "1")].episode = "open"
    monitor.show(statuses, {})
    labels = [sample.labels for family in monitor.collect() for sample in family.samples]
    assert {each["target"] for each in labels if "target" in each} == {"1", "8"}
