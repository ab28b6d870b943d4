"""An unbroken stretch of observing: a run, or what the events show where no run is announced."""

import numpy as np
from msgspec import Struct

from csea.arrays import Floats, Mask
from flarewatch.data.messages import RunStart
from flarewatch.engine.conditions import Conditions

SHORTEST_DEAD_GAP = 20.0  # s
LONGEST_LIVE_GAP = 1800.0  # s


def observation_name(run: int | None, start: float) -> str:
    return f"run {run} at {start}"


class Observation(Struct):
    """Has no `run` number where it is estimated from the events; see `RunStart` for the rest."""

    start: float
    run: int | None = None
    live_fraction: float = 1.0
    alpha: float | None = None
    conditions: Conditions | None = None
    gaps: tuple[tuple[float, float], ...] = ()
    unusable: str | None = None

    @classmethod
    def of(cls, message: RunStart, start: float) -> "Observation":
        conditions, unusable = None, message.unusable
        if message.response is not None and not message.response.matrix.any():
            unusable = unusable or "the run's response is zero at every energy"
        elif message.response is not None:
            conditions = Conditions(f"run {message.run} at {start}", message.response)
        return cls(
            start,
            message.run,
            message.live_fraction,
            message.alpha,
            conditions,
            message.gaps,
            unusable,
        )

    @property
    def name(self) -> str:
        return observation_name(self.run, self.start)

    def livetime(self, start: float, stop: float) -> float:
        if self.unusable is not None:
            return 0.0
        lost = sum(max(min(stop, end) - max(start, begin), 0) for begin, end in self.gaps)
        return (stop - start - lost) * self.live_fraction

    def in_gap(self, time: Floats) -> Mask:
        return np.any([(time >= begin) & (time < end) for begin, end in self.gaps], axis=0)


class Spacing(Struct):
    """Tells a pause in the observation from a lull in a faint stream.

    Leaving out the lulls would fake flares, and counting pauses as live would lower the flux. So a
    gap is live unless it is twenty times the usual one. A new stream is taken to be faint.
    """

    usual_gap: float = LONGEST_LIVE_GAP / 20

    @property
    def longest_live_gap(self) -> float:
        return min(SHORTEST_DEAD_GAP + 20 * self.usual_gap, LONGEST_LIVE_GAP)

    def note(self, gap: float) -> None:
        """Take the empty seconds before a slice with events."""
        self.usual_gap += 0.1 * (min(gap, LONGEST_LIVE_GAP) - self.usual_gap)
