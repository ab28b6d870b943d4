"""The intake of one stream: messages in, steps out.

Only an event that leaves the current stretch of a few seconds can change anything but counts. The
events up to the next such one are counted together, and so batching cannot change a result.
"""

import math
from collections import Counter

import numpy as np
from msgspec import Struct, field

from flarewatch.data import messages
from flarewatch.data.errors import InputError
from flarewatch.data.messages import EARLIEST_TIME, LATEST_TIME, Events, Message
from flarewatch.engine import steps
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.intake.batch import Batch
from flarewatch.engine.intake.coverage import Interval
from flarewatch.engine.intake.livetime import SHORTEST_PAUSE, Verdict
from flarewatch.engine.intake.observation import LONGEST_SILENCE, Observation
from flarewatch.engine.intake.recent import MAX_REMEMBERED
from flarewatch.engine.intake.selection import CUTS, Scored, conditions_for
from flarewatch.engine.intake.sequence import NEAR, EventSequence
from flarewatch.engine.intake.sequences import Sequences
from flarewatch.engine.intake.slicer import Slicer
from flarewatch.engine.intake.slices import OFF, ON, OpenSlice, Rows, add_to_slices
from flarewatch.engine.intake.watermark import LONGEST_WAIT

MAX_OPEN_RUNS = 8
TICK_SPACING = 1.3  # the most by which a silence exceeds the last tick's
MARKER_MISSED = 5.0  # seconds after which an event that has not come again will not

WAIT_FOR_LAGGARDS = 120.0
"""Seconds of silence after which the missing events of one region are given up."""


class Intake(Struct, dict=True):
    """It tells the time from one stream's messages, and sorts the events into slices.

    Attributes:
        idle: The silence that the latest tick reported, until an event comes.
        previous: The time of the latest event.
        unmatched_since: From when the latest events, which fell into live time, have been looked
            through for its markers.
        unread: Events that an earlier release had put aside.
    """

    sequences: Sequences = field(default_factory=Sequences)
    idle: float = 0.0
    previous: float = 0.0
    unmatched_since: float = 0.0
    unread: Events | None = None

    def __post_init__(self) -> None:
        self.keep_events = False

    @property
    def slicer(self) -> Slicer:
        return self.sequences.slicer

    @property
    def now(self) -> float | None:
        starts = (run.start for run in self.slicer.observations.open_runs)
        return self.sequences.now or min(starts, default=None)

    @property
    def in_run(self) -> bool:
        return bool(self.slicer.observations.open_runs)

    @property
    def observing(self) -> bool:
        return self.in_run or any(sequence.confirmed for sequence in self.sequences.open)

    @property
    def problem(self) -> str | None:
        """Why the latest time was not live."""
        runs = self.slicer.observations.open_runs
        return runs[-1].unusable if runs and runs[-1].unusable else self.slicer.problem

    def counts(self) -> tuple[int, dict[str, int]]:
        """The accepted events, and the dropped ones by reason. Tentative ones are neither."""
        accepted, dropped = self.slicer.accepted, Counter(self.slicer.dropped.total)
        pending = [self.sequences.late, *(s.open for s in self.sequences.open if s.confirmed)]
        for piece in (piece for slices in pending for piece in slices.values()):
            cut = piece.cut
            accepted += sum(piece.seen) - sum(cut)
            if any(cut):
                dropped.update(dict(zip(CUTS, cut, strict=True)))
        return accepted, dict(sorted((+dropped).items()))

    def check(self, context: Context, events: Events) -> Conditions:
        """How these events would be analysed. Raises `InputError` if they cannot be."""
        last = float(events.time[-1])
        if self.sequences.recent.size > MAX_REMEMBERED and last <= self.sequences.recent.newest:
            raise InputError(
                f"more than {MAX_REMEMBERED} events within a few seconds. Is the clock stuck?"
            )
        observations = self.slicer.observations
        of_run = observations.conditions_at(last) or observations.conditions_at(events.time.item(0))
        return conditions_for(events, context, of_run)

    def update(self, context: Context, message: Message) -> list[steps.Step]:
        made = self.slicer.begin(context)
        if self.unread is not None:
            events, self.unread = self.unread, None
            self._sort_in(events)
        match message:
            case Events():
                self._sort_in(message)
            case messages.RunStart():
                self._start_run(message)
            case messages.RunStop():
                self._stop_run(message)
            case messages.BadData():
                self._disown(message)
            case messages.Tick():
                self._fall_silent(message.idle)
            case messages.EndOfInput():
                self._finish()
                made.append(steps.InputEnded())
        return made

    def finish(self, context: Context) -> list[steps.Step]:
        """Close all that is open, as before a change of model."""
        made = self.slicer.begin(context)
        self._finish()
        return made

    def forget_cells(self, context: Context) -> None:
        """Drop the counts of a model that is gone."""
        slicer, sequences = self.slicer, self.sequences
        slicer.begin(context)
        for slices in (sequences.late, *(sequence.open for sequence in sequences.open)):
            while slices:
                slicer.discard(slices.popitem()[1], "scored by an earlier model")
        for sequence in sequences.open:
            sequence.conditions = context.usual_conditions
        slicer.coverage.forget_events(-math.inf, math.inf)
        slicer.conditions = None

    def _start_run(self, message: messages.RunStart) -> None:
        sequences, observations = self.sequences, self.slicer.observations
        runs = observations.open_runs
        if any(run.run == message.run and abs(run.start - message.start) < NEAR for run in runs):
            return
        if len(runs) >= MAX_OPEN_RUNS:
            sequences.close_run(min(runs, key=lambda run: run.has_livetime))
        for sequence in sequences.in_time_order():
            if sequence.front >= message.start:
                self._cut_short(sequence, message.start)
        self.slicer.open(observations.announce(message))
        self.slicer.problem = None

    def _cut_short(self, sequence: EventSequence, start: float) -> None:
        """A run is announced after its first events: it takes over at the next slice."""
        observation = self.sequences.observation(sequence)
        if sequence.confirmed and observation.start < start > sequence.front - LONGEST_SILENCE:
            self.sequences.finish(sequence)

    def _stop_run(self, message: messages.RunStop) -> None:
        sequences, slicer = self.sequences, self.slicer
        for run in slicer.observations.open_runs:
            if run.run != message.run:
                continue
            own = [sequence for sequence in sequences.open if sequence.observation == run.name]
            run.stop = message.stop if message.stop > run.start else max(run.until, run.start)
            for sequence in own:
                if not sequence.confirmed and sequence.front < run.stop:
                    sequences.confirm(sequence)
            if not any(self._awaits_laggards(sequence) for sequence in sequences.open):
                sequences.close_run(run)
                if run.until > run.start and run.until >= slicer.sliced_until:
                    slicer.steps.append(steps.TimePassed(run.until))

    def _awaits_laggards(self, sequence: EventSequence) -> bool:
        """Hand on what is complete. Are the events of one region still behind after that?"""
        if not sequence.confirmed or self.sequences.observation(sequence).stop == math.inf:
            return False
        slicer, front = self.slicer, sequence.front
        if slicer.delays.disorder > slicer.context.analysis.windows.lateness:
            return True
        end = slicer.grid_of(sequence).stop(front)
        self.sequences.slice_until(sequence, end, end)
        has_off = slicer.livetime.has_off or self.sequences.observation(sequence).alpha is not None
        return has_off and sequence.sliced_until < min(end, self.sequences.end_of(sequence))

    def _disown(self, bad: messages.BadData) -> None:
        """Slices that are still open lose their live time; the later stages see to the others."""
        sequences, slicer = self.sequences, self.slicer
        sequences.release_late()
        for sequence in sequences.open:
            grid, observation = slicer.grid_of(sequence), sequences.observation(sequence)
            start = max(grid.start(bad.start), sequence.sliced_until)
            stop = grid.stop(min(math.nextafter(bad.stop, 0), sequence.front))
            if start < stop and observation.good_seconds(start, stop) > 0:
                others = [gap for gap in observation.gaps if gap[1] <= start or gap[0] >= stop]
                edges = [
                    start,
                    stop,
                    *(t for gap in observation.gaps if gap not in others for t in gap),
                ]
                observation.gaps = (*others, (min(edges), max(edges)))
        time = max(slicer.sliced_until, bad.stop)
        slicer.steps.append(steps.Disowned(bad.start, bad.stop, bad.reason, time))

    def _fall_silent(self, idle: float) -> None:
        """Close what the silence has settled. A backlog that follows is not made late by it."""
        sequences, slicer, self.idle = self.sequences, self.slicer, idle
        lateness = slicer.delays.lateness(slicer.context.analysis.windows.lateness)
        silent = idle - lateness - slicer.delays.patience
        sequences.release_late()
        could_resume = any(sequence.confirmed for sequence in sequences.open)
        if silent > could_resume * slicer.livetime.longest_lull():
            sequences.settle()
        for sequence in sequences.in_time_order():
            if sequence.confirmed:
                self._close_after_silence(sequence, idle - lateness, silent)
        if silent > LONGEST_SILENCE:
            self._finish()
        if sequences.now is not None and silent > 0 and not self.observing:
            slicer.steps.append(steps.TimePassed(sequences.now + silent))

    def _close_after_silence(self, sequence: EventSequence, quiet: float, silent: float) -> None:
        """`silent` is `quiet` without the pauses that are usual for the producer."""
        sequences, slicer, front = self.sequences, self.slicer, sequence.front
        last = slicer.grid_of(sequence).stop(front)
        until = min(front + max(min(quiet, 0), silent), last)
        sequences.slice_until(sequence, until, front + max(silent, 0))
        observation, lull = sequences.observation(sequence), slicer.livetime.longest_lull()
        held = sequence.sliced_until < min(last, sequences.end_of(sequence))
        if held and silent < WAIT_FOR_LAGGARDS and slicer.livetime.has_off:
            return
        if observation.stop < math.inf and silent > 0:
            sequences.close_run(observation)
        elif silent > SHORTEST_PAUSE + lull and observation.run is None:
            sequences.finish(sequence)
        elif silent > SHORTEST_PAUSE + lull and not held:
            slicer.problem = Verdict.NO_EVENTS.value

    def _finish(self) -> None:
        sequences = self.sequences
        sequences.settle()
        for sequence in sequences.in_time_order():
            sequences.finish(sequence)
        for run in self.slicer.observations.open_runs:
            sequences.close_run(run)
        sequences.release_late()

    def _sort_in(self, events: Events) -> None:
        slicer = self.slicer
        for reason, count in events.dropped.items():
            slicer.dropped.add(reason, count)
        possible = (events.time >= EARLIEST_TIME) & (events.time < LATEST_TIME)
        slicer.dropped.add("impossible time", len(events) - np.count_nonzero(possible))
        if events.ra is not None and events.dec is not None:
            # Without its pointing the telescope is blind, so these are no sign of live time.
            placed = np.isfinite(events.ra) & (np.abs(events.dec) <= 90)
            slicer.dropped.add("no direction", np.count_nonzero(possible & ~placed))
            possible &= placed
        if not possible.all():
            events = events[possible]
        if not len(events):
            return
        idle, self.idle = self.idle, 0.0
        if idle:
            # Event time has advanced less than the wall clock: these events were held back.
            ahead = float(events.time[0]) - (self.sequences.now or math.inf)
            if -NEAR < ahead < idle - slicer.context.analysis.windows.lateness:
                slicer.delays.note_silence(idle)
        cut = slicer.context.analysis.selection.min_gammaness
        batch, row = Batch(events, self.sequences.recent, cut), 0
        while row < len(events):
            time = events.time.item(row)
            if (interval := slicer.coverage.at(time)) is None:
                row = self._take_timely(batch, row, time, 0.0 if row else idle)
            else:
                row = self._take_late(batch, row, time, interval)

    def _take_timely(self, batch: Batch, row: int, time: float, idle: float) -> int:
        """Count the events from `row` on that need no further decision. Returns the next row."""
        sequences, slicer = self.sequences, self.slicer
        sequence = sequences.find(time)
        if sequence is None:
            conditions = batch.conditions(slicer.context, slicer.observations.conditions_at(time))
            sequence = sequences.begin(time, conditions, batch.directions)
            # A jump is true if the wall clock has made it too. Ticks tell that only roughly.
            ahead = time - (sequences.now or math.inf)
            if NEAR < ahead < TICK_SPACING * idle and not sequences.observation(sequence).notes:
                sequence = sequences.confirm(sequence)
        if sequence.alone_since == math.inf:
            sequence.alone_since = time
        if time >= sequence.due:
            region = ON if batch.events.on[row] and not batch.directions else OFF
            sequence = sequences.advance(sequence, region, time)
        stop = min(sequence.due, sequences.end_of(sequence))
        end = batch.end_of_stretch(row, sequence.sliced_until, stop)
        observation = sequences.observation(sequence)
        if self._is_like(batch, sequence.conditions, sequence.directions, observation):
            scored = batch.scored(sequence.conditions, observation)
            self._count(batch, scored, row, end, sequence, sequence.open)
        else:
            slicer.dropped.add("not like the stream's other events", end - row)
        if sequence.confirmed:
            sequence.overtaken, sequences.now = 0.0, sequence.front
        self.previous = self.unmatched_since = batch.time.item(end - 1)
        return end

    def _take_late(self, batch: Batch, row: int, time: float, interval: Interval) -> int:
        """Likewise for events in time that has been handed on. They count if they are new."""
        sequences, slicer = self.sequences, self.slicer
        if abs(time - self.previous) > NEAR:
            self.unmatched_since = time
        marker = slicer.coverage.marker_after(self.unmatched_since, interval)
        forgotten = slicer.grid.start(time) <= interval.forgotten_until
        if forgotten and time > marker + MARKER_MISSED:
            slicer.coverage.reopen(interval, max(slicer.grid.start(time), interval.start))
            return row
        # Slice by slice, since being remembered and passing a marker depend on the time.
        start = max(slicer.grid.start(time), interval.start)
        stop = min(slicer.grid.stop(time), interval.stop)
        if time <= marker + MARKER_MISSED:
            stop = min(stop, math.nextafter(marker + MARKER_MISSED, math.inf))
        end = batch.end_of_stretch(row, start, stop)
        if (batch.time[row:end] == marker).any():
            self.unmatched_since = marker
        self.previous = batch.time.item(end - 1)

        observation = slicer.observations.run_at(time) or Observation(
            "", time, time, conditions=slicer.observations.conditions_at(time)
        )
        conditions = slicer.conditions
        if forgotten or conditions is None:
            slicer.dropped.add("late", end - row)
        elif not self._is_like(batch, conditions, slicer.directions, observation):
            slicer.dropped.add("not like the stream's other events", end - row)
        else:
            ahead = [
                s for s in sequences.open if s.confirmed and 0 <= s.front - time < LONGEST_WAIT
            ]
            scored = batch.scored(conditions, observation)
            self._count(batch, scored, row, end, ahead[-1] if ahead else None, sequences.late)
        return end

    def _count(
        self,
        batch: Batch,
        scored: Scored,
        row: int,
        end: int,
        sequence: EventSequence | None,
        slices: dict[int, OpenSlice],
    ) -> None:
        slicer, recent = self.slicer, self.sequences.recent
        rows: Rows = slice(row, end)
        if not batch.all_new:
            within = slicer.context.analysis.windows.lateness
            again = recent.repeated(batch.time[rows], batch.keys[rows], within)
            slicer.dropped.add("repeated", np.count_nonzero(again))
            if again.all():
                return
            if again.any() or not batch.in_order:
                rows = row + np.flatnonzero(~again)
        time = batch.time[rows]
        recent.add(time, batch.keys[rows], scored.bin[rows], batch.all_new)
        if sequence is not None and not (batch.in_order and time.item(0) >= max(sequence.newest)):
            slicer.delays.update(time, scored.on[rows], sequence.newest)
        grid = slicer.grid_of(sequence) if sequence and slices is sequence.open else slicer.grid
        for piece in add_to_slices(slices, scored, rows, grid, self.keep_events):
            if sequence is not None:
                on, off = sequence.newest
                sequence.newest = [max(on, piece.last[ON]), max(off, piece.last[OFF])]

    def _is_like(
        self, batch: Batch, conditions: Conditions, directions: bool, observation: Observation
    ) -> bool:
        own = batch.conditions(self.slicer.context, observation.conditions)
        return own.cells == conditions.cells and batch.directions == directions
