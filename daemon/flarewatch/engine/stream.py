"""One stream's intake: it checks each message, and sorts the good events into slices."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct, field

from csea.arrays import Integers, Mask
from flarewatch.engine.clock import FAR_JUMP, MAX_REMEMBERED_IDS, Clock, RecentIds
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.selection import check_baseline, check_energies, conditions_for, score
from flarewatch.engine.slices import OpenSlice
from flarewatch.engine.timeline import Timeline
from flarewatch.engine.watch import Watch
from flarewatch.errors import InputError
from flarewatch.messages import BadData, EndOfInput, Events, Message, RunStart, RunStop, Tick
from flarewatch.records import Record, State, Status


class Stream(Struct, dict=True):
    """
    Attributes:
        run_stopped: When the last announced run ended. Events soon after it belong to no run.
        last_unusable: Why the latest run could not be analysed, if so.
    """

    timeline: Timeline
    clock: Clock = field(default_factory=Clock)
    recent_ids: RecentIds = field(default_factory=RecentIds)
    run_stopped: float = 0.0
    last_unusable: str | None = None

    def __post_init__(self) -> None:
        self._checked: tuple[Context, str] | None = None

    @property
    def context(self) -> Context:
        return self.timeline.context

    @property
    def watch(self) -> Watch:
        return self.timeline.watch

    def check(self, events: Events, context: Context) -> None:
        """Refuse events that are unusable in this context, before anything has changed."""
        if not len(events):
            return
        conditions = self._conditions_for(events, context)
        if conditions.model is None:
            check_energies(events)
        if self._checked != (context, conditions.cells):
            check_baseline(context, conditions)
            self._checked = context, conditions.cells
        full = len(self.recent_ids.ids) > MAX_REMEMBERED_IDS
        if full and events.time.max() <= (self.clock.now or 0):
            raise InputError(
                f"more than {MAX_REMEMBERED_IDS} events within the lateness. Is the clock stuck?"
            )

    def take(self, message: Message) -> Iterator[Record]:
        timeline = self.timeline
        match message:
            case Events():
                for reason, count in message.dropped.items():
                    timeline.dropped.add(reason, count)
                if len(message):
                    yield from self._sort_in(self.clock.believe(message, timeline.dropped))
            case RunStart() if not self._in_run(message.run):
                yield from self._start_run(message)
            case RunStop() if self._in_run(message.run):
                yield from self._stop_run(message)
            case BadData():
                time = max(timeline.sliced_until, message.stop)
                yield from self.watch.detector.discard(self.context, message, time)
            case Tick():
                yield from self._release_held(final=message.idle > FAR_JUMP)
                if self.clock.now is not None:
                    yield from timeline.fall_silent_until(
                        self.clock.now + message.idle - self.context.analysis.windows.lateness
                    )
            case EndOfInput():
                yield from self._release_held(final=True)
                yield from timeline.end_observation()
                yield from self.watch.finish(self.context)

    def status(self) -> Status:
        timeline, episode = self.timeline, self.watch.detector.episode
        state: State = "not observing"
        reason = self.last_unusable
        if timeline.observation is not None and timeline.observation.unusable is not None:
            state = "degraded"
        elif timeline.observation is not None or timeline.open:
            state, reason = self.watch.state(self.context, timeline.sliced_until)
        evidence, threshold = self.watch.evidence(self.context)
        return Status(
            state=state,
            reason=reason,
            clock=self.clock.now,
            in_run=timeline.in_announced_run,
            episode=None if episode is None else episode.id,
            evidence=evidence,
            evidence_threshold=threshold,
            accepted=timeline.accepted,
            dropped=dict(sorted(timeline.dropped.total.items())),
        )

    def _in_run(self, number: int) -> bool:
        return self.timeline.observation is not None and self.timeline.observation.run == number

    def _start_run(self, message: RunStart) -> Iterator[Record]:
        yield from self._release_held(final=True)
        yield from self.timeline.start_run(message)
        assert self.timeline.observation is not None
        self.last_unusable = self.timeline.observation.unusable
        self.clock.now = max(self.clock.now or 0.0, message.start)
        self.recent_ids = RecentIds()  # Many cameras number each run's events from 1.
        detector = self.watch.detector
        detector.has_off_events |= message.alpha is not None
        if message.ra is not None and message.dec is not None:
            detector.position = message.ra, message.dec

    def _stop_run(self, message: RunStop) -> Iterator[Record]:
        held, self.clock.held = self.clock.held, None
        if held is not None:  # Inside a run, no witness is needed.
            inside = held.time < message.stop
            self.timeline.dropped.add("outside any run", np.count_nonzero(~inside))
            yield from self._sort_in(held[inside])
        yield from self.timeline.end_observation(message.stop)
        self.clock.now = self.run_stopped = self.timeline.closed_until
        yield from self.watch.pass_time(self.context, self.run_stopped)

    def _release_held(self, final: bool) -> Iterator[Record]:
        if (events := self.clock.release(self.timeline.dropped, final)) is not None:
            yield from self._sort_in(events)

    def _conditions_for(self, events: Events, context: Context) -> Conditions:
        observation = self.timeline.observation
        return conditions_for(events, context, observation.conditions if observation else None)

    def _sort_in(self, events: Events) -> Iterator[Record]:
        """Take events whose times are credible."""
        timeline, analysis, time = self.timeline, self.context.analysis, events.time
        starts = (np.floor(time / timeline.slice_length) * timeline.slice_length).astype(np.int64)
        in_order = bool((time[1:] >= time[:-1]).all())
        timely = self._timely(events, starts, in_order)
        if not timely.any():
            return
        conditions = self._conditions_for(events, self.context)
        if not timeline.can_adopt(conditions):
            timeline.dropped.add("not like the stream's other events", np.count_nonzero(timely))
            return
        yield from timeline.adopt(conditions)
        wanted = self._usable(events, timely)
        cut = analysis.selection.min_gammaness
        scored = score(events, wanted, conditions, cut, timeline.dropped)
        counted = scored.cell >= 0
        timeline.accepted += int(np.count_nonzero(counted))
        if self.watch.log is not None and counted.any():
            self.watch.log.add(time[counted], events.on[counted], scored.cell[counted])

        # Events that fail a cut still show that the telescope was live.
        rows = np.flatnonzero(timely)
        if not in_order:
            rows = rows[np.argsort(starts[rows], kind="stable")]
        complete_until = timeline.floor(float(time.max()) - analysis.windows.lateness)
        for part in np.split(rows, np.flatnonzero(np.diff(starts[rows])) + 1):
            start = int(starts[part[0]])
            yield from timeline.close_until(min(start, complete_until), more_follow=True)
            if start not in timeline.open:
                timeline.open[start] = OpenSlice.empty(conditions)
            timeline.open[start].add(events, scored, part[counted[part]], conditions)
        yield from timeline.close_until(complete_until, more_follow=True)
        self.recent_ids.forget_before(complete_until - analysis.windows.lateness)

    def _timely(self, events: Events, starts: Integers, in_order: bool) -> Mask:
        """An event is late if its slice would have closed, had each event come by itself."""
        timeline, time = self.timeline, events.time
        timely = time >= timeline.closed_until
        if not in_order:
            closed = np.maximum.accumulate(time) - self.context.analysis.windows.lateness
            timely &= starts + timeline.slice_length > closed
        timeline.dropped.add("late", len(time) - np.count_nonzero(timely))
        if timeline.in_announced_run:
            return timely
        return timeline.dropped.cut(timely, time >= self.run_stopped + FAR_JUMP, "outside any run")

    def _usable(self, events: Events, wanted: Mask) -> Mask:
        """Without repeats, and without the events of bad times."""
        dropped, observation = self.timeline.dropped, self.timeline.observation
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
