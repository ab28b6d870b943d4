"""One message's events, as the intake works through them."""

import numpy as np

from flarewatch.data.messages import Events
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.intake.observation import Observation
from flarewatch.engine.intake.recent import RecentEvents, event_keys
from flarewatch.engine.intake.selection import Scored, conditions_for


class Batch:
    """Events with possible times. What is worked out for all of them at once is kept.

    Attributes:
        all_new: Whether they are in time order, and surely hold no repeats.
    """

    def __init__(
        self, events: Events, recent: RecentEvents, min_gammaness: float, keep_events: bool
    ) -> None:
        self.events, self.time, self.keys = events, events.time, event_keys(events)
        self.directions, self.keep_events = events.ra is not None, keep_events
        self.in_order = not np.count_nonzero(self.time[1:] < self.time[:-1])
        self.all_new = self.in_order and recent.all_new(self.time, self.keys)
        self._min_gammaness = min_gammaness
        self._conditions: dict[Conditions | None, Conditions] = {}
        self._scored: dict[tuple[object, ...], Scored] = {}

    def conditions(self, context: Context, of_run: Conditions | None) -> Conditions:
        if of_run not in self._conditions:
            self._conditions[of_run] = conditions_for(self.events, context, of_run)
        return self._conditions[of_run]

    def scored(self, conditions: Conditions, observation: Observation) -> Scored:
        response = conditions.name if conditions.model is None else conditions.cells
        key = response, observation.gaps, observation.unusable
        if key not in self._scored:
            self._scored[key] = Scored(self.events, conditions, observation, self._min_gammaness)
        return self._scored[key]

    def end_of_stretch(self, row: int, start: float, stop: float) -> int:
        """The first row after this one whose time is not between `start` and `stop`."""
        if self.in_order:
            return max(int(self.time.searchsorted(stop)), row + 1)
        row, block = row + 1, 64
        while row < len(self.time):
            time = self.time[row : row + block]
            if len(outside := np.flatnonzero((time < start) | (time >= stop))):
                return row + int(outside[0])
            row, block = row + block, 4 * block
        return len(self.time)
