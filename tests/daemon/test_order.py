"""Events that reach the broker out of order or in batches lose nothing, and fool nobody."""

from dataclasses import replace

import msgspec
import numpy as np

from flarewatch.data.messages import EndOfInput, Tick
from flarewatch.data.records import unix_time
from flarewatch.engine import Engine
from flarewatch.service.kafka import wire
from nights import STREAM, T0, plain_events, settings

ONSET = 600
IDLE_AFTER = 10


def every(seconds, time):
    return np.ceil((time - T0) / seconds) * seconds + T0


PRODUCERS = {  # its lag in seconds, and when it sends each event
    "prompt": (0, lambda e: e.time),
    "ON behind": (15, lambda e: e.time + 15 * e.on),
    "OFF behind": (8, lambda e: e.time + 8 * ~e.on),
    "OFF in batches": (30, lambda e: np.where(e.on, e.time, every(30, e.time))),
    "every 20 s": (20, lambda e: every(20, e.time)),
    "every 60 s": (60, lambda e: every(60, e.time)),
}


def as_logged(events, sent):
    """The log as it would be, with the ticks that the daemon writes into each pause."""
    engine, order = Engine(settings({"rate": 0.5})), np.argsort(sent, kind="stable")
    events, sent = events[order], every(2, sent[order])
    moments, starts = np.unique(sent, return_index=True)
    for rows, pause in zip(
        np.split(np.arange(len(sent)), starts[1:]), np.diff(moments, append=0), strict=True
    ):
        yield from wire.encode(events[rows])
        engine.process(events[rows])
        for idle in range(IDLE_AFTER, int(pause), IDLE_AFTER):
            clock = engine.status(events.stream).clock
            yield msgspec.json.encode(wire.Tick(**events.stream._asdict(), idle=idle, clock=clock))
            engine.process(Tick(events.stream, idle))
    yield from wire.encode(EndOfInput(events.stream))


def test_late_and_batched_events_all_count(broker, make_site):
    events = plain_events((ONSET, 0.5, 2.7), (120, 5, 2.7), background=0.5)
    site = make_site(broker, tables='[targets."Toy blazar"]\nbaseline = { rate = 0.5 }')
    for name, (_, sent) in PRODUCERS.items():
        site.send(as_logged(replace(events, stream=STREAM._replace(telescope=name)), sent(events)))
    daemon = site.daemon()
    daemon.wait_for(lambda: len(site.published()["nights"]) == len(PRODUCERS))
    daemon.stop()

    published = site.published()
    found = {a["telescope"]: a for a in published["alerts"] if a["type"] == "initial"}
    for night in published["nights"]:
        name = night["telescope"]
        assert (night["n_on"], night["n_off"]) == (events.on.sum(), (~events.on).sum()), name
        delay = unix_time(found[name]["time"]) - T0 - ONSET
        prompt = unix_time(found["prompt"]["time"]) - T0 - ONSET
        assert 0 < delay <= prompt + 30 + PRODUCERS[name][0], name
