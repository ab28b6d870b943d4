"""One telescope's fields of view: an input's steps in, each source's steps out."""

import hashlib
from copy import replace
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field

from flarewatch.data.messages import RunStart
from flarewatch.data.records import Alert, Record, SkyMap, iso_time, unix_time
from flarewatch.engine import steps
from flarewatch.engine.field.observation import FieldObservation, SourceSteps
from flarewatch.engine.field.search import FieldSearch
from flarewatch.engine.field.view import (
    FieldSettings,
    FieldSource,
    announced_pointing,
    target_source,
)

NO_EVENTS = steps.SkyEvents(np.empty(0), np.empty(0), np.empty(0), np.empty(0), np.empty(0, int))


class FieldUpdate(NamedTuple):
    """`steps` are for the named sources' analyses; `records` are about whole fields."""

    steps: SourceSteps
    records: list[Record]


class FieldAnalysis(Struct):
    """Cuts each source's regions from events with directions. Other steps pass through.

    An *input* is the stream under which events arrive, and is named by its target.

    Attributes:
        observations: The open ones that have directions, or are announced with a pointing.
        fed: For each input with directions, the sources that it has had in its field.
        found: The sources that the blind search has found.
    """

    observations: list[FieldObservation] = []
    fed: dict[str, list[str]] = {}
    found: list[FieldSource] = []
    search: FieldSearch = field(default_factory=FieldSearch)

    def update(self, settings: FieldSettings, target: str, step: steps.Step) -> FieldUpdate:
        match step:
            case steps.RunOpened() if announced_pointing(step.announcement):
                # Which sources it concerns is known only with its first slice.
                self._open(settings, target, step.observation, step.start, step.announcement)
                return FieldUpdate([], [])
            case steps.Slice():
                return self._update_slice(settings, target, step)
            case steps.RunClosed() if observation := self._observation(target, step.observation):
                self.observations = [o for o in self.observations if o is not observation]
                maps = self._run_map(settings, observation, step)
                self.search.close(step.observation)
                return self._sent(observation, observation.close(step), maps)
            case steps.TimePassed() | steps.Disowned() | steps.CellsChanged() | steps.InputEnded():
                if isinstance(step, steps.Disowned) and self.involves(target):
                    self.search.disown(step)
                names = dict.fromkeys([target, *self.fed.get(target, ())])
                return FieldUpdate([(name, step) for name in names], [])
        return FieldUpdate([(target, step)], [])

    def alert_maps(
        self, settings: FieldSettings, target: str, step: steps.Step, records: list[Record]
    ) -> list[Record]:
        """The surroundings of each flare that `step` has just raised or updated in `records`."""
        alerts = [r for r in records if isinstance(r, Alert) and r.type in ("initial", "update")]
        if not alerts or not isinstance(step, steps.Slice):
            return []
        if (observation := self._observation(target, step.observation)) is None:
            return []
        if (geometry := observation.geometry(settings, step.announcement, self.found)) is None:
            return []
        maps: list[Record] = []
        radii = {source.name: (source, r) for source, r in observation.radii(geometry.view).items()}
        for alert in (alert for alert in alerts if alert.target in radii):
            onset = unix_time(alert.onset or alert.time)
            drawn = self.search.source_map(settings, geometry.view, *radii[alert.target], onset)
            if drawn is not None:
                heading = _heading(settings, alert.target, drawn[0], step.dataset.stop, alert.id)
                maps.append(SkyMap(**heading, episode=alert.episode, alert=alert.id, **drawn[1]))
        return maps

    def join(self, other: FieldAnalysis, before: FieldAnalysis) -> None:
        """Take over what `other`, once a copy of `before`, has learned of fields far from ours."""
        self.found += other.found[len(before.found) :]
        self.search.join(other.search, before.search)
        for target, sources in other.fed.items():
            if sources != before.fed.get(target):
                self._note_fed(target, sources)

    def involves(self, target: str) -> bool:
        """Whether this input has left any state here."""
        return target in self.fed or any(o.target == target for o in self.observations)

    def input_of(self, source: str) -> str | None:
        """The input that last had this source in its field."""
        return next((target for target in reversed(self.fed) if source in self.fed[target]), None)

    def problem(self, source: str) -> str | None:
        """Why a source of an open observation is not being measured."""
        for observation in reversed(self.observations):
            own = observation.measured.get(source)
            if own is not None and own.problem:
                return own.problem
            if observation.source == source:
                return observation.problem
        return None

    def _observation(self, target: str, name: str) -> FieldObservation | None:
        return next((o for o in self.observations if (o.target, o.name) == (target, name)), None)

    def _open(
        self, settings: FieldSettings, target: str, name: str, start: float, run: RunStart | None
    ) -> FieldObservation:
        source = target_source(settings, target, run)
        observation = self._observation(target, name)
        if observation is None:
            observation = FieldObservation(name, target, source.name if source else target, start)
            self.observations.append(observation)
        return observation

    def _update_slice(self, settings: FieldSettings, target: str, step: steps.Slice) -> FieldUpdate:
        observation = self._observation(target, step.observation)
        if step.sky is None:
            if observation is None:
                return FieldUpdate([(target, step)], [])
            if not observation.expects_directions(step):
                return self._sent(observation, observation.pass_on(step), [])
            step = replace(step, sky=NO_EVENTS)
        if observation is None:
            start = step.dataset.start
            observation = self._open(settings, target, step.observation, start, step.announcement)
            if step.late is not None:  # Nothing will close this observation again.
                self.observations.pop()
        if (located := observation.locate(settings, step, self.found)) is None:
            return FieldUpdate([], [])
        geometry, places = located
        if find := self.search.update(settings, geometry.view, step):
            self.found.append(FieldSource(find.name, find.ra, find.dec, found=True))
            geometry = observation.geometry(settings, step.announcement, self.found) or geometry
        sent = observation.cut(settings, geometry, step, places, self.search, find)
        return self._sent(observation, sent, [])

    def _run_map(
        self, settings: FieldSettings, observation: FieldObservation, run: steps.RunClosed
    ) -> list[Record]:
        geometry = observation.geometry(settings, run.announcement, self.found)
        if geometry is None or run.stop <= run.start:
            return []
        drawn = self.search.run_map(settings, geometry.view, observation.radii(geometry.view))
        heading = _heading(settings, observation.source, run.start, run.stop)
        return [] if drawn is None else [SkyMap(**heading, run=run.run, **drawn)]

    def _sent(
        self, observation: FieldObservation, sent: SourceSteps, records: list[Record]
    ) -> FieldUpdate:
        if opened := [name for name, step in sent if isinstance(step, steps.RunOpened)]:
            self._note_fed(observation.target, opened)
        return FieldUpdate(sent, records)

    def _note_fed(self, target: str, sources: list[str]) -> None:
        """The input that fed a source last comes last."""
        self.fed[target] = list(dict.fromkeys([*self.fed.pop(target, ()), *sources]))


def _heading(
    settings: FieldSettings, target: str, start: float, stop: float, alert: str = ""
) -> dict[str, Any]:
    """A map's id follows from the data alone, so that a replay gives the ids of the live run."""
    name = repr((settings.telescope, target, "map", f"{start:.3f}", alert))
    return {
        "id": hashlib.sha256(name.encode()).hexdigest()[:20],
        "telescope": settings.telescope,
        "target": target,
        "start": iso_time(start),
        "stop": iso_time(stop),
    }
