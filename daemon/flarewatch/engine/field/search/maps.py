"""Significance maps and theta-squared histograms, from a map of counts and the background model."""

from typing import Any

import numpy as np

from csea.arrays import Floats, Integers
from csea.sky.maps import SMOOTHING_RADIUS, in_squared_distance, significance_map
from csea.sky.pixels import PIXEL
from csea.sphere import unproject
from flarewatch.data.records import ThetaSquared
from flarewatch.engine.field.search.background import BackgroundModel
from flarewatch.engine.field.view import FieldSource

CLOSE_UP = 1.0
"""Degrees to each side of its source that an alert's map shows."""

THETA_BINS = 20
BINS_IN_CUT = 2


def field_map(
    model: BackgroundModel, counts: Integers, radii: dict[FieldSource, float]
) -> dict[str, Any]:
    """The fields of a `SkyMap` for the whole frame. `radii` are the sources' ON radii."""
    rings = model.layout.pixels.ring[model.shares > 0]
    return _map(model, counts, radii, (0.0, 0.0), 2 * PIXEL, (int(rings.max()) + 1) // 2)


def source_map(
    model: BackgroundModel, counts: Integers, source: FieldSource, radius: float
) -> dict[str, Any]:
    """The same for the surroundings of one source."""
    x, y = (
        round(float(way) / PIXEL) * PIXEL
        for way in model.layout.frame.project(source.ra, source.dec)
    )
    return _map(model, counts, {source: radius}, (x, y), PIXEL, round(CLOSE_UP / PIXEL))


def _map(
    model: BackgroundModel,
    counts: Integers,
    radii: dict[FieldSource, float],
    centre: tuple[float, float],
    step: float,
    half: int,
) -> dict[str, Any]:
    frame, pixels = model.layout.frame, model.layout.pixels
    expected, counts = model.expected(counts), counts * (model.shares > 0)
    ra, dec = map(float, frame.unproject(*centre))
    axis = np.arange(-half, half + 1) * step
    east, north = np.meshgrid(axis, axis)
    shown = pixels.index(*frame.project(*unproject(east, north, ra, dec)))
    values = np.round(significance_map(pixels, counts, expected)[shown], 1) + 0.0
    return {
        "ra": ra,
        "dec": dec,
        "pixel": step,
        "radius": SMOOTHING_RADIUS,
        "significance": np.where(np.isnan(values), np.array(None), values).tolist(),
        "sources": [_theta_squared(model, counts, expected, *each) for each in radii.items()],
    }


def _theta_squared(
    model: BackgroundModel, counts: Integers, expected: Floats, source: FieldSource, radius: float
) -> ThetaSquared:
    x, y = map(float, model.layout.frame.project(source.ra, source.dec))
    step = radius**2 / BINS_IN_CUT
    observed, background = in_squared_distance(
        model.layout.pixels, np.array([counts, expected]), x, y, step, THETA_BINS
    )
    return ThetaSquared(
        target=source.name,
        ra=source.ra,
        dec=source.dec,
        step=step,
        counts=np.diff(np.rint(np.cumsum(observed)), prepend=0).astype(int).tolist(),
        background=np.round(background, 3).tolist(),
        cut=radius**2,
    )
