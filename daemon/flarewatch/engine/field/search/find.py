"""What is told of a source that the search has found: its position and its onset."""

import math
from typing import NamedTuple

import numpy as np

from csea.sky import localisation
from csea.sky.pixels import PIXEL
from csea.sky.psf import king_density
from csea.sky.strengths import STRENGTHS
from flarewatch.data.names import position_name
from flarewatch.engine.field.search.background import BackgroundModel
from flarewatch.engine.field.search.evidence import Evidence
from flarewatch.engine.field.search.layout import Layout
from flarewatch.engine.field.search.recent import RecalledSlice, RecentEvents, placed

EXPLAINED = 0.7
"""A source began before the recent events if they hold less than this part of its ln L."""

CONVINCING = 12.0  # nats

FAINT, OUTSKIRTS = 0.1, 1.2
"""A source below this strength, in the halo of an earlier find and within so many degrees of it,
is a part of that one."""


class Find(NamedTuple):
    """A source where none was known.

    Attributes:
        position_error: The radius in degrees that holds 68%.
        evidence: The live seconds between such false alarms.
        start: From when it is measured: the onset, unless that lies before the `slices`.
        slices: The field's latest.
        forgotten: Whether the observation has had earlier ones.
    """

    name: str
    ra: float
    dec: float
    position_error: float
    onset: float
    evidence: float
    start: float
    slices: list[RecalledSlice]
    forgotten: bool


def make_find(
    evidence: Evidence, highest: float, recent: RecentEvents, model: BackgroundModel
) -> tuple[Find | None, localisation.Localisation]:
    """The source at the best pixel, and its place in the frame.

    There is no source if the evidence comes from events that repeat a direction exactly, as the
    placeholders of a failed reconstruction do. Nor is there one in the outskirts of a wide source.
    """
    layout, statistic, slices = model.layout, evidence.settled(), recent.slices
    ratios = statistic.sum(axis=0, dtype=float)
    where = localisation.from_statistic(layout.pixels, ratios)
    best = int(ratios.argmax())
    strength = STRENGTHS[statistic[:, best].argmax()]
    if strength < FAINT and model.factors[best] > 1 and _near_a_find(layout, where):
        return None, where
    events = x, y, band, _ = placed(slices, layout.pixels)
    background, r68 = model.at(events), layout.psf.radius(0.68)[band]
    counted, weights = background > 0, model.band_weights[band]
    starts = np.cumsum([0, *map(len, slices[:-1])])
    contrasts = king_density(np.hypot(x - where.x, y - where.y), r68) / (background + 1e-300)
    first, gain = localisation.best_onset(contrasts * counted, weights * counted, starts)
    distinct = np.zeros_like(counted)
    distinct[len(x) - 1 - np.unique((x + 1j * y)[::-1], return_index=True)[1]] = True
    _, real = localisation.best_onset(contrasts * (counted & distinct), weights * counted, starts)
    if gain > 0 and real < min(gain / 2, CONVINCING):
        return None, where

    whole = math.log(max(ratios.max(), math.e))
    began_earlier = gain < EXPLAINED * whole
    onset = start = min(s.start for s in (slices if began_earlier else slices[first:]))
    if began_earlier:
        density = max(model.shares[best] / PIXEL**2, 1e-6)
        per_event = localisation.gain_per_event(strength, float(np.median(r68)), density)
        onset = max(start - (whole - gain) / (per_event * model.rate), evidence.start)
    else:
        rows = starts[first] + np.flatnonzero(counted[starts[first] :])
        expected = len(rows) * background[rows] / weights[rows]
        where = localisation.from_events(
            where, x[rows], y[rows], r68[rows], expected, layout.psf.uncertainty
        )
    ra, dec = map(float, layout.frame.unproject(where.x, where.y))
    since = start, [piece.recalled(layout.frame) for piece in slices], recent.forgotten
    return Find(position_name(ra, dec), ra, dec, where.error, onset, highest, *since), where


def _near_a_find(layout: Layout, where: localisation.Localisation) -> bool:
    distances = np.hypot(layout.masks[:, 0] - where.x, layout.masks[:, 1] - where.y)
    return any(s.found and d < OUTSKIRTS for s, d in zip(layout.sources, distances, strict=True))
