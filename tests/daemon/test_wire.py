import json
import time
from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from flarewatch.data.catalogue import known_sources
from flarewatch.data.errors import InputError
from flarewatch.data.messages import BadData, EndOfInput, Events, RunStart, joined
from flarewatch.service.kafka import arrow, decoding, publish, wire
from flarewatch.service.kafka.parcels import in_order
from flarewatch.simulation import FEATURES, Night, simulate_night
from nights import STREAM, T0, plain_events


def as_records(values):
    return [SimpleNamespace(value=value, timestamp=0) for value in values]


def as_arrow(columns, **options):
    table, sink = pa.table(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def decoded(values, features=()):
    """Raises the first refusal."""
    stretches = list(decoding.Decoder([features] if features else []).stretches(as_records(values)))
    if reasons := [reason for stretch in stretches for reason in stretch.refusals.values()]:
        raise InputError(reasons[0])
    contents = [parcel.content for stretch in stretches for parcel in stretch.parcels]
    return [c if isinstance(c, Events) else wire.to_message(c) for c in contents]


def fields(message):
    found = dict(vars(message))
    if isinstance(message, RunStart) and message.response is not None:
        found["response"] = vars(message.response)
    if isinstance(message, RunStart) and message.field is not None:
        found["field"] = message.field.id
    return found


@pytest.mark.parametrize("features", [True, False])
def test_messages_arrive_as_they_were_sent(features):
    night = simulate_night(night=Night(runs=1, features=features, batch=1200))
    gappy = RunStart(STREAM, 2**40, T0, 0.9, gaps=((T0 + 1, T0 + 2),), unusable="clouds")
    for sent in [*night, gappy, BadData(STREAM, T0, T0 + 5, "a car"), EndOfInput(STREAM)]:
        [got] = decoded(wire.encode(sent), FEATURES)
        np.testing.assert_equal(fields(got), fields(sent))


def test_a_large_batch_is_split_to_fit_a_default_broker():
    events = plain_events((100, 2000, 2.7))
    values = list(wire.encode(events))
    assert max(map(len, values)) < 1_000_000 < sum(map(len, values))
    np.testing.assert_equal(np.concatenate([e.time for e in decoded(values)]), events.time)


def test_counts_of_dropped_events_travel_without_any_event():
    sent = Events(STREAM, np.empty(0), np.empty(0, bool), dropped={"far from the target": 7})
    [got] = decoded(wire.encode(sent))
    assert (got.stream, len(got), got.dropped) == (STREAM, 0, sent.dropped)


def test_json_events_in_any_spelling():
    events = [
        {"time": T0, "energy": 1, "event_id": 7, "type": "gamma", "control": {"ignored": True}},
        {"time": "2026-01-15T21:00:01", "energy": "2.5", "region": "OFF", "event_id": "a-1"},
        {"time": "2026-01-15T23:00:02+02:00", "energy": 3.0, "zenith": None, "target": None},
    ]
    [got] = decoded(json.dumps(event).encode() for event in events)
    np.testing.assert_equal(got.time, T0 + np.arange(3))
    np.testing.assert_equal(got.energy, [1, 2.5, 3])
    np.testing.assert_equal(got.on, [True, False, True])
    assert got.event_id[0] == 7 and got.event_id[1] >= 0 > got.event_id[2]


def test_spellings_of_one_stream_keep_their_events_in_order():
    names = ["Mrk 421", "Crab", "mrk421", "Markarian 421"] * 3
    values = [{"time": T0 + i, "energy": 1, "target": name} for i, name in enumerate(names)]
    decoder = decoding.Decoder([], lambda key: known_sources().identity(key.target))
    [stretch] = decoder.stretches(as_records(json.dumps(value).encode() for value in values))
    blazar, crab = stretch.parcels
    assert crab.origins.tolist() == [1, 5, 9]
    assert blazar.origins.tolist() == (blazar.content.time - T0).tolist()
    assert blazar.origins.tolist() == [0, 2, 3, 4, 6, 7, 8, 10, 11]


def test_json_events_may_have_directions():
    [got] = decoded([json.dumps({"time": T0, "energy": 1, "ra": 83.6, "dec": 22}).encode()])
    assert (got.ra.tolist(), got.dec.tolist()) == ([83.6], [22])


def test_a_long_text_cannot_be_repeated_in_every_row():
    times = pa.DictionaryArray.from_arrays(np.zeros(10**5, np.int8), ["1" * 10**5])
    with pytest.raises(InputError, match="text of over 1000 bytes"):
        decoded([as_arrow({"time": times})])


def test_a_control_message_cuts_the_batch_of_its_own_stream_only():
    other = STREAM._replace(target="Other")
    pieces = [plain_events((10, 1, 2.7), start=T0 + 10 * i, seed=i) for i in range(3)]
    sent = [replace(piece, stream=stream) for piece in pieces for stream in (STREAM, other)]
    sent.insert(3, EndOfInput(STREAM))
    values = (value for message in sent for value in wire.encode(message))
    [stretch] = decoding.Decoder([]).stretches(as_records(values))

    def records_of(*streams):
        parcels = in_order([p for p in stretch.parcels if p.content.stream in streams])
        return [sorted(set(parcel.origins.tolist())) for parcel in parcels]

    assert records_of(other) == [[1, 4, 6]]
    assert records_of(STREAM) == [[0, 2], [3], [5]]
    assert records_of(STREAM, other) == [[place] for place in range(7)]


def test_arrow_batches_that_are_read_together_fare_as_each_does_alone():
    names = pa.array(["A"] * 3).dictionary_encode()
    sound = as_arrow({"time": T0 + np.arange(3.0), "energy": np.ones(3), "target": names})
    schema, names, rows = (m.serialize() for m in pa.ipc.MessageReader.open_stream(sound))
    values = [sound, b"".join([schema, rows]), sound[:-40], sound + b"more", bytes(schema)]
    values += [b"".join([schema, names]), b"".join([schema, names, rows, rows]), sound]

    def fates(values):
        found = []
        for stretch in decoding.Decoder([]).stretches(as_records(values)):
            origins = [place for parcel in stretch.parcels for place in parcel.origins]
            places = range(len(stretch.records))
            found += [
                None if place in stretch.refusals else origins.count(place) for place in places
            ]
        return found

    alone = [fates([value])[0] for value in values]
    assert alone[:3] == [3, None, None] and alone[-2:] == [6, 3]
    for pair in product(range(len(values)), repeat=2):
        assert fates([values[i] for i in pair]) == [alone[i] for i in pair], pair


@pytest.mark.parametrize("column", [np.zeros(10**5), pa.nulls(10**5)])
def test_small_messages_that_swell_are_decoded_a_few_at_a_time(monkeypatch, column):
    monkeypatch.setattr(decoding, "BYTES_AT_ONCE", 2 * 10**6)
    monkeypatch.setattr(decoding, "EVENTS_AT_ONCE", 3 * 10**5)
    value = as_arrow({"time": column}, compression="zstd")
    stretches = decoding.Decoder([]).stretches(as_records([value] * 16))
    sizes = [sum(len(parcel.content) for parcel in stretch.parcels) for stretch in stretches]
    assert len(value) < 1000 and sizes == [2 * 10**5] * 8


def test_damaged_arrow_batches_are_refused_or_read_but_never_crash():
    [value] = wire.encode(plain_events((20, 1, 2.7)))
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(500):
        damaged = bytearray(value[: rng.integers(5, 2 * len(value))])
        damaged[rng.integers(4, len(damaged))] = rng.integers(256)
        try:
            decoded([bytes(damaged)])
        except InputError:
            refused += 1
    assert refused > 250


def test_limits_are_refused_by_name(monkeypatch):
    with pytest.raises(InputError, match="over 16777216 bytes"):
        decoded([b'{"time": 1, "energy": 1}' + b" " * decoding.MAX_MESSAGE_BYTES])
    monkeypatch.setattr(arrow, "MAX_BATCH_EVENTS", 10)
    with pytest.raises(InputError, match="over 10 events"):
        decoded(wire.encode(plain_events((20, 5, 2.7))))


def test_pacing_keeps_the_events_and_skips_the_day(monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    monkeypatch.setattr(time, "monotonic", lambda: sum(pauses))
    nights = [plain_events((600, 1, 2.7), start=T0 + day * 86400) for day in (0, 1)]
    pieces = list(publish.paced(nights, speed=60))
    np.testing.assert_equal(np.concatenate([p.time for p in pieces]), joined(*nights).time)
    assert sum(pauses) == pytest.approx(20, abs=0.5) and max(pauses) < 0.5
