"""One telescope's blind search: slices in; finds, likelihoods and maps out."""

from typing import Any

import numpy as np
from msgspec import Struct

from flarewatch.data.nights import NIGHT_GAP
from flarewatch.engine.field.search import maps
from flarewatch.engine.field.search.background import BackgroundCounts
from flarewatch.engine.field.search.evidence import Evidence
from flarewatch.engine.field.search.find import Find
from flarewatch.engine.field.search.layout import Frame
from flarewatch.engine.field.search.observation import ObservationSearch
from flarewatch.engine.field.search.recent import placed
from flarewatch.engine.field.view import FieldSettings, FieldSource, FieldView
from flarewatch.engine.steps import Disowned, Slice, SliceLikelihood


class FieldSearch(Struct):
    """Searches each open observation, and hands its evidence on to the next on the same field.

    Attributes:
        carried: The evidence of each field that was observed tonight, and is not now.
    """

    observations: dict[str, ObservationSearch] = {}
    carried: list[Evidence] = []

    def update(self, settings: FieldSettings, view: FieldView, step: Slice) -> Find | None:
        """Late events are searched as long as their observation is open."""
        if step.late is None and step.dataset.livetime > 0:
            search = self._search(view, step.dataset.start)
        elif step.late is not None and view.observation in self.observations:
            search = self.observations[view.observation]
        else:
            return None
        threshold = settings.analysis.detection.hours_per_false_alarm * 3600
        return search.update(search.layout(settings, view), step, threshold)

    def weigh(self, source: FieldSource, step: Slice) -> SliceLikelihood | None:
        """The likelihood of flares of a known source, in the slice that `update` has just had."""
        if step.late is not None or not step.dataset.livetime > 0:
            return None
        return self.observations[step.observation].weigh(source)

    def source_map(
        self,
        settings: FieldSettings,
        view: FieldView,
        source: FieldSource,
        radius: float,
        since: float,
    ) -> tuple[float, dict[str, Any]] | None:
        """When its data start, and the fields of a `SkyMap` around a source with this ON radius."""
        if (search := self.observations.get(view.observation)) is None:
            return None
        layout = search.layout(settings, view)
        slices = [piece for piece in search.recent.slices if piece.stop > since]
        if not slices or (model := search.model(layout)) is None:
            return None
        counts = np.bincount(placed(slices, layout.pixels).pixel, minlength=len(layout.counted))
        return min(s.start for s in slices), maps.source_map(model, counts, source, radius)

    def run_map(
        self, settings: FieldSettings, view: FieldView, radii: dict[FieldSource, float]
    ) -> dict[str, Any] | None:
        """The fields of a `SkyMap` of an observation that is about to close."""
        if (search := self.observations.get(view.observation)) is None:
            return None
        layout = search.layout(settings, view)
        search.learn(layout)
        model = search.model(layout)
        return None if model is None else maps.field_map(model, search.counts.in_pixels, radii)

    def close(self, observation: str) -> None:
        if (search := self.observations.pop(observation, None)) is not None:
            self.carried.append(search.evidence.condensed())

    def disown(self, bad: Disowned) -> None:
        """Forget what rests on bad data."""

        def sound(evidence: Evidence) -> bool:
            return bad.stop <= evidence.start or bad.start >= evidence.stop

        self.observations = {name: s for name, s in self.observations.items() if sound(s.evidence)}
        self.carried = list(filter(sound, self.carried))

    def join(self, other: FieldSearch, before: FieldSearch) -> None:
        """Take over what `other` has seen of distant fields since it was a copy of `before`."""

        def names(search: FieldSearch) -> list[tuple[Frame, float]]:
            return [(evidence.frame, evidence.stop) for evidence in search.carried]

        gone, old = set(names(before)) - set(names(other)), names(before)
        self.carried = [e for e in self.carried if (e.frame, e.stop) not in gone]
        self.carried += [e for e in other.carried if (e.frame, e.stop) not in old]

    def _search(self, view: FieldView, time: float) -> ObservationSearch:
        search = self.observations.get(view.observation)
        if search is not None and search.suits(view):
            return search
        self.close(view.observation)
        tonight = [e for e in self.carried if abs(time - e.stop) < NIGHT_GAP]
        nearby = (e for e in tonight if e.frame.can_anchor(view))
        earlier = max(nearby, key=lambda evidence: evidence.stop, default=None)
        self.carried = [e for e in tonight if e is not earlier]
        frame = Frame.around(view, earlier.frame.anchor if earlier else view.pointing)
        evidence = earlier.moved_to(frame) if earlier else Evidence.fresh(frame, time)
        search = ObservationSearch(evidence, BackgroundCounts.empty(frame.pixels))
        self.observations[view.observation] = search
        return search
