"""The blind search during one observation."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from csea import sky
from csea.arrays import Floats
from csea.sky.localisation import best_onset, localise
from csea.sky.strengths import HIGHEST_EVIDENCE, STRENGTHS
from flarewatch.data.names import position_name
from flarewatch.engine.field.search.background import BackgroundCounts, BackgroundModel
from flarewatch.engine.field.search.layout import Frame, Layout
from flarewatch.engine.field.search.recent import (
    PackedSlice,
    Placed,
    RecentEvents,
    placed,
    unpacked,
)
from flarewatch.engine.field.view import FieldSettings, FieldView
from flarewatch.engine.steps import SkyEvents, Slice

HALO_MEMORY = 30.0  # live seconds

REPOINTED = 0.15
"""Degrees. If the pointing moves farther from a frame's centre, the background is learned anew."""

CLEARED = 0.6
"""Degrees around a find in which the evidence is spent."""

EXPLAINED = 0.6
"""A find began before the recent events if they hold less than this part of its ln L."""


class Find(NamedTuple):
    """A source where none was known.

    Attributes:
        position_error: The radius in degrees that holds 68%.
        evidence: The live seconds between such false alarms.
        events: The field's, from `start` to the end of the latest slice, in `livetime` seconds.
            They start at the onset, unless that is too long ago.
    """

    name: str
    ra: float
    dec: float
    position_error: float
    onset: float
    evidence: float
    events: SkyEvents
    start: float
    livetime: float


class Evidence(Struct):
    """The statistics of `csea.sky.scan`, which pass from run to run on one field.

    Attributes:
        start, stop: The data that they rest on.
    """

    frame: Frame
    statistic: Floats
    start: float
    stop: float

    @classmethod
    def fresh(cls, frame: Frame, time: float) -> "Evidence":
        return cls(frame, np.zeros((len(STRENGTHS), frame.pixels.side**2), np.float32), time, time)


class Searched(NamedTuple):
    """A slice's events, their background density, and the known sources' brightness meanwhile."""

    model: BackgroundModel
    events: Placed
    background: Floats
    brightness: Floats
    livetime: float


class ObservationSearch(Struct, dict=True):
    """One observation's background and evidence.

    Attributes:
        rims: For each known source, its recent weighted counts and their expectation.
    """

    evidence: Evidence
    counts: BackgroundCounts
    recent: RecentEvents = field(default_factory=RecentEvents)
    rims: dict[str, list[float]] = {}

    def __post_init__(self) -> None:
        self._layout: Layout | None = None
        self._model: BackgroundModel | None = None
        self.latest: Searched | None = None

    def suits(self, view: FieldView) -> bool:
        if self._layout is not None and self._layout.view is view:
            return True
        return math.hypot(*self.evidence.frame.project(*view.pointing)) < REPOINTED

    def layout(self, settings: FieldSettings, view: FieldView) -> Layout:
        if self._layout is None or self._layout.view is not view:
            on_radius = settings.analysis.selection.on_radius
            self._layout, self._model = Layout(view, self.evidence.frame, on_radius), None
        return self._layout

    def model(self, layout: Layout) -> BackgroundModel | None:
        """None until an event has come from outside the known sources."""
        if self._model is None and self.counts.events and layout.n_searched:
            self._model = BackgroundModel(self.counts, layout)
        return self._model

    def learn(self, layout: Layout) -> None:
        """Take the fresh events into the background model."""
        if fresh := self.recent.take_fresh():
            self.counts.add(fresh, layout)
            self._model = None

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
            self.latest = None
            return None

        events = x, y, band, _ = placed([piece], layout.pixels)
        background, names = model.at(events), [source.name for source in layout.sources]
        rims = np.array([self.rims.get(name, (0.0, 0.0)) for name in names]).reshape(-1, 2)
        rims *= math.exp(-piece.livetime / HALO_MEMORY)
        brightness = sky.sudden_halo.add_halos(
            background, x, y, layout.masks, model.rim_shares, rims
        )
        self.rims = dict(zip(names, rims.tolist(), strict=True))
        self.latest = Searched(model, events, background, brightness, piece.livetime)

        threshold = min(threshold, HIGHEST_EVIDENCE)
        highest = sky.scan.update(
            evidence.statistic,
            layout.searched,
            evidence.statistic @ layout.searched,
            layout.n_searched,
            (step.sky.time, x, y, band, background),
            (piece.start, piece.stop, piece.livetime),
            layout.psf.kernel,
            model.band_weights,
            threshold,
        )
        return self._find(model, highest) if highest >= threshold else None

    def _find(self, model: BackgroundModel, highest: float) -> Find:
        layout, statistic, slices = model.layout, self.evidence.statistic, self.recent.slices
        ratios = statistic.sum(axis=0, dtype=float)
        x, y, error = localise(layout.pixels, ratios)
        statistic[:, layout.pixels.distance(x, y) < CLEARED] = 0

        events = placed(slices, layout.pixels)
        background = model.at(events)
        psf = layout.psf.density(events.band, np.hypot(events.x - x, events.y - y))
        first, gain = best_onset(
            psf / (background + 1e-300),
            model.band_weights[events.band] * (background > 0),
            np.cumsum([0, *map(len, slices[:-1])]),
        )
        slices = slices[first:]
        start, stop = min(s.start for s in slices), max(s.stop for s in slices)
        onset, whole = start, math.log(ratios.max())
        if gain < EXPLAINED * whole:
            onset = max(stop - (stop - start) * whole / max(gain, 1e-3), self.evidence.start)
        ra, dec = map(float, layout.frame.unproject(x, y))
        since = unpacked(slices, layout.frame), start, sum(s.livetime for s in slices)
        return Find(position_name(ra, dec), ra, dec, error, onset, highest, *since)
