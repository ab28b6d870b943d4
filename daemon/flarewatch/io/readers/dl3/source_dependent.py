"""Event lists of a source-dependent analysis, such as lstchain's.

Their events have no direction of their own. Each is written at the position that it was selected
for: the target's, or one of a few OFF positions at the same offset.
"""

from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Mask
from csea.sphere import project
from flarewatch.data.field import Position

SAME_POSITION = 0.05
"""Degrees by which the tracking may scatter the copies of one position."""

TARGET_TOLERANCE = 0.2
"""Degrees. lstchain works the positions out at a run's first event, while it may still settle."""

MOST_POSITIONS = 12
STRAYS = 0.02
"""The part of the events that may lie elsewhere. Fewer make no position."""

FEWEST_OFF_EVENTS = 30
"""Fewer could lie at a few positions by chance."""


class Labels(NamedTuple):
    """Which events were selected for the target, and which for another position."""

    on: Mask
    off: Mask
    n_off_positions: int

    @property
    def are_evident(self) -> bool:
        """Whether the directions themselves show that they are assumed positions."""
        enough = self.on.any() and np.count_nonzero(self.off) >= FEWEST_OFF_EVENTS
        return bool(enough and (self.on | self.off).mean() >= 1 - STRAYS)


def labels(ra: Floats, dec: Floats, target: Position) -> Labels:
    x, y = project(ra, dec, *target)
    places = x + 1j * y
    left = np.isfinite(places)
    on, off = np.zeros((2, len(places)), bool)
    n_off_positions = 0
    for _ in range(MOST_POSITIONS):
        if not left.any():
            break
        sample = places[left][:: 1 + left.sum() // 64]
        densest = sample[(abs(sample - sample[:, None]) < SAME_POSITION).sum(axis=1).argmax()]
        members = left & (abs(places - densest) < SAME_POSITION)
        left &= ~members
        if abs(densest) < TARGET_TOLERANCE:
            on |= members
        elif members.sum() > STRAYS * off.sum():
            off |= members
            n_off_positions += 1
        else:
            break
    return Labels(on, off, n_off_positions)
