"""Record the topics that a daemon of this release leaves, for later releases to carry on from.

python tests/daemon/stored/record.py tests/daemon/stored/NAME.msgpack

The data are simulated. The daemon is stopped in the middle of every stream's flare. Add a file
when the format changes, and never rewrite an old one.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import msgspec
from kafka import TopicPartition

from flarewatch.data.messages import StreamKey
from flarewatch.service.kafka import client, wire
from nights import plain_events
from rig import Broker, Site

PARTITIONS = 3
STREAMS = [StreamKey("FACT", name) for name in ("Mkn 421", "Mrk 501", "1ES 1959+650", "Toy")]
TABLES = "".join(f'[targets."{key.target}"]\nbaseline = {{ rate = 1 }}\n' for key in STREAMS)
CUT = 1000


def events_of(stream):
    events = plain_events((600, 1, 2.7), (120, 10, 2.7), (1200, 1, 2.7), seed=len(stream.target))
    return replace(events, stream=stream)


def record(site):
    for stream in STREAMS:
        site.send(wire.encode(events_of(stream)[:CUT]), "/".join(stream).encode())
    daemon = site.daemon()
    daemon.wait_for(lambda: len(site.published()["alerts"]) == len(STREAMS))
    daemon.stop()
    state = {}
    with client.consumer(site.settings) as reader:
        name = f"{site.prefix}.state.{site.prefix}"
        reader.assign([TopicPartition(name, n) for n in range(PARTITIONS)])
        while polled := reader.poll(3000):
            state |= {(r.partition, r.key): r.value for records in polled.values() for r in records}
    return {"state": [(*key, value) for key, value in state.items()]} | site.published()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, Broker(Path(name) / "broker") as broker:
        settings = f"partitions = {PARTITIONS}\nidle_after = 3600"
        with Site(Path(name), broker, tables=TABLES, kafka=settings) as site:
            kept = record(site)
    Path(sys.argv[1]).write_bytes(msgspec.msgpack.encode({k: kept[k] for k in ("state", "alerts")}))
