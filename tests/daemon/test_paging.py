"""Each fault either leaves the alerts going or makes the daemon unhealthy, and pages someone."""

import json
import re
import resource
import time
from dataclasses import replace

import pytest
from kafka import TopicPartition
from kafka.admin import ConfigResource

from flarewatch.data.errors import InputError
from flarewatch.data.messages import EndOfInput, StreamKey
from flarewatch.service.check import check
from flarewatch.service.kafka import client
from flarewatch.simulation import Field, Flare, Night, Source, simulate_field, simulate_night
from nights import STREAM, plain_events
from pager import Pager, Receiver
from rig import ROOT, Site, wait_for

BASELINE = '[targets."Toy blazar"]\nbaseline = { rate = 1 }\n'
QUICK = """
from flarewatch.notices import outbox
from flarewatch.service import outputs
outbox.REFUSAL_SECONDS = outputs.RETRY_SECONDS = 0.5
"""
SMALL_AND_BUGGY = """
from flarewatch.engine import engine
from flarewatch.service import supervisor
engine.MAX_STREAMS = supervisor.MAX_STREAMS = 30
process = engine.Engine.process

def failing(self, message):
    records = process(self, message)
    return 1 / 0 if message.stream.telescope == "cursed" else records

engine.Engine.process = failing
"""


@pytest.fixture(scope="module")
def pager(tool, tmp_path_factory):
    programs = tool("prometheus"), tool("prometheus-alertmanager")
    with Pager(tmp_path_factory.mktemp("pager"), *programs) as running:
        yield running


@pytest.fixture
def watched_site(broker, pager, tmp_path):
    with Receiver() as webhook:
        tables = f'{BASELINE}[notices]\nwebhook = "http://{webhook.address}/"'
        with Site(tmp_path, broker, tables=tables, port=pager.port) as site:
            site.webhook = webhook
            pager.forget()
            yield site


def flare(telescope, ago=600):
    events = plain_events((120, 1, 2.7), (60, 10, 2.7), start=time.time() - ago)
    return replace(events, stream=STREAM._replace(telescope=telescope))


def alerted(site, telescope):
    alerts = site.published()["alerts"]
    return [a for a in alerts if a["telescope"] == telescope and a["type"] == "initial"]


def test_faults_that_leave_the_other_streams_alerting(watched_site, pager):
    site = watched_site
    daemon = site.daemon(patch=QUICK + SMALL_AND_BUGGY).ready()

    def pages(*what, **labels):
        daemon.wait_for(lambda: pager.paged(*what, **labels))

    def goes_on(telescope, problem):
        site.send_messages([flare(telescope)])
        daemon.wait_for(lambda: alerted(site, telescope))
        pages("operator", "FlarewatchProblem", kind=problem)
        assert daemon.page("healthz") == "ok\n"

    site.send_messages([flare("cursed"), flare("last year's", ago=365 * 86400)])
    goes_on("A", "engine_error")
    assert "ZeroDivisionError" in site.published()["dead-letters"][0]["reason"]
    pages("shifter", "Flare", telescope="A")
    pages("operator", "FlareInOldData", telescope="last year's")
    assert not pager.paged("shifter", "Flare", telescope="last year's")
    tenses = {body["telescope"]: body["tense"] for _, body in site.webhook.requests}
    assert tenses == {"last year's": "archival", "A": "current"}

    site.send({"time": time.time(), "energy": 1, "target": f"typo {i}"} for i in range(40))
    goes_on("B", "streams_full")

    site.webhook.answer = 400
    goes_on("C", "notice_refused")
    site.webhook.answer = 200

    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1, -1))
    goes_on("D", "files")
    daemon.wait_for(lambda: any(body["telescope"] == "D" for _, body in site.webhook.requests))
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
    daemon.wait_for(lambda: "files" not in daemon.problems())
    daemon.wait_for(lambda: site.kept()["alerts"] == site.published()["alerts"])

    site.send([{"control": "dropped", "counts": {"no trigger": 500}} | flare("A").stream._asdict()])
    pages("operator", "EventsDropped", reason="no trigger")


def test_faults_of_the_topics(watched_site, pager):
    site = watched_site
    events, state = f"{site.prefix}.events", f"{site.prefix}.state.{site.prefix}"
    daemon = site.daemon().ready()

    def limit_state(size):
        admin.alter_configs([ConfigResource("topic", state, {"max.message.bytes": str(size)})])

    with client.admin(site.settings) as admin:
        limit_state(1000)
        site.send_messages([flare("A")])
        daemon.wait_for(lambda: pager.paged("operator", "FlarewatchStalled"))
        daemon.wait_for(lambda: "Raise max.message.bytes" in daemon.log)
        with pytest.raises(OSError, match="503"):
            daemon.page("healthz")
        with pytest.raises(InputError, match=r"max\.message\.bytes=1000"):
            list(check(site.config))
        limit_state(client.MAX_STATE_BYTES)
        daemon.wait_for(lambda: alerted(site, "A") and daemon.metric("flarewatch_healthy"))

        admin.delete_topics([state])
        daemon.wait_for(lambda: pager.paged("operator", "FlarewatchProblem", kind="state_lost"))
        daemon.wait_for(lambda: daemon.metric("flarewatch_stream_in_episode", telescope="A"))
        daemon.stop()

        # The new topic grows past the old offset before the daemon sees it.
        admin.delete_topics([events])
        wait_for(lambda: events not in admin.list_topics())
        site.send_messages([flare("B"), *[EndOfInput(StreamKey("none"))] * 100])
        daemon.start()
        daemon.wait_for(lambda: alerted(site, "B"))
        assert daemon.metric("flarewatch_problems_total", kind="state_lost") == 0
        daemon.wait_for(lambda: pager.paged("operator", "FlarewatchProblem", kind="input_lost"))
        daemon.stop()

        site.send_messages([flare("expired")])
        admin.delete_records({TopicPartition(events, 0): -1})
        admin.delete_topics([state])
        wait_for(lambda: state not in admin.list_topics())
        site.send_messages([flare("C")])
        daemon.start()
        daemon.wait_for(lambda: alerted(site, "C"))
    assert daemon.problems() == {"input_lost", "state_lost"}
    assert re.search(r"has lost \d+ unread messages", daemon.log)
    assert len(alerted(site, "A")) == 1


def test_prometheus_has_data_for_every_panel_and_rule(watched_site, pager, promtool):
    site = watched_site
    night = Night(runs=1, run_length=1500, features=False, start=time.time() - 2000)
    last_night = replace(night, run_length=120, start=night.start - 86400, first_run=0)
    source = Source("Blazar", flares=[Flare(1000, 500, 8)])
    burst = Source(flux=0, ra=150, dec=-30.8, flares=[Flare(60, 60, flux=1e-9)])
    field = Field([Source("Field", "Survey", flux=0, ra=150, dec=-30), burst])
    site.tables += "\n[targets.Blazar]\nbaseline = { flux = 1e-11 }"
    site.send([b"junk"])
    site.send_messages(simulate_night([source], last_night) + simulate_night([source], night)[:-1])
    site.send_messages(simulate_field(field, last_night))
    daemon = site.daemon()
    daemon.wait_for(lambda: pager.paged("shifter", "Flare", target="Blazar"))
    promtool("check", "metrics", input=daemon.page("metrics"))

    board = json.loads((ROOT / "deploy/grafana/dashboards/flarewatch.json").read_text())
    queries = [target["expr"] for panel in board["panels"] for target in panel.get("targets", [])]
    queries += [re.search(r"\((.*), ", each["query"])[1] for each in board["templating"]["list"]]
    rules = [rule for group in pager.api("rules")["data"]["groups"] for rule in group["rules"]]
    queries += {
        name for rule in rules for name in re.findall(r"flarewatch[_:][\w:]+", rule["query"])
    }
    assert len(queries) > 35
    for query in queries:
        query = query.replace("$telescope", STREAM.telescope).replace("$target", "Blazar")
        wait_for(lambda q=query: pager.api("query", query=q)["data"]["result"], 20, query.strip)
    assert all(rule["health"] != "err" for rule in rules)
