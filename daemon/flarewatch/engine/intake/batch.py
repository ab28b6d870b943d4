"""One message's events, as the intake works through them."""

import numpy as np

from flarewatch.data.messages import EARLIEST_TIME, LATEST_TIME, Events
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.intake.dropped import Dropped
from flarewatch.engine.intake.loops import disorder
from flarewatch.engine.intake.observation import Observation
from flarewatch.engine.intake.recent import RecentEvents, event_keys
from flarewatch.engine.intake.selection import Scored, conditions_for


def placeable(events: Events, dropped: Dropped) -> Events:
    """Those with a possible time and, if they have directions, a possible direction."""
    possible = (events.time >= EARLIEST_TIME) & (events.time < LATEST_TIME)
    dropped.add("impossible time", len(possible) - (n := np.count_nonzero(possible)))
    if events.ra is not None and events.dec is not None:
        # Without its pointing the telescope is blind, so these are no sign of live time.
        possible &= np.isfinite(events.ra) & (np.abs(events.dec) <= 90)
        dropped.add("no direction", n - (n := np.count_nonzero(possible)))
    return events if n == len(possible) else events[possible]


class Batch:
    """Events with possible times. What is worked out for all of them at once is kept.

    Attributes:
        all_new: Whether they are in time order, and surely hold no repeats.
    """

    def __init__(
        self, events: Events, recent: RecentEvents, context: Context, keep_events: bool
    ) -> None:
        # A copy, so that the compiled loops meet one kind of array whatever the reader gave.
        self.events, self.time, self.keys = events, np.array(events.time, float), event_keys(events)
        self.directions = events.ra is not None
        self.in_order = not disorder(self.time)[0]
        self.all_new = self.in_order and recent.all_new(self.time, self.keys)
        self._context, self._keep_events = context, keep_events
        self._conditions: dict[Conditions | None, Conditions] = {}
        self._scored: dict[tuple[object, ...], Scored] = {}

    def conditions(self, of_run: Conditions | None) -> Conditions:
        if (own := self._conditions.get(of_run)) is None:
            own = self._conditions[of_run] = conditions_for(self.events, self._context, of_run)
        return own

    def scored(self, like: Conditions, directions: bool, observation: Observation) -> Scored | None:
        """For slices of these conditions. None if the events are of another kind than theirs."""
        if self.conditions(observation.conditions).cells != like.cells:
            return None
        if self.directions != directions:
            return None
        key = like.cells if like.model else like.name, observation.gaps, observation.unusable
        if (scored := self._scored.get(key)) is None:
            cut = self._context.analysis.selection.min_gammaness
            scored = Scored(self.events, like, observation, cut, self._keep_events)
            self._scored[key] = scored
        return scored
