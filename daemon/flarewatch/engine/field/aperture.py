"""How one source is measured in one field: its regions, and the response that goes with them."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from msgspec import structs

from csea.arrays import Floats, Integers, Mask
from csea.response import CELL_EDGES, Response
from flarewatch.data.field import ON_RADIUS, FieldResponse
from flarewatch.engine.conditions import USUAL_OFFSET, Conditions
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.field.acceptance import RadialAcceptance
from flarewatch.engine.field.regions import (
    RING_WIDTH,
    Circles,
    Places,
    ReflectedRegions,
    RingRegion,
)
from flarewatch.engine.field.view import SOURCE_CLEARANCE, FieldSettings, FieldSource, FieldView
from flarewatch.engine.steps import Slice, SliceLikelihood

PROFILE_REACH = 0.6
"""Degrees beyond the offsets in question over which the acceptance is fitted."""


@dataclass(frozen=True, eq=False)
class Aperture:
    """A source's ON circle and OFF regions.

    Attributes:
        radius: Of the ON circle; the widest, where `point_like` makes it depend on the energy.
        conditions: None where the run has no response across its field, so that the slice's apply.
        exposure: Against that of the run's target, where the conditions do not know the offset.
    """

    source: FieldSource
    place: complex
    radius: float
    off: ReflectedRegions | RingRegion
    conditions: Conditions | None
    point_like: FieldResponse | None
    exposure: float

    @classmethod
    def of(
        cls,
        source: FieldSource,
        view: FieldView,
        radius: float,
        others: Circles,
        acceptance: RadialAcceptance,
    ) -> "Aperture | None":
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
        point_like = field if field and field.rad_max else None
        return cls(source, place, radius, off, conditions, point_like, exposure)

    def select(self, places: Places, energy: Floats) -> tuple[Integers, Mask]:
        """The rows of the events in any region, and which of those lie in the ON circle."""
        reach = self.radius if isinstance(self.off, ReflectedRegions) else math.inf
        rows = np.flatnonzero(abs(abs(places) - abs(self.place)) < reach)
        radius: Floats | float = self.radius
        if self.point_like is not None:
            radius = self.point_like.cut_radius(_nominal(self.place), np.log10(energy[rows]))
        places = places[rows]
        on = abs(places - self.place) < radius
        kept = on | self.off.contains(places, radius)
        return rows[kept], on[kept]

    def measured(
        self, step: Slice, cell: Integers, on: Mask, likelihood: SliceLikelihood | None
    ) -> Slice:
        """The field's slice as this source's own, with the events in its regions."""
        conditions, alpha = self.conditions or step.dataset.conditions, self.off.alpha
        cells = len(conditions.usable)
        on_off = np.bincount(cell + cells * ~on, minlength=2 * cells).reshape(2, cells)

        def filled(field: OnOffDataset) -> OnOffDataset:
            seconds = field.livetime * self.exposure
            dataset = OnOffDataset.of_slice(
                field.start, field.stop, on_off, alpha, seconds, conditions, field.estimated
            )
            return structs.replace(
                dataset,
                livetime=field.livetime,
                airmass_seconds=field.airmass_seconds,
                zenith=field.zenith,
            )

        late = step.late and filled(step.late)
        dataset = filled(step.dataset)
        return replace(
            step, dataset=dataset, alpha=alpha, late=late, sky=None, likelihood=likelihood
        )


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
