"""The blind search during one observation."""

import math

import numpy as np
from msgspec import Struct, field

from csea.arrays import Floats
from csea.sky import scan
from csea.sky.strengths import HIGHEST_EVIDENCE
from csea.sky.sudden_halo import add_halos
from flarewatch.engine.field.search.background import BackgroundCounts, BackgroundModel
from flarewatch.engine.field.search.evidence import Evidence
from flarewatch.engine.field.search.find import Find, make_find
from flarewatch.engine.field.search.layout import Layout
from flarewatch.engine.field.search.likelihood import Searched, SourceLikelihood, SourceResponse
from flarewatch.engine.field.search.recent import PackedSlice, RecentEvents
from flarewatch.engine.field.view import FieldSettings, FieldSource, FieldView
from flarewatch.engine.steps import Slice

REPOINTED = 0.15
"""Degrees. If the pointing moves farther from a frame's centre, the background is learned anew."""


class ObservationSearch(Struct, dict=True):
    """One observation's background and evidence.

    Attributes:
        masked: The names of the known sources.
        in_masks: For each, a row of its recent weighted counts and their expectation.
    """

    evidence: Evidence
    counts: BackgroundCounts
    recent: RecentEvents = field(default_factory=RecentEvents)
    masked: list[str] = []
    in_masks: Floats = field(default_factory=lambda: np.zeros((0, 2)))

    def __post_init__(self) -> None:
        self._suited: FieldView | None = None
        self._layout: Layout | None = None
        self._model: BackgroundModel | None = None
        self._fitted = False
        self._responses: dict[str, SourceResponse | None] = {}
        self._latest: Searched | None = None

    def suits(self, view: FieldView) -> bool:
        if view is not self._suited:
            near = math.hypot(*self.evidence.frame.project(*view.pointing)) < REPOINTED
            self._suited = view if near else None
        return self._suited is not None

    def layout(self, settings: FieldSettings, view: FieldView) -> Layout:
        if self._layout is None or self._layout.view is not view:
            on_radius = settings.analysis.selection.on_radius
            self._layout, self._fitted = Layout(view, self.evidence.frame, on_radius), False
            self._responses = {}
            self.evidence.confine(self._layout.counted)
            rows = dict(zip(self.masked, self.in_masks.tolist(), strict=True))
            self.masked = [source.name for source in self._layout.sources]
            self.in_masks = np.reshape([rows.get(n, [0.0, 0.0]) for n in self.masked], (-1, 2))
            if any(source.found and source.name not in rows for source in self._layout.sources):
                # Its events were taken as background, and would lower the model everywhere else.
                self.counts.restart(self.recent.learned, self._layout)
        return self._layout

    def model(self, layout: Layout) -> BackgroundModel | None:
        if not self._fitted:
            self._model, self._fitted = BackgroundModel.of(self.counts, layout), True
        return self._model

    def learn(self, layout: Layout) -> None:
        """Take the fresh events into the background model."""
        if fresh := self.recent.take_fresh():
            self.counts.add(fresh, layout)
            self._fitted = False

    def update(self, layout: Layout, step: Slice, threshold: float) -> Find | None:
        assert step.sky is not None
        evidence, piece = self.evidence, PackedSlice.of(step, layout.frame)
        evidence.start = min(evidence.start, piece.start)
        evidence.stop = max(evidence.stop, piece.stop)
        self.recent.add(piece)
        # A model that this slice has outgrown learns from it first. That errs on the safe side:
        # it raises the background where the events are.
        if self.recent.full or self.counts.outgrown_by(self.recent.fresh_events):
            self.learn(layout)
        if (model := self.model(layout)) is None:
            self._latest = None
            return None

        events = x, y, band, _ = piece.placed(layout.pixels)
        background = model.at(events)
        brightness = add_halos(
            background, x, y, layout.masks, model.rim_shares, self.in_masks, piece.livetime
        )
        self._latest = Searched(model, events, background, brightness, piece.livetime)

        threshold = min(threshold, HIGHEST_EVIDENCE)
        highest = scan.update(
            evidence.statistic,
            evidence.shared,
            layout.prior,
            layout.prior_sum,
            (step.sky.time, x, y, band, background),
            (piece.start, piece.stop, piece.livetime),
            layout.psf.kernel,
            model.band_weights,
            threshold,
        )
        if highest < threshold:
            return None
        find, where = make_find(evidence, highest, self.recent, model)
        evidence.spend(where.x, where.y)
        return find

    def weigh(self, source: FieldSource) -> SourceLikelihood | None:
        """For the latest slice. None where the source's response or background is not known."""
        if self._latest is None:
            return None
        model = self._latest.model
        if source.name not in self._responses:
            self._responses[source.name] = SourceResponse.of(model.layout, source)
        response = self._responses[source.name]
        if response is None or not model.shares[response.pixel]:
            return None
        return SourceLikelihood(response, self._latest)
