"""The compiled loops that come before and after a model's regressor.

The regressor sees only the `scored` events, packed together. These loops pack and unpack them.
"""

import numpy as np

from csea.arrays import Floats, Integers, Mask
from csea.compiled import compiled

MOVED, UNUSABLE = 1, 2
"""Bits of what can be wrong with an event's features."""


@compiled
def confine(
    inputs: Floats, scored: Mask, ranges: Floats, zenith_limits: Floats
) -> tuple[Floats, Mask]:
    """Move each value into the training's range, and take unusable events out of `scored`.

    Args:
        inputs: A row for each feature, and then perhaps one of zenith angles.
        zenith_limits: The lowest and highest angle, and the one that stands for a missing angle.

    Returns:
        The regressor's columns for the scored events, and which events were moved.
    """
    n = len(scored)
    columns, faults = np.empty(inputs.shape, np.float32), np.zeros(n, np.int32)
    for f in range(len(ranges)):
        floor, low, high, ceiling = ranges[f, 0], ranges[f, 1], ranges[f, 2], ranges[f, 3]
        for i in range(n):
            value = np.float32(inputs[f, i])
            fault = 0 if (value >= floor) & (value <= ceiling) else UNUSABLE
            faults[i] |= fault | (MOVED if (value < low) | (value > high) else 0)
            value = value if value > low else low
            columns[f, i] = value if value < high else high
    for f in range(len(ranges), len(inputs)):
        lowest, highest, typical = zenith_limits[0], zenith_limits[1], zenith_limits[2]
        for i in range(n):
            angle = inputs[f, i]
            known = (angle >= 0) & (angle < 90)
            columns[f, i] = min(max(angle, lowest), highest) if known else typical

    outside, count = np.empty(n, np.bool), 0
    for i in range(n):
        scored[i] &= faults[i] < UNUSABLE
        outside[i] = scored[i] & (faults[i] == MOVED)
        count += scored[i]
    if count == n:
        return columns, outside
    packed, at = np.empty((len(columns), count), np.float32), 0
    for i in range(n):
        if scored[i]:
            for f in range(len(columns)):
                packed[f, at] = columns[f, i]
            at += 1
    return packed, outside


@compiled
def find_cells(
    mean: Floats,
    std: Floats,
    scored: Mask,
    first: Integers,
    cuts: Floats,
    lowest: float,
    width: float,
) -> tuple[Integers, Floats, Floats]:
    n, at = len(scored), 0
    cell, energy, spread = np.empty(n, np.int64), np.empty(n), np.empty(n)
    for i in range(n):
        if scored[i]:
            x, error = mean[at], std[at]
            step = np.uint64(min(max(int((x - lowest) / width), 0), len(first) - 1))
            cell[i] = first[step] + (error > cuts[step, 0]) + (error > cuts[step, 1])
            energy[i], spread[i] = x, error
            at += 1
        else:
            cell[i], energy[i], spread[i] = -1, np.nan, np.nan
    return cell, energy, spread
