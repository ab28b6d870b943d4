"""The compiled loops that come before and after a model's regressor."""

from csea.arrays import Floats, Integers, Mask
from csea.compiled import compiled


@compiled
def confine(columns: Floats, ranges: Floats, outside: Mask, unusable: Mask) -> None:
    """Mark the events that leave the training's ranges, and move them to the nearest edge."""
    for f in range(len(ranges)):
        column = columns[f]
        floor, low, high, ceiling = ranges[f, 0], ranges[f, 1], ranges[f, 2], ranges[f, 3]
        for i in range(len(column)):
            value = column[i]
            unusable[i] |= not ((value >= floor) & (value <= ceiling))
            outside[i] |= (value < low) | (value > high)
            value = value if value > low else low  # NaN too
            column[i] = value if value < high else high


@compiled
def find_cells(
    energy: Floats,
    spread: Floats,
    lowest: float,
    width: float,
    first: Integers,
    cuts: Floats,
    cell: Integers,
) -> None:
    for i in range(len(energy)):
        step = min(max(int((energy[i] - lowest) / width), 0), len(first) - 1)
        cell[i] = first[step] + (spread[i] > cuts[step, 0]) + (spread[i] > cuts[step, 1])
