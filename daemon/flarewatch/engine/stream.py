"""One stream's timeline: it sorts events into slices, and hands complete ones to the `Watch`."""

import math
from collections.abc import Generator, Iterator

import numpy as np
from msgspec import Struct, field

from csea.arrays import Floats, Mask
from flarewatch.engine.clock import FAR_JUMP, Clock, RecentIds
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.dropped import Dropped
from flarewatch.engine.observation import Observation, Spacing
from flarewatch.engine.selection import check_baseline, check_energies, conditions_for, score
from flarewatch.engine.slices import OpenSlice
from flarewatch.engine.tally import Tally
from flarewatch.engine.watch import Watch
from flarewatch.engine.windows import NIGHT_GAP, slice_length
from flarewatch.messages import Events, RunStart, RunStop
from flarewatch.records import Record


class Stream(Struct, dict=True):
    """
    Attributes:
        open: Slices that still take events, by their start.
        closed_until: Events before this time are late.
        sliced_until: The end of the last slice that was handed on.
        run_stopped: When the last announced run ended. Events soon after it belong to no run.
        last_unusable: Why the latest run could not be analysed, if so.
    """

    watch: Watch
    clock: Clock = field(default_factory=Clock)
    recent_ids: RecentIds = field(default_factory=RecentIds)
    spacing: Spacing = field(default_factory=Spacing)
    observation: Observation | None = None
    conditions: Conditions | None = None
    open: dict[int, OpenSlice] = {}
    closed_until: float = 0.0
    sliced_until: float = 0.0
    run_stopped: float = 0.0
    last_unusable: str | None = None
    accepted: int = 0
    dropped: Dropped = field(default_factory=Dropped)

    def attach(self, context: Context) -> None:
        self.context = context
        self._slice = slice_length(context.analysis.windows)
        self._checked: tuple[Context, str] | None = None

    @property
    def in_announced_run(self) -> bool:
        return self.observation is not None and self.observation.run is not None

    # Messages

    def check(self, events: Events, context: Context | None = None) -> None:
        """Refuse unusable events before anything has changed; `context` may be about to apply."""
        if len(events):
            context = context or self.context
            conditions = conditions_for(events, context, self._of_run())
            if conditions.model is None:
                check_energies(events)
            if self._checked != (context, conditions.cells):
                check_baseline(context, conditions)
                self._checked = context, conditions.cells

    def take_events(self, events: Events) -> Iterator[Record]:
        for reason, count in events.dropped.items():
            self.dropped.add(reason, count)
        if len(events):
            newest = self.clock.now
            yield from self._sort_in(self.clock.believe(events, self.dropped), newest)

    def start_run(self, message: RunStart) -> Iterator[Record]:
        yield from self.release_held(final=True)
        yield from self.end_observation(limit=message.start)
        start = max(message.start, self.closed_until, self.sliced_until)
        yield from self.watch.pass_time(self.context, start)
        self.observation = Observation.of(message, start)
        self.last_unusable = self.observation.unusable
        self.closed_until = self.sliced_until = start
        self.clock.now = max(self.clock.now or 0.0, start)
        self.recent_ids = RecentIds()  # Many cameras number each run's events from 1.
        detector = self.watch.detector
        detector.has_off_events |= message.alpha is not None
        if message.ra is not None and message.dec is not None:
            detector.position = message.ra, message.dec

    def stop_run(self, message: RunStop) -> Iterator[Record]:
        if self.observation is None or self.observation.run != message.run:
            return
        held, self.clock.held = self.clock.held, None
        if held is not None:  # Inside a run, no witness is needed.
            inside = held.time < message.stop
            self.dropped.add("outside any run", np.count_nonzero(~inside))
            yield from self._sort_in(held[inside], self.clock.now)
        credible = message.stop - self.sliced_until < NIGHT_GAP
        yield from self.end_observation(stop=message.stop if credible else None)
        self.run_stopped = self.closed_until
        yield from self.watch.pass_time(self.context, self.closed_until)

    def idle(self, seconds: float) -> Iterator[Record]:
        """Close what the silence has settled. A backlog that follows is not made late by it."""
        yield from self.release_held(final=seconds > FAR_JUMP)
        if self.clock.now is None:
            return
        time = self.clock.now + seconds - self.context.analysis.windows.lateness
        yield from self._close_until(min(self._floor(time), self._end_of_events()))
        if self.observation is not None and time - self.sliced_until > self._longest_live_gap():
            yield from self.end_observation()
        if self.observation is None:
            yield from self.watch.pass_time(self.context, time)

    def finish(self) -> Iterator[Record]:
        yield from self.release_held(final=True)
        yield from self.end_observation()
        yield from self.watch.close_window(self.context)
        if self.watch.log is not None:
            self.watch.log.flush()

    def release_held(self, final: bool) -> Iterator[Record]:
        newest = self.clock.now
        if (events := self.clock.release(self.dropped, final)) is not None:
            yield from self._sort_in(events, newest)

    def end_observation(
        self, stop: float | None = None, limit: float = math.inf
    ) -> Iterator[Record]:
        """End it at `stop`, or else where the events end, but not after `limit`."""
        stop = min(self._end_of_events(), limit) if stop is None else stop
        yield from self._close_until(stop)
        if limit == math.inf:
            self.drop_open("outside any run")
        yield from self._close_run()

    def drop_open(self, reason: str) -> None:
        lost = sum(int(piece.on_off.sum()) for piece in self.open.values())
        self.dropped.add(reason, lost)
        self.accepted -= lost
        self.open = {}

    # From events to slices

    def _of_run(self) -> Conditions | None:
        return None if self.observation is None else self.observation.conditions

    def _sort_in(self, events: Events, newest: float | None) -> Iterator[Record]:
        """Take credible events; `newest` is the clock before them."""
        if not len(events):
            return
        lateness = self.context.analysis.windows.lateness
        time = events.time
        starts = (np.floor(time / self._slice) * self._slice).astype(np.int64)
        in_order = bool((time[1:] >= time[:-1]).all())
        latest = time if in_order else np.maximum.accumulate(time)
        watermark = self._floor(max(float(latest[-1]), newest or 0.0) - lateness)

        timely = time >= self.closed_until
        if not in_order:
            timely &= starts + self._slice > latest - lateness
        timely = self.dropped.cut(np.ones(len(time), dtype=bool), timely, "late")
        if not self.in_announced_run:
            timely = self.dropped.cut(
                timely, time >= self.run_stopped + FAR_JUMP, "outside any run"
            )
        if not timely.any():
            return
        conditions = conditions_for(events, self.context, self._of_run())
        if not (yield from self._adopt(conditions)):
            self.dropped.add("not like the stream's other events", np.count_nonzero(timely))
            return
        wanted = self._in_good_time(self._not_repeated(events, timely), time)
        selection = self.context.analysis.selection
        scored = score(events, wanted, conditions, selection.min_gammaness, self.dropped)
        counted = scored.cell >= 0
        self.accepted += int(np.count_nonzero(counted))
        if self.watch.log is not None and counted.any():
            self.watch.log.add(time[counted], events.on[counted], scored.cell[counted])

        # Events that fail a cut still show that the telescope was live.
        rows = np.flatnonzero(timely)
        if not in_order:
            rows = rows[np.argsort(starts[rows], kind="stable")]
        for part in np.split(rows, np.flatnonzero(np.diff(starts[rows])) + 1):
            start = int(starts[part[0]])
            yield from self._close_until(min(start, watermark), more_follow=True)
            if start not in self.open:
                self.open[start] = OpenSlice.empty(conditions)
            self.open[start].add(events, scored, part[counted[part]], conditions)
        yield from self._close_until(watermark, more_follow=True)
        self.recent_ids.forget_before(watermark - lateness)

    def _not_repeated(self, events: Events, wanted: Mask) -> Mask:
        if events.event_id is None:
            return wanted
        lateness = self.context.analysis.windows.lateness
        new = np.ones(len(events), dtype=bool)
        new[wanted] = ~self.recent_ids.repeats(
            events.event_id[wanted], events.time[wanted], lateness
        )
        return self.dropped.cut(wanted, new, "repeated")

    def _in_good_time(self, wanted: Mask, time: Floats) -> Mask:
        if self.observation is not None and self.observation.unusable is not None:
            return self.dropped.cut(wanted, ~wanted, "unusable run")
        if self.observation is not None and self.observation.gaps:
            return self.dropped.cut(
                wanted, ~self.observation.in_gap(time), "outside the good times"
            )
        return wanted

    def _adopt(self, conditions: Conditions) -> Generator[Record, None, bool]:
        """Take up these conditions, unless other cells are in use right now."""
        if self.conditions is not None and self.conditions.cells != conditions.cells:
            if self.open or self.watch.run is not None:
                return False
            yield from self.watch.close_window(self.context)
            self.change_cells()
        if self.conditions is None or conditions.model is None:
            self.conditions = conditions
        return True

    def change_cells(self) -> None:
        self.conditions = self.watch.run = None
        self.watch.restart_windows(self.context)
        self.watch.detector.new_cells()

    # From slices to the watch

    def _floor(self, time: float) -> float:
        return time // self._slice * self._slice

    def _end_of_events(self) -> float:
        return max(self.open) + self._slice if self.open else self.sliced_until

    def _longest_live_gap(self) -> float:
        return FAR_JUMP if self.in_announced_run else self.spacing.longest_live_gap

    def _close_until(self, time: float, more_follow: bool = False) -> Iterator[Record]:
        """Hand on all slices that start before `time`; the last is cut short there."""
        while self.open and (start := min(self.open)) < time:
            yield from self._bridge_gap(start)
            yield from self._hand_on(self.open.pop(start), min(start + self._slice, time))
        # An event after an hour's silence shows that a run's end was lost, not that it went on.
        if self.in_announced_run and not (more_follow and time - self.sliced_until > FAR_JUMP):
            yield from self._hand_on_empty(time)
        self.closed_until = max(self.closed_until, time)

    def _bridge_gap(self, start: float) -> Iterator[Record]:
        """Get to a slice with events: through live time, or by beginning a new observation."""
        gap = max(start - self.sliced_until, 0)
        if self.observation is not None and gap > self._longest_live_gap():
            yield from self._close_run()
        if gap < NIGHT_GAP:
            self.spacing.note(gap)
        if self.observation is None:
            self.sliced_until = max(start, self.sliced_until)
            self.observation = Observation(self.sliced_until)
        yield from self._hand_on_empty(start)

    def _hand_on_empty(self, until: float) -> Iterator[Record]:
        while self.sliced_until < until:
            yield from self._hand_on(None, min(self._floor(self.sliced_until) + self._slice, until))

    def _hand_on(self, filled: OpenSlice | None, stop: float) -> Iterator[Record]:
        observation, start, self.sliced_until = self.observation, self.sliced_until, stop
        assert observation is not None
        livetime = observation.livetime(start, stop)
        if livetime < 1e-6:
            return
        if self.watch.run is None and not self.open and filled is None:  # a run without events
            yield from self._adopt(
                observation.conditions or self.conditions or self.context.usual_conditions
            )
        assert self.conditions is not None
        filled = filled or OpenSlice.empty(self.conditions)
        self.conditions = self.conditions.at_zenith(filled.images.zenith)
        alpha = observation.alpha or self.context.analysis.selection.alpha
        estimated = observation.run is None
        piece = Tally.of_slice(
            start, stop, filled.on_off, alpha, livetime, self.conditions, estimated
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
