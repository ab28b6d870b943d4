"""Simulated slices for the detection benchmarks, fed to the engine's own analysis."""

from functools import cache

import msgspec
import numpy as np

from csea import grid
from flarewatch import simulation as toy
from flarewatch.config.analysis import Analysis
from flarewatch.data.messages import StreamKey
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.steps import Slice
from flarewatch.engine.stream import StreamAnalysis

SLICE, ALPHA, INDEX, TOLERANCE, HOURS = 5.0, 0.2, 2.7, 1.2, 1000
START = 1768510800.0


@cache
def conditions(zenith=20.0):
    return Conditions(f"zenith {zenith}", toy.response(float(zenith)))


def flux_of(rate, shape=None):
    """Per true bin: the flux of this shape that gives `rate` events a second at 20 degrees."""
    shape = grid.power_law(INDEX) if shape is None else shape
    return shape * rate / (conditions().response.acceptance @ shape)


def rates(flux, zenith=20.0):
    return conditions(zenith).response.matrix @ flux


def draw(rng, signal, background, alpha=ALPHA):
    """(slices, ON and OFF, cells) from rates of shape (slices, cells)."""
    means = np.stack(np.broadcast_arrays(signal + background, background / alpha), axis=-2)
    return rng.poisson(SLICE * means)


def piece(start, on_off, zenith=20.0, length=SLICE):
    dataset = OnOffDataset.of_slice(
        start, start + length, on_off, ALPHA, length, conditions(zenith)
    )
    return Slice("", dataset, ALPHA)


def new_watch(rate=None, stored=None, hours=HOURS):
    """A stream's analysis, with a configured baseline of `rate` events a second if given."""
    target = {}
    if rate is not None:
        flux = flux_of(rate)[grid.CENTERS > 0].sum()
        target = {"baseline": {"flux": float(flux), "index": INDEX}}
    detection = {"hours_per_false_alarm": hours, "tolerance": TOLERANCE}
    analysis = msgspec.convert({"targets": {"x": target}, "detection": detection}, Analysis)
    key = StreamKey("toy", "x")
    context = Context(key, analysis, analysis.target("x"), None, stored, describe_windows=False)
    return StreamAnalysis.start(context), context
