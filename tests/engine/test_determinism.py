"""The same events give the same records, however they arrive and whenever the engine restarts."""

import msgspec
import numpy as np
import pytest

from flarewatch.data.errors import InputError
from flarewatch.data.messages import Events, Tick
from flarewatch.engine import Engine
from flarewatch.simulation import Flare, Night, Source, simulate_night
from nights import STREAM, alerts, in_batches, plain_events, run, settings, toy_model, windows

SOURCE = Source(flares=[Flare(1900, 500, 6, -0.5)], zenith=(45, 30), rejected=0.5, flux=3e-11)


def disorderly_events():
    """Out of order, with repeats, stragglers, a pause and a broken clock."""
    events = plain_events(
        (1500, 0.3, 2.7), (200, 0, 2.7), (400, 3, 2.2), (900, 0.02, 2.7), background=0.02
    )
    rng = np.random.default_rng(1)
    rows = np.sort(np.concatenate([np.arange(len(events)), rng.integers(len(events), size=50)]))
    events = events[rows[np.argsort(events.time[rows] + rng.exponential(3, len(rows)))]]
    events.time[[0, 100, 300, 301, 700]] = [2e9, 0, 3e9, 3e9, events.time[700] + 900]
    return [events]


def case(name):
    if name == "plain":
        return disorderly_events(), None
    messages = simulate_night(
        [SOURCE], Night(runs=5, run_length=587, pause=21, features=name != "dl3")
    )
    if name == "no runs":
        messages = [message for message in messages if isinstance(message, Events)]
    return messages, None if name == "dl3" else toy_model()


CASES = ["plain", "dl3", "model", "no runs"]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("mean_size", [1.5, 200])
def test_batching_does_not_matter(name, mean_size):
    messages, model = case(name)
    whole, split = Engine(settings(), model), Engine(settings(), model)
    expected = run(messages, engine=whole)
    assert alerts(expected, "initial") and len(windows(expected)) > 30
    assert run(in_batches(messages, np.random.default_rng(2), mean_size), engine=split) == expected
    assert split.status(STREAM) == whole.status(STREAM)


@pytest.mark.parametrize("name", CASES)
def test_a_restart_after_every_message_changes_nothing(name):
    messages, model = case(name)
    engine, records = Engine(settings(), model), []
    for message in in_batches(messages, np.random.default_rng(3), 60):
        records += engine.process(message)
        saved, engine = engine.snapshot(STREAM), Engine(settings(), model)
        assert engine.restore(saved) == STREAM
    assert records + engine.finish() == run(messages, model=model)


def test_ticks_in_the_lulls_of_a_faint_stream_change_nothing():
    events = plain_events((6000, 0.01, 2.7), (600, 0.5, 2.7), (3000, 0, 2.7), (2000, 0.01, 2.7))
    messages = []
    for i, lull in enumerate(np.diff(events.time, append=events.time[-1])):
        messages.append(events[i : i + 1])
        messages += [Tick(STREAM, idle) for idle in (10, 30, 60, 600, 2400) if idle < lull]
    config = settings({"rate": 0.01})
    # A tick may close a run before its last window. Each kind of record has its own order.
    with_ticks, without = (
        sorted(run(each, config), key=lambda record: type(record).__name__)
        for each in (messages, [events])
    )
    assert with_ticks == without


def test_a_damaged_or_newer_snapshot_is_refused():
    engine = Engine(settings())
    engine.process(plain_events((100, 1, 2.7)))
    saved = engine.snapshot(STREAM)
    with pytest.raises(InputError, match="damaged"):
        engine.restore(saved[:-20])
    with pytest.raises(InputError, match="later release"):
        engine.restore(
            msgspec.msgpack.encode(msgspec.msgpack.decode(saved) | {"format_version": 99})
        )
