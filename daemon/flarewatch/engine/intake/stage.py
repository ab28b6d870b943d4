"""The intake of one stream: messages in, steps out."""

import math
from collections import Counter

from msgspec import Struct, field

from flarewatch.data import messages
from flarewatch.data.errors import InputError
from flarewatch.data.messages import Events, Message
from flarewatch.engine import steps
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.intake.livetime import SHORTEST_PAUSE, Verdict
from flarewatch.engine.intake.observation import LONGEST_SILENCE
from flarewatch.engine.intake.recent import MAX_REMEMBERED
from flarewatch.engine.intake.selection import conditions_for
from flarewatch.engine.intake.sequence import NEAR, EventSequence
from flarewatch.engine.intake.sequences import Sequences
from flarewatch.engine.intake.slicer import Slicer
from flarewatch.engine.intake.sorter import Sorter

MAX_OPEN_RUNS = 8

WAIT_FOR_LAGGARDS = 120.0
"""Seconds of silence after which the missing events of one region are given up."""


class Intake(Struct, dict=True):
    """It tells the time from one stream's messages, and sorts the events into slices.

    Attributes:
        unread: Events that an earlier release had put aside.
    """

    sorter: Sorter = field(default_factory=Sorter)
    unread: Events | None = None

    def __post_init__(self) -> None:
        self.keep_events = False

    @property
    def sequences(self) -> Sequences:
        return self.sorter.sequences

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
            accepted += sum(piece.seen) - sum(cut.values())
            dropped.update(cut)
        return accepted, dict(sorted((+dropped).items()))

    def check(self, context: Context, events: Events) -> Conditions:
        """How these events would be analysed. Raises `InputError` if they cannot be."""
        first, last, recent = events.time.item(0), events.time.item(-1), self.sequences.recent
        if recent.size > MAX_REMEMBERED and last <= recent.newest:
            raise InputError(
                f"more than {MAX_REMEMBERED} events within a few seconds. Is the clock stuck?"
            )
        observations = self.slicer.observations
        of_run = observations.conditions_at(last) or observations.conditions_at(first)
        return conditions_for(events, context, of_run)

    def update(self, context: Context, message: Message) -> list[steps.Step]:
        made = self.slicer.begin(context)
        if self.unread is not None:
            events, self.unread = self.unread, None
            self.sorter.update(events, self.keep_events)
        match message:
            case Events():
                self.sorter.update(message, self.keep_events)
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
        sequences, slicer, self.sorter.idle = self.sequences, self.slicer, idle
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
