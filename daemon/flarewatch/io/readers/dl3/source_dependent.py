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
"""Degrees by which the tracking scatters the copies of one position."""

MOST_POSITIONS = 12
FEWEST_EVENTS = 30
"""Fewer events could lie at a few positions by chance."""

LEAST_SHARE = 0.95


class Labels(NamedTuple):
    on: Mask
    off: Mask
    n_off_positions: int


def labels(ra: Floats, dec: Floats, pointing: Position, target: Position) -> Labels:
    """Which events were selected for the target, and which for another position."""
    x, y = project(ra, dec, *pointing)
    places, place = x + 1j * y, complex(*map(float, project(*target, *pointing)))
    on = abs(places - place) < SAME_POSITION
    left = ~on & (abs(abs(places) - abs(place)) < SAME_POSITION)
    off, n_positions = np.zeros_like(on), 0
    while left.any() and n_positions < MOST_POSITIONS:
        sample = places[left][:: 1 + left.sum() // 64]
        densest = sample[(abs(sample - sample[:, None]) < SAME_POSITION).sum(axis=1).argmax()]
        members = left & (abs(places - densest) < SAME_POSITION)
        if members.sum() * MOST_POSITIONS < off.sum() / max(n_positions, 1):
            break  # strays, from while the telescope settled
        off, left, n_positions = off | members, left & ~members, n_positions + 1
    return Labels(on, off, n_positions)


def is_evident(found: Labels) -> bool:
    """Whether the directions themselves show that they are assumed positions."""
    enough = np.count_nonzero(found.off) >= FEWEST_EVENTS
    return enough and bool((found.on | found.off).mean() >= LEAST_SHARE)
