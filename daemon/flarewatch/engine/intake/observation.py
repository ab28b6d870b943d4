"""Observations: announced runs, and what the events show where no run is announced."""

import math

import numpy as np
from msgspec import Struct

from csea.arrays import Floats, Mask
from flarewatch.data.messages import RunStart
from flarewatch.engine.conditions import Conditions

LONGEST_SILENCE = 3600.0
"""Seconds without events after which a run has ended, although its stop was lost."""

CLOSED_RUNS_KEPT = 2
STARTS_KEPT = 32


class Observation(Struct):
    """A stretch of observing under one response; see `RunStart` for the attributes not listed.

    Attributes:
        until: How far its time has been accounted for, as live or not.
        stop: Infinite until it is known.
        run: None where the observation is inferred from the events.
        opened: Whether the later stages know of it.
        not_live: Seconds, by cause.
        notes: Anything else that its record should say.
        borrows: Whether its events lie outside any run, and take the settings of one.
    """

    name: str
    start: float
    until: float
    stop: float = math.inf
    run: int | None = None
    live_fraction: float = 1.0
    alpha: float | None = None
    conditions: Conditions | None = None
    gaps: tuple[tuple[float, float], ...] = ()
    unusable: str | None = None
    announcement: RunStart | None = None
    opened: bool = False
    has_livetime: bool = False
    not_live: dict[str, float] = {}
    notes: list[str] = []
    borrows: bool = False

    def good_seconds(self, start: float, stop: float) -> float:
        """Those outside the announced gaps."""
        if not self.gaps:
            return stop - start
        lost = sum(max(min(stop, end) - max(start, begin), 0) for begin, end in self.gaps)
        return stop - start - lost

    def in_gap(self, time: Floats) -> Mask:
        return np.any([(time >= begin) & (time < end) for begin, end in self.gaps], axis=0)

    def holds(self, time: float) -> bool:
        return self.start <= time < min(self.stop, self.until + LONGEST_SILENCE)

    @property
    def quality(self) -> tuple[str, ...]:
        lost = (
            f"{seconds:.0f} s are not live: {cause}"
            for cause, seconds in self.not_live.items()
            if seconds >= 1
        )
        return (*self.notes, *lost)


class Observations(Struct):
    """One stream's open observations, and its latest closed runs, which late data can continue.

    Attributes:
        open, closed: In the order in which they were announced or closed.
        reported: The starts of the latest records, from which their ids are made.
    """

    open: dict[str, Observation] = {}
    closed: list[Observation] = []
    reported: list[float] = []
    count: int = 0

    @property
    def open_runs(self) -> list[Observation]:
        return [observation for observation in self.open.values() if observation.run is not None]

    def announce(self, message: RunStart) -> Observation:
        conditions, unusable = None, message.unusable
        if message.response is not None and not message.response.matrix.any():
            unusable = unusable or "the run's response is zero at every energy"
        elif message.response is not None:
            conditions = Conditions(f"run {message.run} at {message.start}", message.response)
        elif message.field is not None:
            conditions = Conditions.of_field(message.field)
        run = self._new(message.start)
        run.run, run.live_fraction, run.alpha = message.run, message.live_fraction, message.alpha
        run.conditions, run.gaps, run.unusable = conditions, message.gaps, unusable
        run.announcement = message
        return run

    def run_at(self, time: float) -> Observation | None:
        """Of the runs that hold this time, the one that starts last. It may be closed."""
        runs = [run for run in (*self.open_runs, *self.closed) if run.holds(time)]
        return max(runs, key=lambda run: (run.start, run.name in self.open), default=None)

    def lender_at(self, time: float) -> Observation | None:
        """The run whose settings serve events outside any run, as after a lost `run_start`.

        An open run lends them at any time, since its own or the events' clock may be wrong.
        """
        for run in reversed((*self.closed, *self.open_runs)):
            near = run.name in self.open or abs(time - run.until) < LONGEST_SILENCE
            if near and run.unusable is None:
                return run
        return None

    def conditions_at(self, time: float) -> Conditions | None:
        run = self.run_at(time) or self.lender_at(time)
        return None if run is None else run.conditions

    def for_events_at(self, time: float) -> Observation:
        """The open observation for events that begin at this time, made if need be."""
        run = self.run_at(time)
        if run is not None:
            return run if run.name in self.open else self.continuation(run, time)
        observation = self._new(time)
        if (lender := self.lender_at(time)) is not None:
            observation.alpha, observation.conditions = lender.alpha, lender.conditions
            observation.live_fraction, observation.borrows = lender.live_fraction, True
            observation.notes = [
                f"no run was announced: the settings are those of run {lender.run}"
            ]
        return observation

    def for_late_events_at(self, time: float) -> Observation:
        """The one that was live at this time, or a stand-in if it is no longer known."""
        inferred = (o for o in self.open.values() if o.opened and o.start <= time)
        found = self.run_at(time) or max(inferred, key=lambda o: o.start, default=None)
        return found or Observation("", time, time, conditions=self.conditions_at(time))

    def continuation(self, earlier: Observation, start: float) -> Observation:
        """An observation like an earlier one, which gets a record of its own."""
        later = self._new(start)
        for name in _SETTINGS:
            setattr(later, name, getattr(earlier, name))
        return later

    def end_of(self, observation: Observation, time: float) -> float:
        """When it stops or another run takes over, as seen from `time`."""
        if len(self.open) == 1:
            return observation.stop
        starts = (
            run.start for run in self.open_runs if run.start > time and run is not observation
        )
        return min((observation.stop, *starts))

    def close(self, observation: Observation) -> float:
        """Returns the start for its record, which differs from that of any earlier one."""
        del self.open[observation.name]
        start = observation.start
        if observation.until <= start:
            return start
        if observation.run is not None:
            self.closed = [*self.closed[1 - CLOSED_RUNS_KEPT :], observation]
        if start in self.reported and not observation.has_livetime:
            return observation.until
        while start in self.reported:
            start += 0.001
        self.reported = [*self.reported[1 - STARTS_KEPT :], start]
        return start

    def _new(self, start: float) -> Observation:
        self.count += 1
        observation = Observation(f"observation {self.count}", start, start)
        self.open[observation.name] = observation
        return observation


_SETTINGS = (
    *("stop", "run", "live_fraction", "alpha", "conditions", "gaps", "unusable", "announcement"),
    *("notes", "borrows"),
)
