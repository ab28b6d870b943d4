"""One stream's live time: it keeps slices open, and hands each to the `Watch` when complete."""

import math
from collections.abc import Iterator

from msgspec import Struct, field

from flarewatch.engine.clock import FAR_JUMP
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.dropped import Dropped
from flarewatch.engine.observation import Observation, Spacing
from flarewatch.engine.slices import OpenSlice
from flarewatch.engine.tally import Tally
from flarewatch.engine.watch import Watch
from flarewatch.engine.windows import NIGHT_GAP, slice_length
from flarewatch.messages import RunStart
from flarewatch.records import Record


class Timeline(Struct, dict=True):
    """
    Attributes:
        zenith: Of the latest slice that had one.
        open: Slices that still take events, by their start.
        closed_until: Events before this time are late.
        sliced_until: The end of the last slice that was handed on.
    """

    watch: Watch
    spacing: Spacing = field(default_factory=Spacing)
    observation: Observation | None = None
    conditions: Conditions | None = None
    zenith: float | None = None
    open: dict[int, OpenSlice] = {}
    closed_until: float = 0.0
    sliced_until: float = 0.0
    accepted: int = 0
    dropped: Dropped = field(default_factory=Dropped)

    def attach(self, context: Context) -> None:
        self.context = context
        self.slice_length = slice_length(context.analysis.windows)

    @property
    def in_announced_run(self) -> bool:
        return self.observation is not None and self.observation.run is not None

    @property
    def end_of_events(self) -> float:
        return max(self.open) + self.slice_length if self.open else self.sliced_until

    def floor(self, time: float) -> float:
        return time // self.slice_length * self.slice_length

    def start_run(self, message: RunStart) -> Iterator[Record]:
        yield from self.close_until(min(self.end_of_events, message.start))
        yield from self._close_run()
        start = max(message.start, self.closed_until)
        yield from self.watch.pass_time(self.context, start)
        self.observation = Observation.of(message, start)
        self.closed_until = self.sliced_until = start

    def end_observation(self, stop: float = math.inf) -> Iterator[Record]:
        """End it at `stop` if that is credible, and else where the events end."""
        credible = stop - self.sliced_until < NIGHT_GAP
        yield from self.close_until(stop if credible else self.end_of_events)
        self.drop_open("outside any run")
        yield from self._close_run()

    def fall_silent_until(self, time: float) -> Iterator[Record]:
        """Close what the silence has settled. A backlog that follows is not made late by it."""
        yield from self.close_until(min(self.floor(time), self.end_of_events))
        if time - self.sliced_until > self._longest_live_gap():
            yield from self.end_observation()
        if self.observation is None:
            yield from self.watch.pass_time(self.context, time)

    def close_until(self, time: float, more_follow: bool = False) -> Iterator[Record]:
        """Hand on all slices that start before `time`; the last is cut short there."""
        while self.open and (start := min(self.open)) < time:
            yield from self._bridge_gap(start)
            yield from self._hand_on(self.open.pop(start), min(start + self.slice_length, time))
        # An event after an hour's silence shows that a run's end was lost, not that it went on.
        if self.in_announced_run and not (more_follow and time - self.sliced_until > FAR_JUMP):
            yield from self._hand_on_empty(time)
        self.closed_until = max(self.closed_until, time)

    def drop_open(self, reason: str) -> None:
        lost = sum(int(piece.on_off.sum()) for piece in self.open.values())
        self.dropped.add(reason, lost)
        self.accepted -= lost
        self.open = {}

    def can_adopt(self, conditions: Conditions) -> bool:
        """The meaning of the cells can change only between observations."""
        same = self.conditions is None or self.conditions.cells == conditions.cells
        return same or not (self.open or self.watch.run)

    def adopt(self, conditions: Conditions) -> Iterator[Record]:
        if self.conditions is not None and self.conditions.cells != conditions.cells:
            yield from self.watch.close_window(self.context)
            self.forget_cells()
        if self.conditions is None or conditions.model is None:  # A model's follow the zenith.
            self.conditions = conditions

    def forget_cells(self) -> None:
        self.conditions = self.watch.run = None
        self.watch.restart_windows(self.context)
        self.watch.detector.new_cells()

    def _longest_live_gap(self) -> float:
        return FAR_JUMP if self.in_announced_run else self.spacing.longest_live_gap

    def _bridge_gap(self, start: float) -> Iterator[Record]:
        """Get to a slice with events: through live time, or by beginning a new observation."""
        gap = max(start - self.sliced_until, 0)
        if gap > self._longest_live_gap():
            yield from self._close_run()
        if gap < NIGHT_GAP:
            self.spacing.note(gap)
        if self.observation is None:
            self.sliced_until = max(float(start), self.sliced_until)
            self.observation = Observation(self.sliced_until)
        yield from self._hand_on_empty(start)

    def _hand_on_empty(self, until: float) -> Iterator[Record]:
        while self.sliced_until < until:
            yield from self._hand_on(
                None, min(self.floor(self.sliced_until) + self.slice_length, until)
            )

    def _hand_on(self, filled: OpenSlice | None, stop: float) -> Iterator[Record]:
        observation, start, self.sliced_until = self.observation, self.sliced_until, stop
        assert observation is not None
        livetime = observation.livetime(start, stop)
        if livetime < 1e-6:
            return
        if self.watch.run is None and not self.open and filled is None:  # a run without events
            usual = self.conditions or self.context.usual_conditions
            yield from self.adopt(observation.conditions or usual)
        assert self.conditions is not None
        filled = filled or OpenSlice.empty(self.conditions)
        if filled.images.zenith is not None:
            self.zenith = filled.images.zenith
        self.conditions = self.conditions.at_zenith(self.zenith)
        alpha = observation.alpha or self.context.analysis.selection.alpha
        piece = Tally.of_slice(
            start,
            stop,
            filled.on_off,
            alpha,
            livetime,
            self.conditions,
            observation.run is None,
            self.zenith,
        )
        yield from self.watch.see(self.context, piece, alpha, filled.images)

    def _close_run(self) -> Iterator[Record]:
        observation, self.observation = self.observation, None
        if observation is None or self.sliced_until <= observation.start:
            return
        yield self.watch.close_run(
            self.context,
            observation.start,
            self.sliced_until,
            observation.unusable,
            run=observation.run,
            # Without run messages, a batch that spans a pause would blur these counts.
            dropped={} if observation.run is None else self.dropped.close_run(),
        )
