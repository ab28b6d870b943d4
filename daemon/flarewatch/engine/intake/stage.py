"""One stream's intake: it checks each message, and sorts the good events into slices."""

import numpy as np
from msgspec import Struct, field

from csea.arrays import Integers, Mask
from flarewatch.data.errors import InputError
from flarewatch.data.messages import BadData, EndOfInput, Events, Message, RunStart, RunStop, Tick
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.intake.clock import FAR_JUMP, MAX_REMEMBERED_IDS, Clock, RecentIds
from flarewatch.engine.intake.selection import check_energies, conditions_for, score
from flarewatch.engine.intake.slicer import Slicer
from flarewatch.engine.intake.slices import OpenSlice
from flarewatch.engine.steps import Disowned, EventsCounted, InputEnded, Step, TimePassed


class Intake(Struct):
    """One stream's clock, runs and open slices.

    Attributes:
        run_stopped: When the last announced run ended. Events soon after it belong to no run.
        problem: Why the latest run could not be analysed, if so.
    """

    slicer: Slicer = field(default_factory=Slicer)
    clock: Clock = field(default_factory=Clock)
    recent_ids: RecentIds = field(default_factory=RecentIds)
    run_stopped: float = 0.0
    problem: str | None = None

    @property
    def now(self) -> float | None:
        return self.clock.now

    @property
    def in_run(self) -> bool:
        return self.slicer.in_announced_run

    @property
    def observing(self) -> bool:
        return self.slicer.observation is not None or bool(self.slicer.open)

    @property
    def blind(self) -> bool:
        return self.slicer.observation is not None and self.slicer.observation.unusable is not None

    @property
    def sliced_until(self) -> float:
        return self.slicer.sliced_until

    @property
    def accepted(self) -> int:
        return self.slicer.accepted

    @property
    def dropped_by_reason(self) -> dict[str, int]:
        return dict(sorted(self.slicer.dropped.total.items()))

    @property
    def context(self) -> Context:
        return self.slicer.context

    def end_of_events(self, context: Context) -> float:
        self.slicer.attach(context)
        return self.slicer.end_of_events

    def forget_cells(self) -> None:
        self.slicer.drop_open("scored by an earlier model")
        self.slicer.forget_cells()

    def check(self, context: Context, events: Events) -> Conditions:
        """How these events would be analysed. Raises `InputError` if they cannot be."""
        conditions = self._conditions_for(events, context)
        if conditions.model is None:
            check_energies(events)
        full = len(self.recent_ids.ids) > MAX_REMEMBERED_IDS
        if full and events.time.max() <= (self.clock.now or 0):
            raise InputError(
                f"more than {MAX_REMEMBERED_IDS} events within the lateness. Is the clock stuck?"
            )
        return conditions

    def update(self, context: Context, message: Message) -> list[Step]:
        slicer = self.slicer
        slicer.attach(context)
        slicer.steps = []
        match message:
            case Events():
                for reason, count in message.dropped.items():
                    slicer.dropped.add(reason, count)
                if len(message):
                    self._sort_in(self.clock.accept(message, slicer.dropped))
            case RunStart() if not self._in_run(message.run):
                self._start_run(message)
            case RunStop() if self._in_run(message.run):
                self._stop_run(message)
            case BadData():
                time = max(slicer.sliced_until, message.stop)
                slicer.steps.append(Disowned(message.start, message.stop, message.reason, time))
            case Tick():
                self._release_held(final=message.idle > FAR_JUMP)
                if self.clock.now is not None:
                    slicer.fall_silent_until(
                        self.clock.now + message.idle - self.context.analysis.windows.lateness
                    )
            case EndOfInput():
                self._release_held(final=True)
                slicer.end_observation()
                slicer.steps.append(InputEnded())
        return slicer.steps

    def _in_run(self, number: int) -> bool:
        return self.slicer.observation is not None and self.slicer.observation.run == number

    def _start_run(self, message: RunStart) -> None:
        self._release_held(final=True)
        self.slicer.start_run(message)
        assert self.slicer.observation is not None
        self.problem = self.slicer.observation.unusable
        self.clock.now = max(self.clock.now or 0.0, message.start)
        self.recent_ids = RecentIds()  # Many cameras number each run's events from 1.

    def _stop_run(self, message: RunStop) -> None:
        held, self.clock.held = self.clock.held, None
        if held is not None:  # Inside a run, no witness is needed.
            inside = held.time < message.stop
            self.slicer.dropped.add("outside any run", np.count_nonzero(~inside))
            self._sort_in(held[inside])
        self.slicer.end_observation(message.stop)
        self.clock.now = self.run_stopped = self.slicer.closed_until
        self.slicer.steps.append(TimePassed(self.run_stopped))

    def _release_held(self, final: bool) -> None:
        if (events := self.clock.release(self.slicer.dropped, final)) is not None:
            self._sort_in(events)

    def _conditions_for(self, events: Events, context: Context) -> Conditions:
        observation = self.slicer.observation
        return conditions_for(events, context, observation.conditions if observation else None)

    def _sort_in(self, events: Events) -> None:
        """Take events whose times are credible."""
        slicer, analysis, time = self.slicer, self.context.analysis, events.time
        starts = (np.floor(time / slicer.slice_length) * slicer.slice_length).astype(np.int64)
        in_order = bool((time[1:] >= time[:-1]).all())
        timely = self._timely(events, starts, in_order)
        if not timely.any():
            return
        conditions = self._conditions_for(events, self.context)
        if not slicer.can_use(conditions):
            slicer.dropped.add("not like the stream's other events", np.count_nonzero(timely))
            return
        slicer.use(conditions)
        wanted = self._usable(events, timely)
        cut = analysis.selection.min_gammaness
        scored = score(events, wanted, conditions, cut, slicer.dropped)
        counted = scored.cell >= 0
        slicer.accepted += int(np.count_nonzero(counted))
        if counted.any():
            slicer.steps.append(
                EventsCounted(time[counted], events.on[counted], scored.cell[counted])
            )

        # Events that fail a cut still show that the telescope was live.
        rows = np.flatnonzero(timely)
        if not in_order:
            rows = rows[np.argsort(starts[rows], kind="stable")]
        complete_until = slicer.floor(float(time.max()) - analysis.windows.lateness)
        for part in np.split(rows, np.flatnonzero(np.diff(starts[rows])) + 1):
            start = int(starts[part[0]])
            slicer.close_until(min(start, complete_until), more_follow=True)
            if start not in slicer.open:
                slicer.open[start] = OpenSlice.empty(conditions)
            slicer.open[start].add(events, scored, part[counted[part]], conditions)
        slicer.close_until(complete_until, more_follow=True)
        self.recent_ids.forget_before(complete_until - analysis.windows.lateness)

    def _timely(self, events: Events, starts: Integers, in_order: bool) -> Mask:
        """An event is late if its slice would have closed, had each event come by itself."""
        slicer, time = self.slicer, events.time
        timely = time >= slicer.closed_until
        if not in_order:
            closed = np.maximum.accumulate(time) - self.context.analysis.windows.lateness
            timely &= starts + slicer.slice_length > closed
        slicer.dropped.add("late", len(time) - np.count_nonzero(timely))
        if slicer.in_announced_run:
            return timely
        return slicer.dropped.cut(timely, time >= self.run_stopped + FAR_JUMP, "outside any run")

    def _usable(self, events: Events, wanted: Mask) -> Mask:
        """Without repeats, and without the events of bad times."""
        dropped, observation = self.slicer.dropped, self.slicer.observation
        if events.event_id is not None:
            lateness, new = self.context.analysis.windows.lateness, np.ones_like(wanted)
            ids, times = events.event_id[wanted], events.time[wanted]
            new[wanted] = ~self.recent_ids.repeats(ids, times, within=lateness)
            wanted = dropped.cut(wanted, new, "repeated")
        if observation is not None and observation.unusable is not None:
            return dropped.cut(wanted, ~wanted, "unusable run")
        if observation is not None and observation.gaps:
            return dropped.cut(wanted, ~observation.in_gap(events.time), "outside the good times")
        return wanted
