"""The slicer: it closes a sequence's slices, and hands on those that were live."""

import math
from functools import lru_cache

import numpy as np
from msgspec import Struct, field

from csea.arrays import Integers
from flarewatch.config.windows import Windows
from flarewatch.engine import steps
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.intake.coverage import Coverage
from flarewatch.engine.intake.dropped import Dropped
from flarewatch.engine.intake.livetime import (
    DROP_REASONS,
    SHORTEST_PAUSE,
    Candidate,
    LiveTime,
    Verdict,
)
from flarewatch.engine.intake.observation import LONGEST_SILENCE, Observation, Observations
from flarewatch.engine.intake.recent import RecentEvents
from flarewatch.engine.intake.sequence import EventSequence
from flarewatch.engine.intake.slices import OFF, OpenSlice, SliceGrid
from flarewatch.engine.intake.watermark import Delays

FINE_START = 30.0
"""For so long into a run with directions, a slice is one second long. A flare that is under way
when the telescope arrives needs only a few seconds of such events, and should not wait for more."""

MODEL_NOT_APPLIED = "the model was not applied: the events lack its features"


@lru_cache(maxsize=8)
def _grid_for(windows: Windows) -> SliceGrid:
    return SliceGrid(windows.slice_length)


@lru_cache(maxsize=256)
def _grid_of_run(grid: SliceGrid, start: float) -> SliceGrid:
    return SliceGrid(grid.length, grid.start(start + FINE_START))


class Slicer(Struct, dict=True):
    """One stream's account of its time and its events.

    Attributes:
        conditions, directions, zenith: Of the latest slice.
        sliced_until: Its end.
        problem: Why it was not live, or why the next one cannot be handed on yet.
    """

    observations: Observations = field(default_factory=Observations)
    coverage: Coverage = field(default_factory=Coverage)
    livetime: LiveTime = field(default_factory=LiveTime)
    delays: Delays = field(default_factory=Delays)
    dropped: Dropped = field(default_factory=Dropped)
    accepted: int = 0
    conditions: Conditions | None = None
    directions: bool = False
    zenith: float | None = None
    sliced_until: float = 0.0
    problem: str | None = None

    def begin(self, context: Context) -> list[steps.Step]:
        """Returns the list to which the following calls add their steps."""
        self.context, self.grid = context, _grid_for(context.analysis.windows)
        self.steps: list[steps.Step] = []
        return self.steps

    def grid_of(self, sequence: EventSequence) -> SliceGrid:
        if sequence.directions:
            observation = self.observations.open[sequence.observation]
            if observation.run is not None:
                return _grid_of_run(self.grid, observation.start)
        return self.grid

    def open(self, observation: Observation) -> None:
        if not observation.opened:
            observation.opened = True
            self.steps.append(
                steps.RunOpened(observation.name, observation.start, observation.announcement)
            )

    def close(self, observation: Observation) -> None:
        start = self.observations.close(observation)
        if observation.opened:
            reported = observation.until > start
            # Without run messages, a batch that spans a pause would blur these counts.
            dropped = self.dropped.close_run() if reported and observation.run is not None else {}
            why = observation.unusable or next(iter(observation.not_live), None)
            fields = observation.run, why, dropped, observation.quality, observation.announcement
            self.steps.append(steps.RunClosed(observation.name, start, observation.until, *fields))

    def start(self, sequence: EventSequence) -> None:
        """Begin slicing: with the run where one is announced, and else with the events."""
        observation = self.observations.open[sequence.observation]
        start = sequence.sliced_until
        if observation.opened:
            start = max(observation.start, self.coverage.gap_around(start)[0])
        else:
            observation.start = observation.until = start
        sequence.sliced_until, sequence.handed, sequence.started = start, [start, start], True
        self.livetime.resume(start, 1.0 if sequence.directions else self._alpha(observation))
        self.open(observation)
        if self.context.model and sequence.conditions.response.kind == "face value":
            observation.notes = list(dict.fromkeys([*observation.notes, MODEL_NOT_APPLIED]))

    def must_wait(self, sequence: EventSequence, now: float) -> bool:
        """Whether the first slice of a sequence that has not started has to wait for events."""
        start = sequence.sliced_until
        sequence.handed = [start, start]
        slot = self._candidate(sequence, self.grid_of(sequence).stop(start), now, final=False)
        return self.livetime.judge(slot, self.delays) is Verdict.WAIT

    def slice_until(self, sequence: EventSequence, until: float, now: float, final: bool) -> None:
        """Close the slices that end by `until`, unless they have to wait for more events."""
        observation = self.observations.open[sequence.observation]
        end = min(
            self.observations.end_of(observation, sequence.sliced_until),
            self.coverage.gap_around(sequence.sliced_until)[1],
            until if final else math.inf,
        )
        grid = self.grid_of(sequence)
        while (start := sequence.sliced_until) < end:
            if (stop := min(grid.stop(start), end)) > until:
                break
            slot = self._candidate(sequence, stop, now, final)
            piece = slot.piece
            if observation.unusable is not None or observation.good_seconds(start, stop) < 1e-6:
                self.problem = observation.unusable
                self.discard(piece, "outside the good times")
            elif (verdict := self.livetime.judge(slot, self.delays)) is Verdict.WAIT:
                if now - stop > SHORTEST_PAUSE + max(self.delays.lag) and self.livetime.rate_known:
                    self.problem = self._awaited(sequence)
                break
            elif verdict is Verdict.LIVE:
                observation = slot.observation = self._resumed(sequence, observation)
                self._hand_on(slot)
                self.livetime.update(slot)
            else:
                self._leave_out(slot, verdict)
                self.livetime.update(slot)
            sequence.open.pop(grid.start(start), None)
            sequence.sliced_until = stop
            if observation.run is not None or piece is not None or self.problem is None:
                observation.until = max(observation.until, stop)

    def hand_on_late(self, late: dict[int, OpenSlice], recent: RecentEvents) -> None:
        """Hand on events for time that was live already, with the time between them.

        The tests get all of that live time and all of its OFF events again, but each ON event only
        once. However the late events were selected, they then cannot fake a flare.
        """
        conditions, starts = self.conditions, sorted(late)
        assert conditions is not None
        times, _, bins = recent.joined()
        for first, following in zip(starts, [*starts[1:], math.inf], strict=True):
            end = following if following - first < LONGEST_SILENCE else first + self.grid.length
            for start in range(first, int(end), self.grid.length):
                piece, stop = (
                    late.get(start) or OpenSlice.empty(conditions),
                    start + self.grid.length,
                )
                if start not in late and self.coverage.at(start) is None:
                    continue
                observation = self.observations.for_late_events_at(min(*piece.first, stop - 1e-3))
                tested = piece.on_off.copy()
                known = bins[(times >= start) & (times < stop)]
                off = np.bincount(known, minlength=piece.counts.size)[piece.counts.shape[1] :]
                tested[OFF] = off[: tested.shape[1]]
                seconds = max(observation.good_seconds(start, stop), 1e-3)
                whole = self._dataset(observation, start, stop, tested, seconds)
                added = self._dataset(observation, start, stop, piece.on_off, 0.0)
                self._append(observation, piece, whole, added)

    def discard(self, piece: OpenSlice | None, reason: str) -> None:
        if piece is not None:
            self.dropped.add(reason, self._book_cuts(piece))

    def change_cells(self, conditions: Conditions, directions: bool) -> None:
        """The following slices are counted in these conditions' cells."""
        if self.conditions is not None and self.conditions.cells != conditions.cells:
            self.steps.append(steps.CellsChanged())
            self.coverage.forget_events(-math.inf, math.inf)
        self.conditions, self.directions = conditions, directions

    def _candidate(
        self, sequence: EventSequence, stop: float, now: float, final: bool
    ) -> Candidate:
        observation, start = self.observations.open[sequence.observation], sequence.sliced_until
        piece = sequence.open.get(self.grid_of(sequence).start(start))
        alpha = self._alpha(observation)
        return Candidate(sequence, observation, piece, start, stop, alpha, now, final)

    def _alpha(self, observation: Observation) -> float:
        return observation.alpha or self.context.analysis.selection.alpha

    def _awaited(self, sequence: EventSequence) -> str:
        on, off = sequence.newest
        return (Verdict.NO_OFF if off < on else Verdict.NO_ON).value

    def _resumed(self, sequence: EventSequence, observation: Observation) -> Observation:
        """Where no run is announced, a pause ends one observation and begins the next."""
        if observation.run is None and sequence.sliced_until - observation.until > SHORTEST_PAUSE:
            self.close(observation)
            observation = self.observations.continuation(observation, sequence.sliced_until)
            sequence.observation = observation.name
            self.open(observation)
        return observation

    def _hand_on(self, slot: Candidate) -> None:
        sequence, observation, start, stop = slot.sequence, slot.observation, slot.start, slot.stop
        piece, live = slot.piece or OpenSlice.empty(sequence.conditions), (start, stop)
        if slot.piece is not None and observation.run is not None:
            live = self.livetime.observed_part(slot, piece)
        if piece.n_zenith:
            self.zenith = piece.zenith
        sequence.conditions = sequence.conditions.at_zenith(self.zenith)
        self.change_cells(sequence.conditions, sequence.directions)
        self.coverage.add(start, stop, min(piece.first))
        self.sliced_until, self.problem, observation.has_livetime = stop, None, True
        seconds = max(observation.good_seconds(*live), 1e-6)
        dataset = self._dataset(observation, start, stop, piece.on_off, seconds)
        self._append(observation, piece, dataset, None)

    def _leave_out(self, slot: Candidate, verdict: Verdict) -> None:
        observation, self.problem = slot.observation, verdict.value
        self.discard(slot.piece, DROP_REASONS[verdict])
        if observation.run is not None or slot.piece is not None:
            seconds = observation.good_seconds(slot.start, slot.stop)
            observation.not_live[self.problem] = observation.not_live.get(self.problem, 0) + seconds
        self.steps.append(steps.TimePassed(slot.stop))

    def _dataset(
        self, observation: Observation, start: float, stop: float, on_off: Integers, seconds: float
    ) -> OnOffDataset:
        assert self.conditions is not None
        return OnOffDataset.of_slice(
            float(start),
            float(stop),
            on_off * 0 if self.directions else on_off,
            self._alpha(observation),
            seconds * observation.live_fraction,
            self.conditions,
            observation.run is None,
            self.zenith,
        )

    def _append(
        self,
        observation: Observation,
        piece: OpenSlice,
        dataset: OnOffDataset,
        late: OnOffDataset | None,
    ) -> None:
        self.accepted += self._book_cuts(piece)
        sky = piece.sky_events() if self.directions else None
        if sky is None and piece.kept and len((counted := piece.counted_events()).time):
            self.steps.append(counted)
        alpha = self._alpha(observation)
        self.steps.append(
            steps.Slice(
                observation.name,
                dataset,
                alpha,
                piece.images(),
                sky,
                late,
                observation.announcement,
            )
        )

    def _book_cuts(self, piece: OpenSlice) -> int:
        """Count the slice's events that failed a cut, and return the number of the others."""
        passed = sum(piece.seen)
        for reason, count in piece.cut.items():
            self.dropped.add(reason, count)
            passed -= count
        return passed
