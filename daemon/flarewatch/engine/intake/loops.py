"""The intake's compiled loops. For the few events of a slice, each saves a dozen numpy calls."""

import math

from csea.arrays import Floats, Integers, Mask
from csea.compiled import compiled


@compiled
def disorder(values: Floats | Integers) -> tuple[int, int]:
    """How often a value is less than the one before or is NaN, and how often it is the same."""
    falls = ties = 0
    for i in range(len(values) - 1):
        falls += not values[i + 1] >= values[i]
        ties += values[i + 1] == values[i]
    return falls, ties


@compiled
def end_of_stretch(time: Floats, row: int, start: float, stop: float) -> int:
    """The first row after this one whose time is not between `start` and `stop`."""
    row += 1
    while row < len(time) and start <= time[row] < stop:
        row += 1
    return row


@compiled
def count_events(
    counts: Integers,
    n_cells: int,
    time: Floats,
    bins: Integers,
    marked: Mask,
    row: int,
    end: int,
    start: int,
    stop: int,
    passed: Integers,
) -> tuple[tuple[int, float, float], tuple[int, float, float], int, int, float]:
    """Add the events from `row` to `end` to `counts` if they lie from `start` to `stop`.

    Args:
        bins: See `Scored.bin`. Events with a negative one are passed over.
        marked: May be empty.
        passed: Gets the rows of those that passed the cuts.

    Returns:
        For ON and for OFF, their number and their first and last time. Then how many passed, how
        many are `marked`, and the earliest time from `stop` on, or infinity.
    """
    width = counts.shape[1]
    n_on = n_off = n_passed = n_marked = 0
    first_on = first_off = following = math.inf
    last_on = last_off = -math.inf
    for i in range(row, end):
        t, cell = time[i], bins[i]
        if cell < 0 or t < start:
            continue
        if t >= stop:
            following = min(following, t)
            continue
        if cell < width:
            counts[0, cell] += 1
            n_on, first_on, last_on = n_on + 1, min(first_on, t), max(last_on, t)
        else:
            cell -= width
            counts[1, cell] += 1
            n_off, first_off, last_off = n_off + 1, min(first_off, t), max(last_off, t)
        if len(marked):
            n_marked += marked[i]
        passed[n_passed] = i
        n_passed += cell < n_cells
    return (n_on, first_on, last_on), (n_off, first_off, last_off), n_passed, n_marked, following


@compiled
def sum_images(
    rows: Integers, zenith: Floats, outside: Mask, bins: Integers, width: int, most: int
) -> tuple[int, int, int, int]:
    """Sum up these rows, and move the first OFF ones to the front, `most` at most.

    `zenith` and `outside` may be empty.

    Returns:
        The sum of the zenith angles in millidegrees, how many events have one, how many are
        `outside`, and how many have been moved.
    """
    millidegrees = n_zenith = n_outside = n_moved = 0
    for row in rows:
        if len(zenith) and 0 <= zenith[row] < 90:
            millidegrees, n_zenith = millidegrees + int(zenith[row] * 1000), n_zenith + 1
        if len(outside):
            n_outside += outside[row]
            if n_moved < most and bins[row] >= width:
                rows[n_moved] = row
                n_moved += 1
    return millidegrees, n_zenith, n_outside, n_moved


@compiled
def thin_out(
    times: Floats, keys: Integers, bins: Integers, keep: Mask, split: float
) -> tuple[int, float, int, tuple[float, float], tuple[float, float]]:
    """Move the events to `keep` to the front of their arrays.

    Returns:
        Their number, newest time and highest key. Then the first and last time of the others,
        before `split` and from then on.
    """
    size, newest, highest = 0, 0.0, -1
    before = after = math.inf, -math.inf
    for i in range(len(times)):
        t = times[i]
        if keep[i]:
            newest, highest = max(newest, t), max(highest, keys[i])
            times[size], keys[size], bins[size] = t, keys[i], bins[i]
            size += 1
        elif t < split:
            before = min(before[0], t), max(before[1], t)
        else:
            after = min(after[0], t), max(after[1], t)
    return size, newest, highest, before, after
