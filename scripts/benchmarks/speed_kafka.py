"""The daemon working off a backlog, beside a kafka-python loop that only reads it.

The daemon decodes, scores, windows, tests and commits. Rates are per second of the reading
process's CPU time, in all its threads; the broker runs beside it. With an engine that does
nothing, the daemon shows what its reading and decoding allow.
"""

import argparse
import gc
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

import msgspec
import pyarrow as pa
from kafka import KafkaConsumer, TopicPartition
from markdown_table import print_table

from flarewatch.config import Config
from flarewatch.data.messages import Events
from flarewatch.service.core import Service
from flarewatch.service.daemon import tune_process
from flarewatch.service.kafka import wire
from flarewatch.service.kafka.consume import Session
from flarewatch.service.kafka.recovery import Recovery
from flarewatch.service.warm_up import warm_up
from flarewatch.simulation import night_table
from load import Torrent
from nights import T0, toy_model
from rig import Broker, Site

CASES = [  # format, streams, events/s of sky time in all, its seconds, seconds in each batch
    ("JSON", 1, 5_000, 6, 1),
    ("JSON", 1, 5_000, 60, 1),
    ("JSON", 100, 5_000, 60, 1),
    ("Arrow", 1, 5_000, 120, 1),
    ("Arrow", 1, 5_000, 1200, 1),
    ("Arrow", 100, 50_000, 60, 1),
    ("Arrow", 1000, 1_000, 120, 10),
]


class TimedService(Service):
    """Notes when the loop gets its partition, and stops it after so many events."""

    def __init__(self, path, events, floor):
        super().__init__(path)
        self.remaining, self.began = events, None
        if floor:
            self.engine.process = lambda message: []

    def alive(self):
        self.began = self.began or (clocks() if self.monitor.partitions else None)
        super().alive()

    def process(self, message):
        self.remaining -= len(message) if isinstance(message, Events) else 0
        self.stopping = self.remaining == 0
        return super().process(message)


def clocks():
    return time.process_time(), time.perf_counter()


def since(began):
    return [now - then for now, then in zip(clocks(), began, strict=True)]


def fill(site, kind, batches):
    """Returns the numbers of events and of messages."""
    if kind == "JSON":
        values = map(msgspec.json.encode, pa.table(night_table(batches)).to_pylist())
    else:
        values = (value for batch in batches for value in wire.encode(batch))
    return sum(map(len, batches)), site.send(values)


def daemon(site, events, floor=False):
    service = TimedService(site.write_config(), events, floor)
    with closing(service), closing(Session(service, Recovery(service))) as session:
        session.run()
        assert service.monitor.dead_letters == 0
        return since(service.began)


def bare_loop(site, messages):
    with KafkaConsumer(bootstrap_servers=site.settings.bootstrap_servers) as consumer:
        consumer.assign([TopicPartition(f"{site.prefix}.events", 0)])
        consumer.seek_to_beginning()
        began = clocks()
        while messages:
            messages -= sum(map(len, consumer.poll(1000).values()))
        return since(began)


def measure(folder, broker, kind, streams, rate, seconds, step):
    torrent = Torrent(streams, rate / streams)
    batches = list(torrent.batches(T0, seconds, step))
    site, twin = (Site(folder, broker, 'model = "toy.csea"', torrent.baseline) for _ in range(2))
    events, messages = fill(site, kind, batches)
    fill(twin, kind, batches)
    del batches
    gc.collect()
    bare, _ = bare_loop(site, messages)
    floor, _ = daemon(twin, events, floor=True)
    cpu, wall = daemon(site, events)
    rates = (f"{events / seconds:,.0f}" for seconds in (cpu, wall, floor, bare))
    return kind, streams, f"{events:,}", f"{events / messages:,.0f}", *rates


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, help="only the cases with so many")
    streams = parser.parse_args().streams
    with tempfile.TemporaryDirectory() as name, Broker(Path(name) / "broker") as broker:
        toy_model().save(Path(name) / "toy.csea")
        warm_up(Config(), toy_model())
        tune_process()
        measure(Path(name), broker, "Arrow", 1, 50, 120, 1)  # the broker's first transactions
        rows = [measure(Path(name), broker, *c) for c in CASES if streams in (None, c[1])]
    headings = ("Format", "Streams", "Events", "In a message", "Daemon", "By the wall clock")
    print_table("Events/s", (*headings, "With an idle engine", "Bare loop"), rows)


if __name__ == "__main__":
    main()
