"""One observation with directions: its geometry, and the cutting of its slices."""

from collections import Counter
from copy import replace

from msgspec import Struct, field, structs

from flarewatch.data.field import Position
from flarewatch.data.messages import UNKNOWN, RunStart, StreamKey
from flarewatch.data.records import iso_time
from flarewatch.engine import steps
from flarewatch.engine.dataset import OnOffDataset, total
from flarewatch.engine.field.acceptance import RadialAcceptance
from flarewatch.engine.field.aperture import Aperture, Apertures, Counted
from flarewatch.engine.field.geometry import FieldGeometry
from flarewatch.engine.field.neighbours import RecentCounts, spilling
from flarewatch.engine.field.pointing import PointingEstimate
from flarewatch.engine.field.regions import OFF, ON, OUTSIDE, UNSAFE, Places
from flarewatch.engine.field.search import FieldSearch, Find, RecalledSlice
from flarewatch.engine.field.view import (
    FieldSettings,
    FieldSource,
    FieldView,
    announced_pointing,
    sources_near,
    target_source,
)

OUTSIDE_REGIONS = "outside the regions"
OUTSIDE_SAFE_RANGE = "outside the safe energy range"
MISPOINTED = "the events lie far from the stated pointing, which cannot be right"
NO_POSITION = 'the target has no known position. Give `ra` and `dec` under [targets."{}"]'
NO_TARGET = "no known source lies in the field, so it was only searched"
OUTSHONE = "not live while {} outshines it from within its ON region"
FOUND_LATE = "live only from {}: the search had not kept the events before that"

SourceSteps = list[tuple[str, steps.Step]]


class Measured(Struct):
    """A source that has had slices of an observation.

    Attributes:
        radius: Of its ON region; 0 if none was cut.
        outside, unsafe: The events in none of its regions, and those at untrusted energies.
        recent: Kept only in a field where some sources are close to each other.
        problem: Why the latest slice was not live for it.
        notes: Why parts of the observation were not.
    """

    radius: float = 0.0
    outside: int = 0
    unsafe: int = 0
    recent: RecentCounts = field(default_factory=RecentCounts)
    problem: str | None = None
    notes: list[str] = []

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


class FieldObservation(Struct, dict=True):
    """An open observation whose events have directions.

    Attributes:
        target: Of the input that brings the events.
        source: The name under which that target is measured.
        scored_by_model: Whether the cells are a model's, to which no run's response applies.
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
    measured: dict[str, Measured] = {}
    has_directions: bool = False
    scored_by_model: bool = False
    mispointed: bool = False
    problem: str | None = None
    quality: list[str] = []

    def __post_init__(self) -> None:
        self._geometry: FieldGeometry | None = None
        self._geometry_of: tuple[object, ...] = ()

    def geometry(
        self, settings: FieldSettings, run: RunStart | None, found: list[FieldSource]
    ) -> FieldGeometry | None:
        """None while the pointing is not known."""
        if (pointing := announced_pointing(run) or self.estimate.position) is None:
            return None
        if self._geometry_of != (settings, pointing, len(found), self.scored_by_model):
            self._geometry_of = settings, pointing, len(found), self.scored_by_model
            target = target_source(settings, self.target, run)
            sources = sources_near(settings, pointing, target, found)
            response = None if run is None or self.scored_by_model else run.field
            self._geometry = FieldGeometry(
                FieldView(self.name, pointing, response, sources, target)
            )
        return self._geometry

    def locate(
        self, settings: FieldSettings, step: steps.Slice, found: list[FieldSource]
    ) -> tuple[FieldGeometry, Places] | None:
        """The slice's geometry and its events' places, unless those are unknown or wrong."""
        assert step.sky is not None
        self.has_directions = True
        self.scored_by_model = step.dataset.conditions.model is not None
        if announced_pointing(step.announcement) is None:
            self._estimate_pointing(self.geometry(settings, step.announcement, found), step.sky)
        if (geometry := self.geometry(settings, step.announcement, found)) is None:
            return None
        places, mispointed = geometry.places(step.sky)
        if len(places):  # An empty slice is like the one before it.
            self.mispointed = mispointed
        if self.mispointed:
            self.problem, self.quality, geometry.apertures = MISPOINTED, [MISPOINTED], None
            return None
        geometry.add_background(step, places, self.acceptance)
        return geometry, places

    def cut(
        self,
        settings: FieldSettings,
        geometry: FieldGeometry,
        step: steps.Slice,
        places: Places,
        search: FieldSearch,
        find: Find | None,
    ) -> SourceSteps:
        """The slice as each source sees it. One that is new gets the recent slices too."""
        apertures = self._apertures(settings, geometry, step)
        counted = apertures.count(step, places)
        sent: SourceSteps = []
        for aperture in geometry.measurable:
            if aperture.source.name not in self.measured:
                sent.append(self._open(settings, aperture.source, step, aperture))
        rows = self._rows(geometry, apertures, counted, step.new.livetime)
        for usual, row in zip(geometry.measurable, rows, strict=True):
            name = usual.source.name
            if find is not None and find.name == name:
                made = self._found(settings, geometry, usual, step, find)
            elif row is None:
                self.measured[name].outside += len(places)
                continue
            else:
                aperture = apertures.each[row]
                likelihood = search.weigh(aperture.source, step)
                made = self._own_steps(settings, aperture, step, counted, row, likelihood)
            sent += [(name, each) for each in made]
        if find is not None and find.name not in self.measured:  # The response ends before it.
            sent.append(self._open(settings, FieldSource(find.name, find.ra, find.dec), step))
            sent.append((find.name, _announcement(settings, find)))
        return sent

    def radii(self, view: FieldView) -> dict[FieldSource, float]:
        """The ON radius of each source that has been measured."""
        measured = (source for source in view.sources if source.name in self.measured)
        return {s: self.measured[s.name].radius for s in measured if self.measured[s.name].radius}

    def expects_directions(self, step: steps.Slice) -> bool:
        """Whether a slice without directions is only empty, and not one of labelled events."""
        has_field = step.announcement is not None and step.announcement.field is not None
        return (self.has_directions or has_field) and not step.new.counts.any()

    def pass_on(self, step: steps.Slice) -> SourceSteps:
        """A slice whose events came with their regions is the target's alone."""
        sent: SourceSteps = [(self.source, step)]
        if self.source not in self.measured:
            self.measured[self.source] = Measured()
            sent.insert(0, (self.source, steps.RunOpened(self.name, self.start, step.announcement)))
        return sent

    def close(self, step: steps.RunClosed) -> SourceSteps:
        """Each source that was measured gets its run, and a target that was not learns why."""
        step = replace(step, quality=(*step.quality, *self.quality))
        sent: SourceSteps = []
        if self.source not in self.measured and (self.problem or not self.measured):
            reason = step.unusable or self.problem or (NO_TARGET if self.has_directions else None)
            sent.append((self.source, steps.RunOpened(self.name, self.start)))
            sent.append((self.source, replace(step, unusable=reason)))
        for name, source in self.measured.items():
            own = Counter({OUTSIDE_REGIONS: source.outside, OUTSIDE_SAFE_RANGE: source.unsafe})
            dropped, quality = dict(Counter(step.dropped) + own), (*step.quality, *source.notes)
            sent.append((name, replace(step, dropped=dropped, quality=quality)))
        return sent

    def _estimate_pointing(self, geometry: FieldGeometry | None, sky: steps.SkyEvents) -> None:
        """Sources are left out of the estimate, or a flare would pull it towards itself."""
        kept = slice(None) if geometry is None else geometry.cores.outside(geometry.places(sky)[0])
        if self.estimate.update(sky.ra[kept], sky.dec[kept]):
            self.acceptance = RadialAcceptance()

    def _apertures(
        self, settings: FieldSettings, geometry: FieldGeometry, step: steps.Slice
    ) -> Apertures:
        if geometry.apertures is None:
            error = self.estimate.error
            geometry.apertures = geometry.place_apertures(settings, step, self.acceptance, error)
            self.problem = self._problem(geometry.view, geometry.measurable)
        return geometry.apertures

    def _problem(self, view: FieldView, apertures: list[Aperture]) -> str | None:
        if view.target is None:
            return None if self.target == UNKNOWN else NO_POSITION.format(self.target)
        if any(aperture.source is view.target for aperture in apertures):
            return None
        offset, covered = abs(view.place(view.target)), " that the response covers"
        field = f"the field{covered if view.response else ''}"
        return f"the target is {offset:.2f} deg from the pointing, outside {field}"

    def _rows(
        self, geometry: FieldGeometry, apertures: Apertures, counted: Counted, livetime: float
    ) -> list[int | None]:
        """Which aperture each source takes in this slice; None if a neighbour outshines it."""
        rows: list[int | None] = list(range(len(geometry.measurable)))
        if not geometry.pairs:
            return rows
        sources = [self.measured[each.source.name] for each in geometry.measurable]
        for source, usual, totals in zip(sources, apertures.each, counted.totals, strict=False):
            source.recent.add(totals[ON], totals[OFF] * usual.off.alpha, livetime)
            source.problem = None
        for pair in spilling(geometry.pairs, [source.recent for source in sources]):
            if pair.turned is not None:
                rows[pair.source] = apertures.each.index(pair.turned)
            else:
                rows[pair.source], source = None, sources[pair.source]
                source.problem = OUTSHONE.format(apertures.each[pair.neighbour].source.name)
                source.note(source.problem)
        return rows

    def _found(
        self,
        settings: FieldSettings,
        geometry: FieldGeometry,
        aperture: Aperture,
        step: steps.Slice,
        find: Find,
    ) -> list[steps.Step]:
        """The find, with the source's own part of each slice that the search has kept."""
        apertures = self._apertures(settings, geometry, step)
        row = geometry.measurable.index(aperture)
        made: list[steps.Step] = []
        slices: list[OnOffDataset] = []
        for earlier in find.slices:
            field = _recalled(step, earlier)
            counted = apertures.count(field, geometry.places(earlier.events)[0])
            *events, own = self._own_steps(settings, aperture, field, counted, row)
            assert isinstance(own, steps.Slice)
            made += events
            slices.append(own.dataset)
        if find.forgotten:
            first = iso_time(min(piece.start for piece in slices))
            self.measured[find.name].note(FOUND_LATE.format(first))
        found = replace(
            _announcement(settings, find),
            dataset=total(piece for piece in slices if piece.start >= find.start),
            alpha=aperture.off.alpha,
            observation=step.observation,
            slices=tuple(slices),
        )
        return [*made, found]

    def _own_steps(
        self,
        settings: FieldSettings,
        aperture: Aperture,
        step: steps.Slice,
        counted: Counted,
        row: int,
        likelihood: steps.SliceLikelihood | None = None,
    ) -> list[steps.Step]:
        """One source's slice, from its `row` of the counts. Its single events come before it."""
        totals, counts = counted.totals[row], counted.counts[row]
        measured = self.measured[aperture.source.name]
        measured.outside += totals[OUTSIDE]
        measured.unsafe += totals[UNSAFE]
        piece = steps.Slice(
            step.observation,
            aperture.measured(step.dataset, counts, totals[OFF]),
            aperture.off.alpha,
            step.images,
            late=step.late and aperture.measured(step.late, counts, totals[OFF]),
            announcement=step.announcement,
            likelihood=likelihood,
        )
        if not settings.keep_events or step.sky is None:
            return [piece]
        on, off = (counted.classes[row] == region for region in (ON, OFF))
        kept = on | off
        return [steps.EventsCounted(step.sky.time[kept], on[kept], step.sky.cell[kept]), piece]

    def _open(
        self,
        settings: FieldSettings,
        source: FieldSource,
        step: steps.Slice,
        aperture: Aperture | None = None,
    ) -> tuple[str, steps.Step]:
        self.measured[source.name] = Measured(aperture.radius if aperture else 0.0)
        stream = StreamKey(settings.telescope, source.name)
        alpha = aperture.off.alpha if aperture else None
        run = step.announcement or RunStart(stream, 0, self.start)
        run = replace(run, stream=stream, alpha=alpha, ra=source.ra, dec=source.dec)
        return source.name, steps.RunOpened(self.name, self.start, run)


def _recalled(step: steps.Slice, earlier: RecalledSlice) -> steps.Slice:
    """An earlier slice of the field, taken to have had the conditions of the latest."""
    start, stop, livetime, events = earlier
    airmass_seconds = step.dataset.log_airmass * livetime
    dataset = structs.replace(
        step.dataset, start=start, stop=stop, livetime=livetime, airmass_seconds=airmass_seconds
    )
    return replace(step, dataset=dataset, sky=events, late=None)


def _announcement(settings: FieldSettings, find: Find) -> steps.SourceFound:
    time = max(piece.stop for piece in find.slices)
    place = find.ra, find.dec, find.position_error
    counterpart = settings.counterpart(Position(find.ra, find.dec), find.position_error)
    return steps.SourceFound(time, find.onset, *place, find.evidence, counterpart=counterpart)
