"""Whatever the events look like, the records are well formed and no event goes missing."""

import math
from collections import defaultdict

import msgspec
import numpy as np
import pytest

from flarewatch.data.messages import BadData, Events, RunStart, RunStop, Tick
from flarewatch.engine import Engine
from flarewatch.simulation import response
from nights import STREAM, T0, run, settings
from producer import wild_messages


def odd_messages(rng, with_runs, with_area):
    start = T0 + rng.uniform(0, 60)
    for number in range(6):
        length = 10 ** rng.uniform(0, 3.3)
        n = min(rng.poisson(length * 10 ** rng.uniform(-2.5, 1.5)), 20_000)
        energy = [
            np.full(n, 10 ** rng.uniform(-2, 1.6)),
            0.3 * (1 + rng.pareto(rng.uniform(0.7, 5), n)),
            10 ** rng.uniform(-2.5, 3.2, n),
            rng.choice([0.011, 1, 1, 990, 0, -1, np.nan], n),
        ][rng.integers(4)]
        on = rng.random(n) < rng.choice([0, 0.1, 0.5, 1])
        if with_runs:
            area = response(rng.uniform(0, 60)) if with_area else None
            yield RunStart(
                STREAM, number, start, alpha=rng.choice([0.05, 0.2, 2.0]).item(), response=area
            )
        yield Events(STREAM, np.sort(start + rng.uniform(0, length, n)), on, energy)
        if with_runs and rng.random() < 0.8:
            yield RunStop(STREAM, number, start + length)
        if rng.random() < 0.3:
            yield Tick(STREAM, 10 ** rng.uniform(1, 5))
        if rng.random() < 0.2:
            yield BadData(STREAM, start, start + length, "a test")
        start += length + 10 ** rng.uniform(-1, 4.6)


def numbers(value):
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from numbers(part)
    elif isinstance(value, float):
        yield value


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_records_are_finite_and_events_are_accounted_for(seed):
    rng = np.random.default_rng(seed)
    messages = list(odd_messages(rng, with_runs=seed % 3 > 0, with_area=seed % 3 == 2))
    baseline = [None, {"rate": 0.1}, {"flux": 0}, None][seed % 4]
    method = rng.choice(["likelihood", "likelihood", "contributions"]).item()
    engine = Engine(settings(baseline, windows={"length": 240, "step": 120, "method": method}))
    records = run(messages, engine=engine)
    for record in msgspec.to_builtins(records):
        assert all(map(math.isfinite, numbers(record)))
        if record.get("density"):
            assert min(record["density_low"]) >= 0
            area = np.trapezoid(record["density"], record["log10_energy"])
            assert area == pytest.approx(1, abs=1e-6)
    assert len({record.id for record in records}) == len(records)
    status, sent = engine.status(STREAM), sum(len(m) for m in messages if isinstance(m, Events))
    assert status.accepted + sum(status.dropped.values()) == sent
    engine.restore(engine.snapshot(STREAM))
    assert engine.status(STREAM) == status


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(10))
def test_wild_messages_give_the_same_records_through_restarts(seed):
    rng = np.random.default_rng(seed)
    messages = list(wild_messages(rng))
    config = settings([None, {"rate": 0.05}][seed % 2], windows={"length": 240, "step": 120})
    expected, engine = run(messages, config), Engine(config)
    records, snapshots, history = [], {}, defaultdict(dict)
    for message in messages:
        records += engine.process(message)
        snapshots |= {key: engine.snapshot(key) for key in engine.take_changed()}
        for key, name, chunk in engine.take_history():
            history[key][name] = chunk
        engine = Engine(config)
        for key, saved in snapshots.items():
            engine.restore(saved, {name: chunk for name, chunk in history[key].items() if chunk})
    assert records + engine.finish() == expected
    assert all(map(math.isfinite, numbers(msgspec.to_builtins(records))))
    assert len({record.id for record in records}) == len(records)
