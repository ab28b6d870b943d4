import dataclasses
import json
import re
import runpy
import subprocess
import time
from urllib.parse import urlencode

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from flarewatch.data.messages import StreamKey
from flarewatch.engine import Engine
from flarewatch.service import metrics
from flarewatch.service.kafka import wire
from flarewatch.service.silence import Silence
from flarewatch.simulation import Flare, Night, Source, simulate_night
from nights import STREAM, plain_events, run, settings, windows
from rig import ROOT, fetch, free_port, wait_for

PROMETHEUS = ROOT / "deploy" / "prometheus"
DASHBOARD = ROOT / "deploy" / "grafana" / "dashboards" / "flarewatch.json"


def promtool(tool, *arguments, **options):
    command = [tool("promtool"), *arguments]
    done = subprocess.run(command, cwd=PROMETHEUS, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_fire_when_they_should(tool):
    promtool(tool, "check", "config", "prometheus.yml")
    promtool(tool, "check", "rules", "rules.yml")
    promtool(tool, "test", "rules", "rules_test.yml")


def test_the_stored_dashboard_is_the_built_one():
    build = runpy.run_path(str(DASHBOARD.parents[1] / "build_dashboard.py"))["build"]
    assert json.loads(build()) == json.loads(DASHBOARD.read_text())


@pytest.fixture
def prometheus(tool, tmp_path):
    """Starts one with the shipped configuration, made quicker, and returns its API."""
    started = []

    def start(target):
        text = (PROMETHEUS / "prometheus.yml").read_text().replace("127.0.0.1:9464", target)
        text = text.replace("5s", "1s").replace("rules.yml", str(PROMETHEUS / "rules.yml"))
        (tmp_path / "prometheus.yml").write_text(text)
        address = f"127.0.0.1:{free_port()}"
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
        command = [tool("prometheus"), *options, f"--web.listen-address={address}"]
        started.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))

        def api(path, **parameters):
            try:
                return json.loads(fetch(f"http://{address}/api/v1/{path}?{urlencode(parameters)}"))
            except OSError:
                return None

        return api

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_prometheus_has_data_for_every_panel_and_rule(broker, tool, make_site, prometheus):
    site = make_site(broker, tables='[targets."Toy blazar"]\nbaseline = { flux = 1e-11 }')
    source = Source(flares=[Flare(1000, 500, 8)])
    *open_run, _ = simulate_night([source], Night(runs=1, run_length=1500, features=False))
    site.send([b"junk", *(value for message in open_run for value in wire.encode(message))])
    daemon = site.daemon()
    api = prometheus(daemon.address)

    def firing():
        return {
            a["labels"]["alertname"]
            for a in (api("alerts") or {}).get("data", {}).get("alerts", [])
        }

    daemon.wait_for(lambda: "Flare" in firing())
    promtool(tool, "check", "metrics", input=daemon.page("metrics"))

    board = json.loads(DASHBOARD.read_text())
    queries = [target["expr"] for panel in board["panels"] for target in panel.get("targets", [])]
    queries += [re.search(r"\((.*), ", each["query"])[1] for each in board["templating"]["list"]]
    rules = [rule for group in api("rules")["data"]["groups"] for rule in group["rules"]]
    assert len(queries) > 15 and len(rules) == 10
    # Without its threshold a rule returns data whether or not it fires.
    queries += [re.sub(r" (==|>) \d+( or absent.*)?$", "", rule["query"]) for rule in rules]
    for query in queries:
        query = query.replace("$telescope", STREAM.telescope).replace("$target", STREAM.target)
        wait_for(lambda q=query: api("query", query=q)["data"]["result"], 20, lambda q=query: q)
    assert all(rule["health"] != "err" for rule in rules)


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
