import gc
import json
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from kafka import TopicPartition

import fuzz
from command import flarewatch
from flarewatch.data.messages import EndOfInput
from flarewatch.service.kafka import batches, client, wire
from flarewatch.service.kafka.decoding import Decoder
from nights import STREAM, T0, plain_events, run, settings
from rig import by_kind

BASELINE = '[targets."Toy blazar"]\nbaseline = { rate = 1 }'
MEMORY_CAP = 2**31
NAMES = STREAM._asdict()


def as_json(events):
    return [
        NAMES | {"time": t, "energy": e, "event_id": i}
        for t, e, i in zip(events.time, events.energy, events.event_id.tolist(), strict=True)
    ]


def test_bad_messages_become_dead_letters_and_their_neighbours_go_on(broker, make_site):
    events = plain_events((400, 1, 2.7), (100, 10, 2.7))
    good = as_json(events)
    event = NAMES | {"time": T0 + 100, "energy": 1.0}
    start = NAMES | {"control": "run_start", "run": 1, "start": T0}
    bad = {
        "malformed": b"\x00\xfe not JSON",
        "truncated": b"",
        "Expected `object`": b"[1, 2]",
        "missing required field `time`": {"energy": 1.0},
        "no energy": NAMES | {"time": T0 + 100},
        "$.energy": event | {"energy": "high"},
        "yesterday": event | {"time": "yesterday"},
        "on or off": event | {"region": "left"},
        "30 days": event | {"time": time.time() + 40 * 86400},
        "Unix seconds": event | {"time": T0 * 1000},
        "200 characters": event | {"target": "x" * 201},
        "$.alpha": start | {"alpha": -1},
        "largest value is 1e-200": start | {"response": [[1e-200] * 200] * 100},
        "largest value is 1e+300": start | {"response": [[1e300] * 200] * 100},
        "pointing_dec": start | {"pointing_ra": 10},
        "`field`": start | {"field": "AAAA"},
        "$.counts": NAMES | {"control": "dropped", "counts": {"cut": 2**63 - 1}},
        "no such stream": {"control": "forget"},
        "Invalid value 'reboot'": {"control": "reboot"},
        "Arrow": next(wire.encode(events))[:-100],
        "unpacks to over": compressed_zeros(gigabytes=2.5),
    }
    set_aside = [event | {"time": 0}, event | {"time": T0 + 20 * 3600}]
    values = list(good)
    for i, value in reversed(list(enumerate([*bad.values(), *set_aside, good[200 + 220]]))):
        values.insert(201 + 10 * i, value)
    site = make_site(broker, tables=BASELINE)
    site.send([*values, *wire.encode(EndOfInput(STREAM))])
    daemon = site.daemon(prefix=["prlimit", f"--data={MEMORY_CAP}"])

    daemon.wait_for(lambda: daemon.metric("flarewatch_events_total") == len(good))
    for reason in ("impossible time", "clock fault", "repeated"):
        count = partial(daemon.metric, "flarewatch_events_dropped_total", reason=reason)
        daemon.wait_for(lambda count=count: count() == 1)
    assert daemon.metric("flarewatch_dead_letters_total") == len(bad)
    expected = by_kind(run([events], settings({"rate": 1})))
    daemon.wait_for(lambda: site.published()["nights"])
    daemon.stop()
    for kind in ("windows", "alerts"):
        assert site.published()[kind] == expected[kind]
    letters = sorted(site.published()["dead-letters"], key=lambda letter: letter["offset"])
    for (reason, value), letter in zip(bad.items(), letters, strict=True):
        assert reason in letter["reason"]
        assert isinstance(value, bytes) or json.dumps(value).startswith(letter["value"])
    assert daemon.log.count("Refused") == 1


def compressed_zeros(gigabytes):
    """One small batch, repeated inside one stream."""
    batch = pa.record_batch({"time": np.zeros(2**20)})
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    messages = pa.ipc.MessageReader.open_stream(sink.getvalue())
    schema, zeros = (message.serialize().to_pybytes() for message in messages)
    return schema + zeros * int(gigabytes * 1e9 / batch.nbytes)


def test_a_scattered_stream_is_refused(broker, make_site):
    site = make_site(broker, kafka="partitions = 2")
    count = site.send(as_json(plain_events((100, 1, 2.7))))
    daemon = site.daemon()
    daemon.wait_for(lambda: len(site.published()["dead-letters"]) == count)
    assert "no key" in daemon.log and daemon.metric("flarewatch_events_total") is None

    with client.admin(site.settings) as admin:
        admin.create_partitions({f"{site.prefix}.events": 3})
    assert "new topic_prefix" in flarewatch("check", "--config", site.config, status=2).stderr


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_input_can_be_read(broker, make_site, codec):
    site = make_site(broker)
    site.send([{"padding": "x" * 1000}], compression_type=codec)
    with client.consumer(site.settings) as consumer:
        consumer.subscribe([f"{site.prefix}.events"])
        assert json.loads(next(consumer).value) == {"padding": "x" * 1000}


def test_a_compressed_batch_past_the_limit_is_refused_unread(broker, make_site, monkeypatch):
    monkeypatch.setattr(batches, "MAX_UNPACKED_BYTES", 2**20)
    site = make_site(broker)
    for value in (bytes(2**22), b"the next"):
        site.send([value], compression_type="zstd")
    with client.consumer(site.settings) as consumer:
        consumer.assign([TopicPartition(f"{site.prefix}.events", 0)])
        records = [next(consumer), next(consumer)]
    assert [record.value for record in records] == [batches.OVERSIZED, b"the next"]
    [stretch] = Decoder([]).stretches(records[:1])
    assert "unpacks to over" in stretch.refusals[0]


def test_a_poll_unpacks_only_so_many_compressed_batches(broker, make_site, monkeypatch):
    monkeypatch.setattr(batches, "MAX_UNPACKED_BYTES", 2_500_000)
    site = make_site(broker)
    site.send([bytes(10**6)] * 12, compression_type="zstd")
    offsets = []
    with client.consumer(site.settings) as consumer:
        consumer.assign([TopicPartition(f"{site.prefix}.events", 0)])
        while len(offsets) < 4:
            with batches.bounded_poll():
                offsets += ([r.offset for r in got] for got in consumer.poll(1000).values())
    assert offsets == np.arange(12).reshape(4, 3).tolist()


def test_state_of_a_later_version_stops_the_daemon(broker, make_site):
    site = make_site(broker)
    site.send([])
    with client.producer(site.settings) as producer:
        state = f"{site.prefix}.state.{site.prefix}"
        producer.send(state, b'{"format_version": 3, "offset": 0}', b"checkpoint")
    daemon = site.daemon()
    assert daemon.process.wait(90) == 2
    assert "upgrade" in daemon.log and "Traceback" not in daemon.log


def test_without_a_broker_check_fails_and_the_daemon_waits(make_site):
    site = make_site()
    daemon = site.daemon()
    daemon.wait_for(lambda: "Started" in daemon.log)
    complaint = flarewatch("check", "--config", site.config, status=2).stderr
    assert site.settings.bootstrap_servers in complaint and "ECONNREFUSED" in complaint
    daemon.wait_for(lambda: "Trying again" in daemon.log)
    with pytest.raises(OSError, match="503"):
        daemon.page("healthz")
    assert daemon.metric("flarewatch_healthy") == 0
    daemon.stop()


@pytest.mark.parametrize("connect", [client.admin, client.consumer, client.producer])
def test_a_long_outage_leaks_no_threads_or_sockets(make_site, monkeypatch, caplog, connect):
    monkeypatch.setattr(client, "TIMEOUT_MS", 100)
    caplog.set_level("CRITICAL", "kafka")  # pytest keeps records, and they keep sockets
    site = make_site()
    before = threading.active_count(), open_files()
    for _ in range(10):
        with pytest.raises(client.BrokerError), client.explained(site.settings):
            connect(site.settings)
    assert threading.active_count() < before[0] + 3 and open_files() < before[1] + 3


def open_files():
    gc.collect()
    return len(list(Path("/dev/fd").iterdir()))


def test_no_nonsense_stops_the_daemon_or_touches_another_stream(broker, make_site):
    """scripts/benchmarks/kafka_fuzz.py sends a hundred times as much."""
    fuzz.withstand(make_site(broker, tables=BASELINE), count=1000, seed=0)
