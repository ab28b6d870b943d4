"""Simulated slices for the detection benchmarks, fed to the engine's own analysis."""

from functools import cache

import msgspec
import numpy as np

from csea import grid
from flarewatch import simulation as toy
from flarewatch.config.analysis import Analysis
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import Alert
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.steps import InputEnded, RunClosed, Slice
from flarewatch.engine.stream import StreamAnalysis

SLICE, ALPHA, INDEX, TOLERANCE, HOURS = 5.0, 0.2, 2.7, 1.2, 1000
START, DAY = 1768510800.0, 86400.0


@cache
def conditions(zenith=20.0):
    return Conditions(f"zenith {zenith}", toy.response(float(zenith)))


def flux_of(rate, shape=None):
    """Per true bin: the flux of this shape that gives `rate` events a second at 20 degrees."""
    shape = grid.power_law(INDEX) if shape is None else shape
    return shape * rate / (conditions().response.acceptance @ shape)


def rates(flux, zenith=20.0):
    return conditions(zenith).response.matrix @ flux


def draw(rng, signal, background, alpha=ALPHA, length=SLICE):
    """(slices, ON and OFF, cells) from rates of shape (slices, cells)."""
    means = np.stack(np.broadcast_arrays(signal + background, background / alpha), axis=-2)
    return rng.poisson(length * means)


def piece(start, on_off, zenith=20.0, length=SLICE, observation=""):
    dataset = OnOffDataset.of_slice(
        start, start + length, on_off, ALPHA, length, conditions(zenith)
    )
    return Slice(observation, dataset, ALPHA)


def configured(rate):
    """The target's settings for a baseline of so many events a second."""
    return {"baseline": {"flux": float(flux_of(rate)[grid.CENTERS > 0].sum()), "index": INDEX}}


def new_stream(rate=None, stored=None, hours=HOURS, name="x", window=None, tolerance=TOLERANCE):
    """A stream's analysis and its context, with a configured baseline of `rate` if given."""
    settings = {
        "targets": {} if rate is None else {name: configured(rate)},
        "detection": {"hours_per_false_alarm": hours, "tolerance": tolerance},
        "windows": {"length": window, "step": window} if window else {},
    }
    analysis = msgspec.convert(settings, Analysis)
    key, target = StreamKey("toy", name), analysis.target(name)
    context = Context(key, analysis, target, None, stored, describe_windows=False)
    return StreamAnalysis.start(context), context


def observe(stream, dusk, counts, length=SLICE, zenith=20.0):
    """One night as one run. Yields its alerts as they come."""
    (analysis, context), name = stream, str(dusk)
    angles = np.broadcast_to(zenith, len(counts)).tolist()
    for i, (on_off, angle) in enumerate(zip(counts, angles, strict=True)):
        step = piece(dusk + i * length, on_off, angle, length, name)
        yield from (r for r in analysis.update(context, step) if isinstance(r, Alert))
    for step in RunClosed(name, dusk, dusk + len(counts) * length, None, None, {}), InputEnded():
        yield from (r for r in analysis.update(context, step) if isinstance(r, Alert))
