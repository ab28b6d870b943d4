"""How one source is measured in one field: its regions, and the response that goes with them."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import structs

from csea.arrays import Floats, Integers, Mask
from csea.response import CELL_EDGES, Response
from flarewatch.data.field import ON_RADIUS, FieldResponse
from flarewatch.engine.conditions import USUAL_OFFSET, Conditions
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.field.acceptance import RadialAcceptance
from flarewatch.engine.field.counting import in_regions
from flarewatch.engine.field.regions import (
    MOST_REFLECTED,
    RING_WIDTH,
    Circles,
    Places,
    ReflectedRegions,
    RingRegion,
)
from flarewatch.engine.field.view import SOURCE_CLEARANCE, FieldSettings, FieldSource, FieldView
from flarewatch.engine.steps import Slice

PROFILE_REACH = 0.6
"""Degrees beyond the offsets in question over which the acceptance is fitted."""


@dataclass(frozen=True, eq=False)
class Aperture:
    """A source's ON circle and OFF regions.

    Attributes:
        radius: Of the ON circle; the widest, where it depends on the energy.
        conditions: None where the run has no response across its field, so that the slice's apply.
        exposure: Against that of the run's target, where the conditions do not know the offset.
    """

    source: FieldSource
    place: complex
    radius: float
    off: ReflectedRegions | RingRegion
    conditions: Conditions | None
    exposure: float

    @classmethod
    def of(
        cls,
        source: FieldSource,
        view: FieldView,
        radius: float,
        others: Circles,
        acceptance: RadialAcceptance,
    ) -> Aperture | None:
        """None if the response does not reach the source. A point-like one overrides `radius`."""
        place, field = view.place(source), view.response
        offset, conditions, exposure = abs(place), None, 1.0
        if field is not None:
            conditions, radius = _conditions(field, _nominal(place), radius, source.extent)
            if conditions is None:
                return None
        elif source != view.target and offset > USUAL_OFFSET:
            slope = acceptance.slope(0, offset + PROFILE_REACH)
            exposure = min(1.0, math.exp(slope * (offset**2 - USUAL_OFFSET**2)))

        off: ReflectedRegions | RingRegion | None
        if (off := ReflectedRegions.around(place, radius, source.exclusion, others)) is None:
            reach = max(radius, source.exclusion) + RING_WIDTH + PROFILE_REACH
            slope = acceptance.slope(offset - reach, offset + reach)
            off = RingRegion.around(place, radius, source.exclusion, others, slope)
        return cls(source, place, radius, off, conditions, exposure)

    def measured(self, field: OnOffDataset, counts: Floats, n_off: int) -> OnOffDataset:
        """A slice of the whole field as this source's own, with the counts in its regions."""
        conditions, seconds = self.conditions or field.conditions, field.livetime * self.exposure
        return structs.replace(
            field,
            counts=counts,
            n_off=float(n_off),
            background_variance=self.off.alpha**2 * n_off,
            livetimes={conditions: seconds},
            cosmic_rays=seconds * conditions.cosmic_ray_rate,
        )


class Counted(NamedTuple):
    """A slice's events in the regions, with one row for each aperture.

    Attributes:
        classes: Each event's: `ON`, `OFF`, `OUTSIDE` or `UNSAFE`.
        counts: As in an `OnOffDataset`.
        totals: The number of events in each class.
    """

    classes: Integers
    counts: Floats
    totals: list[list[int]]


class Apertures:
    """Those of one field, as the arrays in which all are counted at once.

    Attributes:
        centers: Of each one's ON circle, then of its reflected circles; NaN for none.
        radii: Of those circles, in each bin of a cut that depends on the energy.
        cut_edges: The energies between those bins, in TeV.
        spans: The least and the greatest offset of each one's OFF circles.
        rings: The inner radius and the area ratio of each one's ring; 0 for none.
        sources, exclusions: The centres of the field's sources, and their radii for each ring.
    """

    def __init__(self, each: list[Aperture], view: FieldView, sources: Places) -> None:
        self.each, self.sources = each, sources
        cut = view.response.rad_max if view.response else None
        self.cut_edges = 10 ** np.array(view.response.rad_max_edges if view.response else (), float)
        bins = len(self.cut_edges) + 1
        self.centers = np.full((len(each), 1 + MOST_REFLECTED), np.nan, complex)
        self.radii, self.rings = np.zeros((len(each), bins)), np.zeros((len(each), 2))
        self.spans = np.zeros((len(each), 2))
        self.exclusions = np.zeros((len(each), len(sources)))
        self.alpha = np.array([aperture.off.alpha for aperture in each], float)
        for n, aperture in enumerate(each):
            self.centers[n, 0], self.radii[n], off = aperture.place, aperture.radius, aperture.off
            if cut is not None:
                self.radii[n] = cut.nearest(_nominal(aperture.place))
            if isinstance(off, ReflectedRegions):
                self.centers[n, 1 : 1 + len(off.centers)] = off.centers
                self.spans[n] = abs(off.centers).min(), abs(off.centers).max()
            else:
                self.rings[n], self.exclusions[n] = (off.inner, off.area_ratio), off.excluded.radii
        self._usable_under: Conditions | None = None

    def count(self, step: Slice, places: Places) -> Counted:
        sky, conditions = step.sky, step.dataset.conditions
        assert sky is not None
        if conditions is not self._usable_under:
            usable = [(aperture.conditions or conditions).usable for aperture in self.each]
            self._usable = np.array(usable, bool).reshape(-1, len(conditions.usable))
            self._usable_under = conditions
        classes, counts, totals = in_regions(
            *(places, sky.cell, sky.energy, self.cut_edges, self.centers, self.radii, self.spans),
            *(self.rings, self.sources, self.exclusions, self._usable, self.alpha),
        )
        return Counted(classes, counts, totals.tolist())


def on_radius(settings: FieldSettings, source: FieldSource, step: Slice) -> float:
    """A model's area holds only for the cut that it was trained with, so that one goes first.

    Unless a radius is configured, an extended source's circle is wider, and holds about as much of
    it as a point source's does.
    """
    model, run = step.dataset.conditions.model, step.announcement
    configured = settings.analysis.selection.on_radius
    radius = (model and model.description.on_radius) or configured or (run and run.on_radius)
    return math.hypot(radius or ON_RADIUS, 0 if configured else source.extent)


def _nominal(place: complex) -> float:
    """The offset at which the response is taken. Rounded, so that runs can share conditions."""
    return round(abs(place), 2)


@lru_cache(maxsize=64)
def _conditions(
    field: FieldResponse, offset: float, radius: float, extent: float
) -> tuple[Conditions | None, float]:
    """Those of an ON circle, if the response reaches it, and the circle's radius."""
    cells = field.safe_cells(offset)
    if field.rad_max is not None:
        radius, cells = _directional_cut(field, offset, cells)
    matrix = field.matrix(offset, radius, extent) * cells[:, None]
    if not (field.covers(offset) and matrix.any()):
        return None, radius
    name = f"field {field.id}, {offset} deg out, within {radius} of {extent} deg"
    return Conditions(name, Response.from_area(matrix)), radius


def _directional_cut(field: FieldResponse, offset: float, safe: Mask) -> tuple[float, Mask]:
    """The widest cut of a point-like response among the cells that can be used, and those cells."""
    # A cut may change inside a cell, so look at both of its ends.
    edges = CELL_EDGES[:-1] + 1e-4, CELL_EDGES[1:] - 1e-4
    ends = np.array([field.cut_radius(offset, edge) for edge in edges])
    widest = ends.max(axis=0)
    cells = safe & (ends.min(axis=0) > 0)
    # Reflected regions are worth the few energies whose circle would cover the pointing.
    if offset >= SOURCE_CLEARANCE and (fitting := cells & (widest < offset)).any():
        cells = fitting
    return float(widest.max(where=cells, initial=0)), cells
