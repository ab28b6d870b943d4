"""One stream's live time: it keeps slices open, and hands each on when complete."""

import math

from msgspec import Struct, field

from flarewatch.data.messages import RunStart
from flarewatch.data.nights import NIGHT_GAP
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.intake.clock import FAR_JUMP
from flarewatch.engine.intake.dropped import Dropped
from flarewatch.engine.intake.observation import Observation, Spacing
from flarewatch.engine.intake.slices import OpenSlice
from flarewatch.engine.steps import (
    CellsChanged,
    ImageSample,
    RunClosed,
    RunOpened,
    Slice,
    Step,
    TimePassed,
)


class Slicer(Struct, dict=True):
    """The open observation and its open slices.

    Attributes:
        zenith: Of the latest slice that had one.
        open: Slices that still take events, by their start.
        closed_until: Events before this time are late.
        sliced_until: The end of the last slice that was handed on.
    """

    spacing: Spacing = field(default_factory=Spacing)
    observation: Observation | None = None
    conditions: Conditions | None = None
    zenith: float | None = None
    open: dict[int, OpenSlice] = {}
    closed_until: float = 0.0
    sliced_until: float = 0.0
    accepted: int = 0
    dropped: Dropped = field(default_factory=Dropped)
    has_livetime: bool = False

    def __post_init__(self) -> None:
        self.steps: list[Step] = []

    def attach(self, context: Context) -> None:
        self.context = context
        self.slice_length = context.analysis.windows.slice_length

    @property
    def in_announced_run(self) -> bool:
        return self.observation is not None and self.observation.run is not None

    @property
    def end_of_events(self) -> float:
        return max(self.open) + self.slice_length if self.open else self.sliced_until

    def floor(self, time: float) -> float:
        return time // self.slice_length * self.slice_length

    def start_run(self, message: RunStart) -> None:
        self.close_until(min(self.end_of_events, message.start))
        self._close_run()
        start = max(message.start, self.closed_until)
        self.steps.append(TimePassed(start))
        self.observation = Observation.of(message, start)
        self.steps.append(RunOpened(self.observation.name, start, message))
        self.closed_until = self.sliced_until = start

    def end_observation(self, stop: float = math.inf) -> None:
        """End it at `stop` if that is credible, and else where the events end."""
        credible = stop - self.sliced_until < NIGHT_GAP
        self.close_until(stop if credible else self.end_of_events)
        self.drop_open("outside any run")
        self._close_run()

    def fall_silent_until(self, time: float) -> None:
        """Close what the silence has settled. A backlog that follows is not made late by it."""
        self.close_until(min(self.floor(time), self.end_of_events))
        if time - self.sliced_until > self._longest_live_gap():
            self.end_observation()
        if self.observation is None:
            self.steps.append(TimePassed(time))

    def close_until(self, time: float, more_follow: bool = False) -> None:
        """Hand on all slices that start before `time`; the last is cut short there."""
        while self.open and (start := min(self.open)) < time:
            self._bridge_gap(start)
            self._hand_on(self.open.pop(start), min(start + self.slice_length, time))
        # An event after an hour's silence shows that a run's end was lost, not that it went on.
        if self.in_announced_run and not (more_follow and time - self.sliced_until > FAR_JUMP):
            self._hand_on_empty(time)
        self.closed_until = max(self.closed_until, time)

    def drop_open(self, reason: str) -> None:
        lost = sum(int(piece.on_off.sum()) for piece in self.open.values())
        self.dropped.add(reason, lost)
        self.accepted -= lost
        self.open = {}

    def can_use(self, conditions: Conditions) -> bool:
        """The meaning of the cells can change only between observations."""
        same = self.conditions is None or self.conditions.cells == conditions.cells
        return same or not (self.open or self.has_livetime)

    def use(self, conditions: Conditions) -> None:
        if self.conditions is not None and self.conditions.cells != conditions.cells:
            self.steps.append(CellsChanged())
            self.forget_cells()
        if self.conditions is None or conditions.model is None:  # A model's follow the zenith.
            self.conditions = conditions

    def forget_cells(self) -> None:
        self.conditions, self.has_livetime = None, False

    def _longest_live_gap(self) -> float:
        return FAR_JUMP if self.in_announced_run else self.spacing.longest_live_gap

    def _bridge_gap(self, start: float) -> None:
        """Get to a slice with events: through live time, or by beginning a new observation."""
        gap = max(start - self.sliced_until, 0)
        if gap > self._longest_live_gap():
            self._close_run()
        if gap < NIGHT_GAP:
            self.spacing.note(gap)
        if self.observation is None:
            self.sliced_until = max(float(start), self.sliced_until)
            self.observation = Observation(self.sliced_until)
            self.steps.append(RunOpened(self.observation.name, self.sliced_until))
        self._hand_on_empty(start)

    def _hand_on_empty(self, until: float) -> None:
        while self.sliced_until < until:
            self._hand_on(None, min(self.floor(self.sliced_until) + self.slice_length, until))

    def _hand_on(self, filled: OpenSlice | None, stop: float) -> None:
        observation, start, self.sliced_until = self.observation, self.sliced_until, stop
        assert observation is not None
        livetime = observation.livetime(start, stop)
        if livetime < 1e-6:
            return
        if not self.has_livetime and not self.open and filled is None:  # a run without events
            usual = self.conditions or self.context.usual_conditions
            self.use(observation.conditions or usual)
        assert self.conditions is not None
        filled = filled or OpenSlice.empty(self.conditions)
        if filled.images.zenith is not None:
            self.zenith = filled.images.zenith
        self.conditions = self.conditions.at_zenith(self.zenith)
        alpha = observation.alpha or self.context.analysis.selection.alpha
        piece = OnOffDataset.of_slice(
            start,
            stop,
            filled.on_off,
            alpha,
            livetime,
            self.conditions,
            observation.run is None,
            self.zenith,
        )
        images = ImageSample(
            filled.images.zenith, filled.images.n_outside, filled.images.of_background
        )
        self.steps.append(Slice(observation.name, piece, alpha, images))
        self.has_livetime = True

    def _close_run(self) -> None:
        observation, self.observation = self.observation, None
        if observation is None or self.sliced_until <= observation.start:
            return
        self.has_livetime = False
        closed = RunClosed(
            observation.name,
            observation.start,
            self.sliced_until,
            observation.run,
            observation.unusable,
            # Without run messages, a batch that spans a pause would blur these counts.
            dropped={} if observation.run is None else self.dropped.close_run(),
        )
        self.steps.append(closed)
