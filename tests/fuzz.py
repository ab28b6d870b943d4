"""Seeded nonsense for the events topic: damaged bytes, and extreme values in sound messages."""

import base64
import json
import random
import zlib

import msgspec
import numpy as np
import pyarrow as pa

from flarewatch.data.messages import EndOfInput
from flarewatch.service.kafka import wire
from flarewatch.simulation import Field, Night, simulate_field
from nights import STREAM, T0, plain_events, run, settings
from rig import KINDS, PATIENCE, by_kind

NUMBERS = [0, -1, 1, 0.5, 5e-324, 1e-200, 1e-6, 99, 360, 1e12, 2**53, 2**63 - 1, 2**64, 1e300]
OTHERS = [None, True, "", " ", "x" * 300, "nan", "inf", "\0", "<b>", "../..", [], {}, [[1, 2]]]
JUMPS = [0, 0.001, -1, 7, -70, 70, 2400, -2400, 86400, -86400, -1e9]
COLUMNS = {
    "energy": 1.0,
    "zenith": 20.0,
    "gammaness": 0.9,
    "event_id": 1,
    "ra": 150.0,
    "dec": -30.0,
}
ARROW_TYPES = [pa.int8(), pa.uint64(), pa.float32(), pa.string(), pa.bool_(), pa.binary()]


class Fuzzer:
    """An endless source of Kafka values for a few streams, whose clocks move on."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._now = T0
        self._field = simulate_field(Field(), Night(runs=1, run_length=1, features=False))[0].field

    def __next__(self):
        rng = self._random
        self._now += rng.expovariate(2)
        make = rng.choice([self._event] * 5 + [self._control] * 3 + [self._batch] * 2)
        value = make()
        if isinstance(value, dict):
            for key in rng.sample(list(value), rng.choice([0, 0, 1, 1, 2])):
                value[key] = rng.choice(NUMBERS if rng.random() < 0.7 else OTHERS)
            value = json.dumps(value).encode()
        return self._damaged(value) if rng.random() < 0.15 else value

    def _names(self):
        choose = self._random.choice
        return {"telescope": choose(["F1", "F2"]), "target": choose(["Crab", "Nowhere"])}

    def _time(self):
        return self._now + (self._random.choice(JUMPS) if self._random.random() < 0.1 else 0)

    def _event(self):
        where = self._random.choice([{"region": "on"}, {"region": "off"}, {"ra": 150, "dec": -30}])
        return self._names() | {"time": self._time(), "energy": 1.5, "zenith": 20} | where

    def _control(self):
        rng, time = self._random, self._time()
        run = int(time // 600)
        fields = {
            "run_start": self._run_start,
            "run_stop": lambda: {"run": run, "stop": time},
            "bad_data": lambda: {"start": time - rng.choice(JUMPS), "stop": time, "reason": "car"},
            "dropped": lambda: {"counts": {str(rng.randrange(99)): rng.choice(NUMBERS)}},
            "tick": lambda: {"idle": rng.choice(NUMBERS), "clock": None},
            "end_of_input": dict,
            "reset": dict,
            "forget": dict,
        }
        [kind] = rng.choices(list(fields), [20, 10, 10, 10, 10, 2, 0.2, 0.2])
        return self._names() | {"control": kind} | fields[kind]()

    def _run_start(self):
        rng, time = self._random, self._time()
        optional = [
            {"alpha": 0.2},
            {"live_fraction": 0.9},
            {"ra": 150, "dec": -30},
            {"pointing_ra": 150, "pointing_dec": -29.5, "on_radius": 0.1},
            {"gaps": [[self._time(), self._time()]]},
        ]
        fields = {k: v for part in rng.sample(optional, 2) for k, v in part.items()}
        if rng.random() < 0.03:
            area = rng.choice([*NUMBERS, 1e9, 1e9])
            fields["response"] = (np.eye(100).repeat(2, axis=1) * float(area)).tolist()
        elif rng.random() < 0.03:
            fields["field"] = base64.b64encode(self._odd_field()).decode()
        return {"run": int(time // 600), "start": time} | fields

    def _odd_field(self):
        parts = msgspec.msgpack.decode(zlib.decompress(self._field.packed))
        name = self._random.choice(list(parts))
        odd = [None, [0, 0], [1e300, -1], parts["area"], parts["psf"], parts[name], parts[name]]
        return zlib.compress(msgspec.msgpack.encode(parts | {name: self._random.choice(odd)}), 1)

    def _batch(self):
        rng, rows = self._random, self._random.choice([0, 1, 5, 20])
        columns = {"time": self._time() + np.arange(rows) / 50}
        columns |= {key: [name] * rows for key, name in self._names().items()}
        for key in {"energy", *rng.sample(list(COLUMNS), 3)}:
            columns[key] = [COLUMNS[key]] * rows
        columns = {key: pa.array(columns[key]) for key in sorted(columns)}
        key, odd = rng.choice(list(columns)), rng.choice([np.nan, np.inf, -np.inf, *NUMBERS])
        columns[key] = rng.choice(
            [
                *[columns[key]] * 3,
                columns[key].dictionary_encode(),
                pa.array([float(odd)] * rows),
                pa.nulls(rows, rng.choice(ARROW_TYPES)),
                pa.array([1] * rows, pa.int64()).cast(pa.string()).cast(rng.choice(ARROW_TYPES)),
                pa.array([[1.0]] * rows),
                pa.array([rng.choice([0, 2**62])] * rows, pa.timestamp(rng.choice(["s", "ns"]))),
            ]
        )
        batch, sink = pa.record_batch(columns), pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression=rng.choice([None, "lz4", "zstd"]))
        with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
            writer.write_batch(batch)
        return sink.getvalue().to_pybytes()

    def _damaged(self, value):
        rng, damaged = self._random, bytearray(value)
        for _ in range(rng.choice([1, 1, 2, 8])):
            damaged[rng.randrange(len(damaged))] = rng.choice([0, 255, 127, rng.randrange(256)])
        return bytes(damaged[: rng.randrange(len(wire.ARROW_MAGIC), 3 * len(damaged))])


def withstand(site, count, seed, seconds=PATIENCE):
    """A sound stream amid the nonsense must get exactly the records of a replay."""
    events = plain_events((400, 1, 2.7), (100, 10, 2.7))
    fuzzer = Fuzzer(seed)
    for rows in np.array_split(np.arange(len(events)), 10):
        site.send([*(next(fuzzer) for _ in range(count // 10)), *wire.encode(events[rows])])
    site.send_messages([EndOfInput(STREAM)])
    daemon = site.daemon()

    def sound(kind):
        return [r for r in site.published()[kind] if r["telescope"] == STREAM.telescope]

    daemon.wait_for(lambda: sound("nights"), seconds)
    errors = daemon.metric("flarewatch_problems_total", kind="engine_error")
    daemon.stop(errors=True)
    expected = by_kind(run([events], settings({"rate": 1})))
    assert {kind: sound(kind) for kind in KINDS} == expected and expected["alerts"]
    refused = len(site.published()["dead-letters"])
    assert 0.1 * count < refused < 0.7 * count
    return refused, errors
