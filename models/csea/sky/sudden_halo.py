"""The halo of a known source that has just flared; see `csea.sky.halo`."""

import numpy as np

from csea.arrays import Floats
from csea.compiled import compiled
from csea.sky.halo import CORE_WEIGHT, RIM

RIM_SIGMAS = 1.5
SAFETY = 2.0
MEMORY = 30.0  # live seconds


@compiled
def halo(brightness: Floats, masks: Floats, x: float, y: float, own: int) -> float:
    """The factor on the background at a position. No halo falls more slowly than distance**-3.

    Args:
        brightness: Each source's excess in the rim of its mask, relative to the background.
        masks: Rows of x, y and radius.
        own: The row of a source that is left out; beyond the last for none.
    """
    factor = 1.0
    for k in range(len(masks)):
        if brightness[k] > 0 and k != own:
            distance = ((x - masks[k, 0]) ** 2 + (y - masks[k, 1]) ** 2) ** 0.5
            rim = (1 + RIM) / 2 * masks[k, 2]
            factor += SAFETY * brightness[k] * (rim / max(distance, rim)) ** 3
    return factor


@compiled
def add_halos(
    background: Floats,
    x: Floats,
    y: Floats,
    masks: Floats,
    rim_shares: Floats,
    rims: Floats,
    livetime: float,
) -> Floats:
    """Raises some events' `background` in place, and returns each source's brightness.

    Args:
        background: 0 for events that are not counted.
        rim_shares: The weighted background in each mask, for each counted event.
        rims: Rows of the recent weighted count in each mask and its expectation. They fade over
            the `livetime`, and these events are added, in place.
    """
    counted = 0
    for event in range(len(x)):
        counted += background[event] > 0
    brightness, fading = np.empty(len(masks)), np.exp(-livetime / MEMORY)
    for k in range(len(masks)):
        rims[k, 0] *= fading
        rims[k, 1] *= fading
        for event in range(len(x)):
            squared = (x[event] - masks[k, 0]) ** 2 + (y[event] - masks[k, 1]) ** 2
            if squared < masks[k, 2] ** 2:
                rims[k, 0] += CORE_WEIGHT if squared < (RIM * masks[k, 2]) ** 2 else 1.0
        rims[k, 1] += counted * rim_shares[k]
        excess = rims[k, 0] - rims[k, 1] - RIM_SIGMAS * rims[k, 1] ** 0.5
        brightness[k] = max(excess, 0.0) / max(rims[k, 1], rim_shares[k])
    for event in range(len(x)):
        background[event] *= halo(brightness, masks, x[event], y[event], len(masks))
    return brightness
