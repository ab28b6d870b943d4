"""A rehearsal at the daemon's start, so that no alert waits for an import or for numba."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module

import numpy as np
import pyarrow as pa
from msgspec import structs

from csea.arrays import Floats
from csea.model import Model
from flarewatch.config.analysis import Analysis
from flarewatch.config.targets import QuietLevel, Target
from flarewatch.data.messages import EndOfInput, Events, Message, StreamKey
from flarewatch.engine import Engine
from flarewatch.simulation import Field, Flare, Night, Source, simulate_field, simulate_night

NIGHT = Night(runs=1, run_length=150, features=False, batch=30)
WINDOW_SECONDS = 30  # so that some are compared


def warm_up(config: Analysis, model: Model | None, stopping: Callable[[], bool] = bool) -> None:
    """Analyse a short night, and throw its records away."""
    import_module("river.drift")  # needed only once there is a history
    flaring = Source(flux=2e-10, flares=[Flare(90, 60, factor=10, index_change=-0.7)])
    windows = structs.replace(config.windows, length=WINDOW_SECONDS, step=WINDOW_SECONDS)
    targets = {flaring.target: Target(baseline=QuietLevel(flux=flaring.flux, index=flaring.index))}
    engine = Engine(Analysis(windows, targets=targets), model)
    for message in _messages(flaring, model):
        if stopping():
            return
        engine.process(message)
    for key in engine.stored_keys:
        engine.restore(engine.snapshot(key))
    pa.array([0.0])  # Where pandas is installed, pyarrow imports it now.


def _messages(flaring: Source, model: Model | None) -> Iterator[Message]:
    """A flare in ON and OFF regions, a burst in a field, and events for the model to score."""
    target = replace(flaring, telescope="Field", ra=150, dec=-30)
    burst = Source(flux=0, ra=150, dec=-30.8, flares=[Flare(60, 60, flux=1e-9)])
    for messages in (
        simulate_night([flaring], NIGHT),
        simulate_field(Field([target, burst]), NIGHT),
    ):
        yield from messages
        yield EndOfInput(messages[0].stream)
    if model is not None:
        time = NIGHT.start + np.arange(NIGHT.run_length)
        features: dict[str, Floats] = {name: np.zeros(len(time)) for name in model.features}
        yield Events(StreamKey("Model"), time, np.ones(len(time), bool), features=features)
        yield EndOfInput(StreamKey("Model"))
