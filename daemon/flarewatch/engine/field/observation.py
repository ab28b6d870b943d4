"""One observation with directions: its geometry, and the cutting of its slices."""

from collections import Counter
from dataclasses import replace

import numpy as np
from msgspec import Struct, field

from csea.arrays import Floats, Mask
from flarewatch.data.field import Position
from flarewatch.data.messages import UNKNOWN, RunStart, StreamKey
from flarewatch.engine.conditions import USUAL_OFFSET
from flarewatch.engine.field.acceptance import RadialAcceptance, clear_areas
from flarewatch.engine.field.aperture import Aperture, on_radius
from flarewatch.engine.field.pointing import PointingEstimate
from flarewatch.engine.field.regions import Places, outside
from flarewatch.engine.field.view import (
    LARGEST_FIELD,
    SOURCE_CLEARANCE,
    FieldSettings,
    FieldSource,
    FieldView,
    announced_pointing,
    sources_near,
    target_source,
)
from flarewatch.engine.steps import EventsCounted, RunClosed, RunOpened, Slice, Step

FIELD_RADIUS = 2.0
"""Degrees from the pointing within which sources are measured, where no response tells."""

TARGET_RADIUS = 3.5
"""The same for the run's own target, which the observers would not put outside their camera."""

LEAST_AREA = 0.1
"""A source other than the target is measured where the area is this part of the field's best."""

SAMPLED_DIRECTIONS = 64
"""So many of a slice's events tell whether it comes from the announced field."""

OUTSIDE_REGIONS = "outside the regions"
OUTSIDE_SAFE_RANGE = "outside the safe energy range"
MISPOINTED = "the events lie far from the stated pointing, which cannot be right"
NO_POSITION = 'the target has no known position. Give `ra` and `dec` under [targets."{}"]'
NO_TARGET = "no known source lies in the field, so it was only searched"

SourceSteps = list[tuple[str, Step]]


class FieldObservation(Struct, dict=True):
    """An open observation whose events have directions.

    Attributes:
        target: Of the input that brings the events.
        source: The name under which that target is measured.
        dropped: For each source that has been measured, its events left out, by reason.
        mispointed: Whether the latest events came from another part of the sky than announced.
        problem: Why the target is not being measured.
        quality: Why parts of the observation were not live.
    """

    name: str
    target: str
    source: str
    start: float
    estimate: PointingEstimate = field(default_factory=PointingEstimate)
    acceptance: RadialAcceptance = field(default_factory=RadialAcceptance)
    dropped: dict[str, dict[str, int]] = {}
    has_directions: bool = False
    mispointed: bool = False
    problem: str | None = None
    quality: list[str] = []

    def __post_init__(self) -> None:
        self._view: FieldView | None = None
        self._view_of: tuple[object, ...] = ()
        self._apertures: list[Aperture] | None = None
        self._excluded: list[tuple[complex, float]] = []
        self._clear_areas: Floats = np.empty(0)
        self._safe: Mask | None = None

    def locate(
        self, settings: FieldSettings, step: Slice, found: list[FieldSource]
    ) -> FieldView | None:
        """The geometry for this slice; None while it is not known, or cannot be right."""
        run, sky = step.announcement, step.sky
        assert sky is not None
        self.has_directions = True
        pointing = announced_pointing(run) or self._estimated_pointing(settings, step, found)
        if pointing is None:
            return None
        sample = slice(None, None, 1 + len(sky.ra) // SAMPLED_DIRECTIONS)
        far = pointing.separation(sky.ra[sample], sky.dec[sample]) > LARGEST_FIELD
        if len(far):  # A slice without events is judged like the one before it.
            self.mispointed = 2 * int(np.count_nonzero(far)) > len(far)
        if self.mispointed:
            self.problem, self.quality, self._apertures = MISPOINTED, [MISPOINTED], None
            return None
        return self._current_view(settings, step, pointing, found)

    def _current_view(
        self, settings: FieldSettings, step: Slice, pointing: Position, found: list[FieldSource]
    ) -> FieldView:
        run, has_model = step.announcement, step.dataset.conditions.model is not None
        if self._view is None or self._view_of != (settings, pointing, len(found), has_model):
            self._view_of = settings, pointing, len(found), has_model
            target = target_source(settings, self.target, run)
            sources = sources_near(settings, pointing, target, found)
            response = None if run is None or has_model else run.field
            self._view = view = FieldView(self.name, pointing, response, sources, target)
            self._excluded = [(view.place(source), source.exclusion) for source in sources]
            self._clear_areas, self._apertures = clear_areas(self._excluded), None
            self._safe = None if response is None else response.safe_cells(USUAL_OFFSET)
        return self._view

    def cut(self, settings: FieldSettings, view: FieldView, step: Slice) -> SourceSteps:
        """The slice as each source in the field sees it."""
        sky = step.sky
        assert sky is not None
        x, y = view.project(sky.ra, sky.dec)
        places, offsets = x + 1j * y, np.hypot(x, y)
        trusted = step.dataset.conditions.usable if self._safe is None else self._safe
        background = outside(places, self._excluded) & trusted[sky.cell]
        if self.acceptance.update(offsets[background], self._clear_areas * step.new.livetime):
            self._apertures = None
        if self._apertures is None:
            self._apertures = self._place_apertures(settings, view, step)
        steps: SourceSteps = []
        for aperture in self._apertures:
            made = self._cut_one(settings, aperture, step, places, offsets)
            steps += [(aperture.source.name, each) for each in made]
        return steps

    def expects_directions(self, step: Slice) -> bool:
        """Whether a slice without directions is only empty, and not one of labelled events."""
        has_field = step.announcement is not None and step.announcement.field is not None
        return (self.has_directions or has_field) and not step.new.counts.any()

    def pass_on(self, step: Slice) -> SourceSteps:
        """A slice whose events came with their regions is the target's alone."""
        steps: list[Step] = [step]
        if self.source not in self.dropped:
            self.dropped[self.source] = {}
            steps.insert(0, RunOpened(self.name, self.start, step.announcement))
        return [(self.source, each) for each in steps]

    def close(self, step: RunClosed) -> SourceSteps:
        """Each source that was measured gets its run, and a target that was not learns why."""
        step = replace(step, quality=(*step.quality, *self.quality))
        steps: SourceSteps = []
        if self.source not in self.dropped and (self.problem or not self.dropped):
            reason = step.unusable or self.problem or (NO_TARGET if self.has_directions else None)
            steps.append((self.source, RunOpened(self.name, self.start)))
            steps.append((self.source, replace(step, unusable=reason)))
        for name, own in self.dropped.items():
            steps.append((name, replace(step, dropped=dict(Counter(step.dropped) + Counter(own)))))
        return steps

    def _estimated_pointing(
        self, settings: FieldSettings, step: Slice, found: list[FieldSource]
    ) -> Position | None:
        """Sources are left out of the estimate, or a flare would pull it towards itself."""
        sky, estimate = step.sky, self.estimate
        assert sky is not None
        kept = np.ones(len(sky.ra), bool)
        if estimate.position is not None:
            view = self._current_view(settings, step, estimate.position, found)
            x, y = view.project(sky.ra, sky.dec)
            kept = outside(x + 1j * y, [(at, SOURCE_CLEARANCE) for at, _ in self._excluded])
        if estimate.update(sky.ra[kept], sky.dec[kept]):
            self.acceptance = RadialAcceptance()
        return estimate.position

    def _place_apertures(
        self, settings: FieldSettings, view: FieldView, step: Slice
    ) -> list[Aperture]:
        apertures = []
        self.problem = None
        if view.target is None and self.target != UNKNOWN:
            self.problem = NO_POSITION.format(self.target)
        for source in view.sources:
            offset, aperture = abs(view.place(source)), None
            if self._in_reach(view, source, offset):
                radius = on_radius(settings, source, step)
                aperture = Aperture.of(source, view, radius, self.acceptance)
            if aperture is not None:
                apertures.append(aperture)
            elif source is view.target:
                self.problem = (
                    f"the target is {offset:.2f} deg from the pointing, outside the field"
                    + " that the response covers" * (view.response is not None)
                )
        return apertures

    def _in_reach(self, view: FieldView, source: FieldSource, offset: float) -> bool:
        wanted = source is view.target or source.found
        if view.response is None:
            return offset < (TARGET_RADIUS if wanted else FIELD_RADIUS - 2 * self.estimate.error)
        area = view.response.area
        return wanted or area.at(offset).sum() >= LEAST_AREA * area.values.sum(axis=1).max()

    def _cut_one(
        self,
        settings: FieldSettings,
        aperture: Aperture,
        step: Slice,
        places: Places,
        offsets: Floats,
    ) -> list[Step]:
        sky, source, alpha = step.sky, aperture.source, aperture.off.alpha
        assert sky is not None
        steps: list[Step] = []
        if source.name not in self.dropped:
            self.dropped[source.name] = {}
            steps.append(self._opening(settings, source, step, alpha))
        conditions = aperture.conditions or step.dataset.conditions
        rows, on = aperture.select(places, offsets, sky.energy)
        safe = conditions.usable[sky.cell[rows]]
        rows, on = rows[safe], on[safe]
        dropped = self.dropped[source.name]
        dropped[OUTSIDE_REGIONS] = dropped.get(OUTSIDE_REGIONS, 0) + len(places) - len(safe)
        dropped[OUTSIDE_SAFE_RANGE] = dropped.get(OUTSIDE_SAFE_RANGE, 0) + len(safe) - len(rows)
        if settings.keep_events:
            steps.append(EventsCounted(sky.time[rows], on, sky.cell[rows]))
        return [*steps, aperture.measured(step, sky.cell[rows], on)]

    def _opening(
        self, settings: FieldSettings, source: FieldSource, step: Slice, alpha: float
    ) -> RunOpened:
        stream = StreamKey(settings.telescope, source.name)
        run = step.announcement or RunStart(stream, 0, self.start)
        run = replace(run, stream=stream, alpha=alpha, ra=source.ra, dec=source.dec)
        return RunOpened(self.name, self.start, run)
