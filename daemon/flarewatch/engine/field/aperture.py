"""How one source is measured in one field: its regions, and the response that goes with them."""

import math
from dataclasses import dataclass

import numpy as np

from csea.arrays import Floats, Integers, Mask
from csea.response import CELL_EDGES, Response
from flarewatch.data.field import FieldResponse
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.field.acceptance import RadialAcceptance
from flarewatch.engine.field.regions import RING_WIDTH, Places, ReflectedRegions, RingRegion
from flarewatch.engine.field.view import SOURCE_CLEARANCE, FieldSource, FieldView

ON_RADIUS = 0.11
"""Degrees. It holds about three quarters of a point source in a stereoscopic array."""

PROFILE_REACH = 0.6
"""Degrees to each side of a ring over which the acceptance is fitted."""


@dataclass(frozen=True, eq=False)
class Aperture:
    """A source's ON circle and OFF regions.

    Attributes:
        radius: Of the ON circle; the widest, where `point_like` makes it depend on the energy.
        conditions: None where the run has no response of its own, so that the slice's apply.
    """

    source: FieldSource
    place: complex
    radius: float
    off: ReflectedRegions | RingRegion
    conditions: Conditions | None
    point_like: FieldResponse | None

    @classmethod
    def of(
        cls, source: FieldSource, view: FieldView, radius: float, acceptance: RadialAcceptance
    ) -> "Aperture | None":
        """None if the response does not reach the source. A point-like one overrides `radius`."""
        place, field = view.place(source), view.response
        conditions = point_like = None
        if field is not None:
            offset = _nominal(place)
            if not field.covers(offset):
                return None
            cells = field.safe_cells(offset)
            if field.rad_max is not None:
                point_like = field
                radius, cells = _directional_cut(field, abs(place), cells)
            matrix = field.matrix(offset, radius, source.extent) * cells[:, None]
            if not matrix.any():
                return None
            name = f"field {field.id}, {offset} deg out, within {radius} of {source.extent} deg"
            conditions = Conditions(name, Response.from_area(matrix))

        others = [(view.place(other), other.exclusion) for other in view.sources if other != source]
        off: ReflectedRegions | RingRegion | None
        if (off := ReflectedRegions.around(place, radius, source.exclusion, others)) is None:
            reach = max(radius, source.exclusion) + RING_WIDTH + PROFILE_REACH
            slope = acceptance.slope(abs(place) - reach, abs(place) + reach)
            off = RingRegion.around(place, radius, source.exclusion, others, slope)
        return cls(source, place, radius, off, conditions, point_like)

    def select(self, places: Places, offsets: Floats, energy: Floats) -> tuple[Integers, Mask]:
        """The rows of the events in any region, and which of those lie in the ON circle."""
        reach = self.radius if isinstance(self.off, ReflectedRegions) else math.inf
        rows = np.flatnonzero(abs(offsets - abs(self.place)) < reach)
        radius: Floats | float = self.radius
        if self.point_like is not None:
            radius = self.point_like.cut_radius(_nominal(self.place), np.log10(energy[rows]))
        places = places[rows]
        on = abs(places - self.place) < radius
        kept = on | self.off.contains(places, radius)
        return rows[kept], on[kept]


def on_radius(source: FieldSource, configured: float | None, of_format: float | None) -> float:
    """An extended source's circle holds about as much of it as a point source's does."""
    return configured or math.hypot(of_format or ON_RADIUS, source.extent)


def _nominal(place: complex) -> float:
    """The offset at which the response is taken. Rounded, so that runs can share conditions."""
    return round(abs(place), 2)


def _directional_cut(field: FieldResponse, offset: float, safe: Mask) -> tuple[float, Mask]:
    """The widest cut of a point-like response among the cells that can be used, and those cells."""
    # A cut may change inside a cell, so look at both of its ends.
    edges = CELL_EDGES[:-1] + 1e-4, CELL_EDGES[1:] - 1e-4
    ends = np.array([field.cut_radius(round(offset, 2), edge) for edge in edges])
    widest = ends.max(axis=0)
    cells = safe & (ends.min(axis=0) > 0)
    # Reflected regions are worth the few energies whose circle would cover the pointing.
    if offset >= SOURCE_CLEARANCE and (fitting := cells & (widest <= offset)).any():
        cells = fitting
    return float(widest.max(where=cells, initial=0)), cells
