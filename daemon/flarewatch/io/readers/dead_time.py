"""A camera's dead time, from the waits between its triggers."""

import math
from dataclasses import dataclass

from csea.arrays import Floats

LONGEST_WAIT = 0.01
"""Seconds. A longer wait between two triggers is a pause, and tells nothing of the dead time."""

FEWEST_WAITS = 1000

MOST_DEAD = 0.5
"""If even the shortest wait is this share of the mean, the triggers came from a clock."""


@dataclass
class Waits:
    """What the waits of one run add up to, in seconds."""

    shortest: float = math.inf
    total: float = 0.0
    count: int = 0

    def update(self, waits: Floats) -> None:
        waits = waits[(waits > 0) & (waits < LONGEST_WAIT)]
        self.shortest = float(waits.min(initial=self.shortest))
        self.total += float(waits.sum())
        self.count += len(waits)

    @property
    def live_fraction(self) -> float:
        """No trigger follows another within the dead time, so that is the shortest wait."""
        if self.count < FEWEST_WAITS:
            return 1.0
        dead = self.shortest * self.count / self.total
        return 1 - dead if dead < MOST_DEAD else 1.0
