"""Which sequence an event belongs to, and when a sequence is confirmed, dropped or finished."""

import math
from collections.abc import Iterator

from msgspec import Struct, field

from flarewatch.engine.conditions import Conditions
from flarewatch.engine.intake.livetime import SHORTEST_PAUSE
from flarewatch.engine.intake.observation import LONGEST_SILENCE, Observation
from flarewatch.engine.intake.rates import SUSPICIOUS
from flarewatch.engine.intake.recent import RecentEvents
from flarewatch.engine.intake.sequence import CONFIRMATION, NEAR, EventSequence
from flarewatch.engine.intake.slicer import Slicer
from flarewatch.engine.intake.slices import OpenSlice
from flarewatch.engine.intake.watermark import LONGEST_WAIT

MAX_SEQUENCES = 8
MAX_WITNESSES = 16  # events that a tentative sequence needs, unless the stream is faint


class Sequences(Struct):
    """One stream's open sequences of events.

    Attributes:
        open: The one that had the latest event comes last.
        late: Events for slices that have been handed on, by the slices' starts.
        now: The newest time of the confirmed sequence that carried on last.
    """

    slicer: Slicer = field(default_factory=Slicer)
    recent: RecentEvents = field(default_factory=RecentEvents)
    open: list[EventSequence] = []
    late: dict[int, OpenSlice] = {}
    now: float | None = None

    def observation(self, sequence: EventSequence) -> Observation:
        return self.slicer.observations.open[sequence.observation]

    def in_time_order(self) -> Iterator[EventSequence]:
        """The open sequences, without any that ends in the meantime."""
        for sequence in sorted(self.open, key=lambda sequence: sequence.sliced_until):
            if any(sequence is other for other in self.open):
                yield sequence

    def end_of(self, sequence: EventSequence) -> float:
        """Where its run ends, or time begins that is accounted for or another sequence's."""
        start, slicer = sequence.sliced_until, self.slicer
        end = slicer.observations.end_of(self.observation(sequence), start)
        for other in self.open:
            if other.confirmed and start < other.sliced_until < end:
                end = other.sliced_until
        return min(end, slicer.coverage.gap_around(start)[1])

    def find(self, time: float) -> EventSequence | None:
        """The sequence that an event follows, if any. Its time is not covered."""
        if self.open:
            latest = self.open[-1]
            reach = max(latest.due, latest.front + NEAR * latest.confirmed)
            if latest.sliced_until <= time < min(reach, self.end_of(latest)):
                return latest
        for confirmed in (True, False):
            for sequence in reversed(self.open):
                if sequence.confirmed == confirmed and self._follows(sequence, time):
                    if sequence is not self.open[-1]:
                        self._remove(sequence)
                        self.open.append(sequence)
                    if time < sequence.sliced_until:
                        sequence.sliced_until = self._slice_start(self.observation(sequence), time)
                    return sequence
        return None

    def begin(self, time: float, conditions: Conditions, directions: bool) -> EventSequence:
        """A new sequence. It is confirmed at once if a run's start or live time is near."""
        if len(self.open) >= MAX_SEQUENCES:
            self.finish(min(self.open, key=lambda sequence: sequence.confirmed))
        observation = self.slicer.observations.for_events_at(time)
        start = self._slice_start(observation, time)
        if not observation.opened:
            observation.start = observation.until = start
        sequence = EventSequence(observation.name, conditions, directions, start)
        self.open.append(sequence)
        vouched = self.slicer.coverage.gap_around(time)[0]
        if observation.run is not None:
            vouched = max(vouched, min(observation.until, time) if observation.opened else time)
        sequence.confirmed = time - vouched <= NEAR and not observation.borrows
        return sequence

    def advance(self, sequence: EventSequence, region: int, time: float) -> EventSequence:
        """Close the slices that an event completes. Returns the sequence that now holds it."""
        slicer, lateness = self.slicer, self.slicer.context.analysis.windows.lateness
        due = slicer.grid_of(sequence).stop(time - lateness) + lateness
        passed, sequence.due = min(due - sequence.due, LONGEST_SILENCE), due
        sequence.newest[region] = time
        if not sequence.confirmed:
            if time - sequence.alone_since < CONFIRMATION or not self._witnessed(sequence):
                return sequence
            self.settle(earlier_than=sequence)
            sequence = self.confirm(sequence)
        if len(self.open) > 1:
            self._overtake(sequence, min(passed, NEAR))
        slicer.delays.fade(passed)
        self.release_late()
        self.slice_until(sequence, time - slicer.delays.lateness(lateness), time)
        if self.recent.size >= self.recent.trim_at:
            kept_from = sequence.sliced_until - slicer.delays.lateness(lateness)
            all_from = time - slicer.delays.look_back if slicer.delays.look_back else math.inf
            for first, last in self.recent.trim(kept_from, time + NEAR, all_from):
                slicer.coverage.forget_events(first, last)
        return sequence

    def confirm(self, later: EventSequence) -> EventSequence:
        """Trust a sequence's times. Returns the earlier sequence that it continues, or itself."""
        later.confirmed = True
        observation = self.observation(later)
        for earlier in self.open:
            same = earlier.observation == later.observation or (
                observation.run is None and self.observation(earlier).run is None
            )
            if (
                same
                and earlier.confirmed
                and 0 < later.sliced_until - earlier.front <= LONGEST_SILENCE
                and self.end_of(earlier) == later.sliced_until
                and (earlier.conditions.cells, earlier.directions)
                == (later.conditions.cells, later.directions)
            ):
                earlier.absorb(later)
                self._remove(earlier)
                self.open.append(earlier)
                self._retire(later)
                return earlier
        return later

    def settle(self, earlier_than: EventSequence | None = None) -> None:
        """No witnesses are coming: confirm the tentative sequences that nothing contradicts."""
        limit = math.inf if earlier_than is None else earlier_than.sliced_until
        for sequence in self.in_time_order():
            if sequence.confirmed or sequence.alone_since == math.inf or sequence.front >= limit:
                continue
            observation = self.observation(sequence)
            near = self.now is not None and abs(sequence.front - self.now) <= LONGEST_SILENCE
            company = earlier_than is None and sequence.n_open > 1
            if observation.run is not None or ((near or company) and not observation.borrows):
                self.now = self.confirm(sequence).front

    def slice_until(
        self, sequence: EventSequence, until: float, now: float, final: bool = False
    ) -> None:
        if not sequence.started:
            if until < self.slicer.grid_of(sequence).stop(sequence.sliced_until) and not final:
                return
            # Events that this sequence waits for may be those of an earlier one too.
            if not final and len(self.open) > 1 and self.slicer.must_wait(sequence, now):
                return
            self._start(sequence)
        self.slicer.slice_until(sequence, until, now, final)

    def finish(self, sequence: EventSequence) -> None:
        """Hand on the rest of a confirmed sequence, or drop a tentative one."""
        slicer, observation = self.slicer, self.observation(sequence)
        if sequence.confirmed:
            self.release_late()
            end, limit = float(slicer.grid_of(sequence).stop(sequence.front)), self.end_of(sequence)
            # The time up to a known end is live or not like any other lull.
            known = observation.run is not None and limit - end < LONGEST_SILENCE
            end = limit if known and self._abuts(observation, limit, end) else min(end, limit)
            self.slice_until(sequence, end, end, final=True)
            for piece in sequence.open.values():
                slicer.discard(piece, "outside any run")
        else:
            reason = "outside any run" if self._near_a_run(sequence) else "clock fault"
            slicer.dropped.add(reason, sequence.n_open)
            times = self.recent.joined()[0]
            self.recent.keep((times < sequence.sliced_until) | (times > sequence.front))
        self._retire(sequence)

    def close_run(self, run: Observation) -> None:
        """Finish a run. One without events was live only if the stream is that faint."""
        slicer = self.slicer
        for sequence in self.in_time_order():
            if sequence.observation == run.name:
                self.finish(sequence)
        if run.name not in slicer.observations.open:
            return
        stop = slicer.observations.end_of(run, run.start)
        if (
            run.until == run.start
            and stop - run.start < 86400
            and not slicer.coverage.at(run.start)
        ):
            self._account_for_empty(run, stop)
        slicer.close(run)

    def release_late(self) -> None:
        if self.late:
            self.slicer.hand_on_late(self.late, self.recent)
            self.late = {}

    def _account_for_empty(self, run: Observation, stop: float) -> None:
        slicer, conditions = self.slicer, run.conditions or self.slicer.conditions
        faint = slicer.livetime.rate_known and stop - run.start < slicer.livetime.longest_lull()
        if faint and conditions is not None and run.unusable is None:
            sequence = EventSequence(run.name, conditions, slicer.directions, run.start)
            self.slice_until(sequence, stop, stop, final=True)
        elif run.stop < math.inf:
            run.until, run.unusable = stop, run.unusable or "the run has no events"
            slicer.problem = run.unusable

    def _abuts(self, run: Observation, limit: float, end: float) -> bool:
        """Did the run go on until `limit`? Without a stop, only if the next follows at once."""
        return limit == run.stop or limit - end < SHORTEST_PAUSE or limit < run.until

    def _follows(self, sequence: EventSequence, time: float) -> bool:
        slicer, observation = self.slicer, self.observation(sequence)
        if time < sequence.sliced_until:
            reach = LONGEST_WAIT if sequence.confirmed and observation.opened else NEAR / 2
            return (
                not sequence.started
                and sequence.sliced_until - time <= reach
                and slicer.coverage.gap_around(time)[1] > sequence.sliced_until
                and getattr(slicer.observations.run_at(time), "run", None) == observation.run
            )
        ahead = time - sequence.front
        if ahead > NEAR:
            lull = slicer.livetime.longest_lull(SUSPICIOUS) if slicer.livetime.rate_known else NEAR
            if ahead > (lull if sequence.confirmed else LONGEST_SILENCE):
                return False
        return time < self.end_of(sequence)

    def _slice_start(self, observation: Observation, time: float) -> float:
        """The start of a slice with this time, which neither live time nor another run shares."""
        observations = self.slicer.observations
        runs = (*observations.open_runs, *observations.closed)
        edges = (edge for run in runs for edge in (run.start, run.stop) if edge <= time)
        own = (edge for edge in edges if observation.opened or edge != observation.start)
        return max(self.slicer.grid.start(time), self.slicer.coverage.gap_around(time)[0], *own)

    def _witnessed(self, sequence: EventSequence) -> bool:
        expected = sum(rate.expected(CONFIRMATION) for rate in self.slicer.livetime.rates)
        return sequence.n_open >= min(expected / 4, MAX_WITNESSES)

    def _overtake(self, leader: EventSequence, seconds: float) -> None:
        """Another sequence has carried on: end those that have stayed behind for too long."""
        patience = CONFIRMATION + max(self.slicer.delays.lag)
        for other in (other for other in self.in_time_order() if other is not leader):
            other.alone_since = math.inf
            other.overtaken += seconds
            # The live data may only be pausing while a late file is read.
            ahead = other.confirmed and other.sliced_until > leader.sliced_until
            ahead |= other.confirmed and not leader.started
            if other.overtaken > (math.inf if ahead else patience):
                self.finish(other)

    def _start(self, sequence: EventSequence) -> None:
        """Before a sequence's first slice, finish the observations that lie before it."""
        start, observations = sequence.sliced_until, self.slicer.observations
        for other in self.in_time_order():
            before = other.front <= start and other.sliced_until < start
            unlike = other.started and other.conditions.cells != sequence.conditions.cells
            if other.confirmed and (before or unlike):
                self.finish(other)
        for run in observations.open_runs:
            in_use = run.name in (sequence.observation, *(other.observation for other in self.open))
            # A run that is still without events may have been announced with a wrong time.
            waiting = run.until == run.start and start - run.start > LONGEST_SILENCE
            if run.start < start and not (in_use or waiting):
                if run.until > run.start:
                    run.stop = observations.end_of(run, run.start)
                self.close_run(run)
        self.slicer.start(sequence)

    def _near_a_run(self, sequence: EventSequence) -> bool:
        observation, now = self.observation(sequence), self.now or math.inf
        return observation.borrows and abs(sequence.front - now) < LONGEST_WAIT

    def _remove(self, sequence: EventSequence) -> None:
        self.open = [other for other in self.open if other is not sequence]

    def _retire(self, sequence: EventSequence) -> None:
        """Remove a sequence, and close its observation unless more of that can come."""
        self._remove(sequence)
        observation = self.observation(sequence)
        in_use = any(other.observation == observation.name for other in self.open)
        over = observation.run is None or not observation.opened or observation.stop < math.inf
        if over and not in_use and (sequence.confirmed or not observation.opened):
            self.slicer.close(observation)
