"""Where a telescope really pointed during a run, and when it did not."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Mask
from flarewatch.data.field import Position
from flarewatch.data.messages import RunStart

MAX_POINTING_ERROR = 0.1
"""Degrees. Farther from its place, the telescope is settling, slewing or at another offset."""

LEAST_HELD = 0.25
"""The part of the time for which a run's pointing must be held, or the telescope did not track."""

LONGEST_SEAM = 1.0
"""Seconds between two files of one run beyond which something is missing."""

NO_POINTING = "the pointing is missing, a placeholder, or does not follow the sky"


class Tracking(NamedTuple):
    """`gaps` are the (start, stop) of the times at which the telescope pointed elsewhere."""

    pointing: Position
    gaps: list[tuple[float, float]]


def on_the_sky(ra: Floats | float, dec: Floats | float) -> Mask:
    """Whether a direction is one, and not NaN or a placeholder such as -999 or (0, 0)."""
    return (np.abs(ra) <= 360) & (np.abs(dec) <= 90) & (np.not_equal(ra, 0) | np.not_equal(dec, 0))


def tracking(starts: Floats, stops: Floats, ra: Floats, dec: Floats) -> Tracking | None:
    """From the pointing in consecutive stretches of time; None if none is known and held.

    The run's pointing is the one that was held longest.
    """
    known = np.flatnonzero(on_the_sky(ra, dec))
    if not len(known):
        return None

    def near(position: Position) -> Mask:
        within = np.zeros(len(ra), bool)
        within[known] = position.separation(ra[known], dec[known]) < MAX_POINTING_ERROR
        return within

    candidates = (Position(ra[row], dec[row]) for row in known[:: 1 + len(known) // 32])
    held = max(map(near, candidates), key=lambda rows: (rows @ (stops - starts), rows.sum()))
    if held @ (stops - starts) < LEAST_HELD * (stops - starts)[known].sum():
        return None
    first = ra[held][0]  # The median of differences does not mind the wrap at 360 degrees.
    center = (first + np.median((ra[held] - first + 180) % 360 - 180)) % 360
    pointing = Position(float(center), float(np.median(dec[held])))
    changes = np.flatnonzero(np.diff(near(pointing), prepend=True, append=True))
    gaps = zip(starts[changes[::2]].tolist(), stops[changes[1::2] - 1].tolist(), strict=True)
    return Tracking(pointing, list(gaps))


def whole_run(parts: Sequence[tuple[RunStart, float]]) -> tuple[RunStart, float]:
    """One start and stop time for a run whose parts, in time order, lie in several files.

    The time between the parts is a gap, and so is a part that is unusable or points elsewhere.
    """
    runs = [run for run, _ in parts]
    starts, stops = np.array([(run.start, stop) for run, stop in parts]).T
    usable = [run for run in runs if run.unusable is None]
    if len(parts) == 1 or not usable:
        return runs[0], float(stops.max())
    reached = np.maximum.accumulate(stops)[:-1]
    gaps = [gap for run in usable for gap in run.gaps]
    gaps += [gap for gap in zip(reached, starts[1:], strict=True) if gap[1] - gap[0] > LONGEST_SEAM]
    gaps += [(run.start, stop) for run, stop in parts if run.unusable is not None]
    whole = replace(usable[0], start=runs[0].start)
    ra, dec = np.array([(run.pointing_ra, run.pointing_dec) for run in runs], float).T
    if on_the_sky(ra, dec).any():
        if (tracked := tracking(starts, stops, ra, dec)) is None:
            return replace(whole, unusable=NO_POINTING), float(stops.max())
        whole = replace(whole, pointing_ra=tracked.pointing.ra, pointing_dec=tracked.pointing.dec)
        gaps += tracked.gaps
    durations = [stop - run.start for run, stop in parts if run.unusable is None]
    live_fraction = float(np.average([run.live_fraction for run in usable], weights=durations))
    merged = tuple(map(tuple, union(np.reshape(gaps, (-1, 2))).tolist()))
    return replace(whole, live_fraction=live_fraction, gaps=merged), float(stops.max())


def union(intervals: Floats) -> Floats:
    """The same times as rows of start and stop that are in order, and do not overlap."""
    merged: list[list[float]] = []
    for start, stop in sorted(intervals[intervals[:, 1] > intervals[:, 0]].tolist()):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], stop)
        else:
            merged.append([start, stop])
    return np.reshape(merged, (-1, 2))
