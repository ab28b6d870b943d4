"""What follows from a view, and is kept while that stands: the sources' places and apertures."""

import numpy as np

from flarewatch.engine.conditions import USUAL_OFFSET
from flarewatch.engine.field.acceptance import RadialAcceptance, clear_areas
from flarewatch.engine.field.aperture import Aperture, Apertures, on_radius
from flarewatch.engine.field.counting import about_pointing, in_rings
from flarewatch.engine.field.neighbours import Pair, close_pairs
from flarewatch.engine.field.regions import Circles, Places, RingRegion
from flarewatch.engine.field.view import SOURCE_CLEARANCE, FieldSettings, FieldSource, FieldView
from flarewatch.engine.steps import SkyEvents, Slice

FIELD_RADIUS = 2.0
"""Degrees from the pointing within which sources are measured, where no response tells."""

TARGET_RADIUS = 3.5
"""The same for the run's own target, which the observers would not put outside their camera."""

LEAST_AREA = 0.1
"""A source other than the target is measured where the area is this part of the field's best."""


class FieldGeometry:
    """A view laid out in the plane about its pointing.

    Attributes:
        excluded: The circles around the sources, whose events are no background.
        cores: The same without the sources' extents.
        measurable: The usual aperture of each source that can be measured.
        apertures: Those, then the ones that the `pairs` have turned; None until they are placed.
    """

    def __init__(self, view: FieldView) -> None:
        self.view = view
        centers = np.array([view.place(source) for source in view.sources], complex)
        self.excluded = Circles(centers, np.array([source.exclusion for source in view.sources]))
        self.cores = Circles(centers, np.full(len(centers), SOURCE_CLEARANCE))
        self.apertures: Apertures | None = None
        self.measurable: list[Aperture] = []
        self.pairs: list[Pair] = []
        self._clear_areas = clear_areas(self.excluded)
        self._safe = view.response.safe_cells(USUAL_OFFSET) if view.response else None

    def places(self, sky: SkyEvents) -> tuple[Places, bool]:
        """Those of the events, and whether most of them lie too far out to be from this field."""
        places, beyond = about_pointing(sky.ra, sky.dec, *self.view.pointing)
        return places, 2 * beyond > len(places)

    def add_background(self, step: Slice, places: Places, acceptance: RadialAcceptance) -> None:
        """Add the usable events away from all sources. A new profile calls for new apertures."""
        assert step.sky is not None
        trusted = step.dataset.conditions.usable if self._safe is None else self._safe
        clear = self.excluded.centers, self.excluded.radii, self._clear_areas
        events = in_rings(
            places, step.sky.cell, trusted, *clear, float(step.new.livetime), acceptance.running
        )
        if acceptance.renew(events) and self._follows_acceptance():
            self.apertures = None

    def place_apertures(
        self, settings: FieldSettings, step: Slice, acceptance: RadialAcceptance, error: float
    ) -> Apertures:
        """`error` is that of the pointing. A source must lie in the field in spite of it."""
        made = []
        for n, source in enumerate(self.view.sources):
            if self._in_reach(source, abs(self.excluded.centers[n]), error):
                others = self.excluded.without(n)
                radius = on_radius(settings, source, step)
                made.append(Aperture.of(source, self.view, radius, others, acceptance))
        self.measurable = list(filter(None, made))
        self.pairs = list(close_pairs(self.measurable, self.excluded, acceptance))
        turned = [pair.turned for pair in self.pairs if pair.turned is not None]
        return Apertures(self.measurable + turned, self.view, self.excluded.centers)

    def _follows_acceptance(self) -> bool:
        has_ring = any(isinstance(each.off, RingRegion) for each in self.measurable)
        return has_ring or bool(self.pairs) or self.view.response is None

    def _in_reach(self, source: FieldSource, offset: float, error: float) -> bool:
        wanted = source is self.view.target or source.found
        if self.view.response is None:
            return offset < (TARGET_RADIUS if wanted else FIELD_RADIUS - 2 * error)
        area = self.view.response.area
        totals = area.values.sum(axis=1)
        enough = np.interp(offset, area.offsets, totals) >= LEAST_AREA * totals.max()
        return wanted or bool(enough)
