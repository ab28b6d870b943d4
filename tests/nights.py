"""Small simulated nights, and running the engine over them."""

from functools import cache

import msgspec
import numpy as np

from csea.model import train_model
from flarewatch import simulation
from flarewatch.config import Config
from flarewatch.data.messages import Events, StreamKey
from flarewatch.data.records import Alert, Run, Window
from flarewatch.engine import Engine

T0 = 1768510800.0
STREAM = StreamKey("Toy telescope", "Toy blazar")


def settings(baseline=None, **sections):
    target = sections.pop("target", {}) | ({"baseline": baseline} if baseline else {})
    return msgspec.convert({"targets": {STREAM.target: target}, **sections}, Config)


@cache
def toy_model(seed=0, zenith=(0, 55)):
    table = simulation.training_table(20_000, zenith=zenith, seed=seed)
    features = {name: table[name] for name in simulation.FEATURES}
    return train_model(features, np.log10(table["true_energy"]), zenith=table["zenith"])


def plain_events(*pieces, seed=0, background=0.0, start=T0):
    """Events with an energy alone, from (seconds, signal rate, index) pieces in a row."""
    rng = np.random.default_rng(seed)
    time, energy, on = [], [], []
    for seconds, rate, index in pieces:
        for hertz, slope, region in (
            (rate, index, True),
            (background, 2.7, True),
            (5 * background, 2.7, False),
        ):
            n = rng.poisson(hertz * seconds)
            time.append(start + rng.uniform(0, seconds, n))
            energy.append(0.3 * (1 + rng.pareto(slope - 1, n)))
            on.append(np.full(n, region))
        start += seconds
    time, energy, on = map(np.concatenate, (time, energy, on))
    return Events(STREAM, time, on, energy, event_id=np.arange(len(time)))[np.argsort(time)]


def run(messages, config=None, model=None, baselines=None, engine=None):
    engine = engine or Engine(config or settings(), model, baselines)
    return [record for message in messages for record in engine.process(message)] + engine.finish()


def windows(records):
    return [record for record in records if type(record) is Window]


def runs(records):
    return [record for record in records if type(record) is Run]


def alerts(records, kind=None):
    return [r for r in records if type(r) is Alert and kind in (None, r.type)]


def in_batches(messages, rng, mean_size):
    for message in messages:
        if not isinstance(message, Events):
            yield message
            continue
        start = 0
        while start < len(message):
            size = rng.geometric(1 / mean_size)
            yield message[start : start + size]
            start += size
