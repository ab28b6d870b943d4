"""Runs for a table that names none but gives the pointing: one for each stretch at one pointing."""

import math
from dataclasses import dataclass
from itertools import pairwise

import erfa
import numpy as np

from csea.arrays import Floats
from flarewatch.data.messages import EARLIEST_TIME, LATEST_TIME, RunStart, StreamKey
from flarewatch.io.readers.rows import Rows

MAX_TRACKING_ERROR = 0.05
"""Degrees. A pointing that moves by more has slewed, or drifts."""

MAX_PAUSE = 600.0
"""Seconds without an event, after which the same pointing is another run."""


@dataclass
class _Stretch:
    """`directions` sums the unit vectors of the pointing over the `events`."""

    stream: int
    start: float
    stop: float
    events: int
    directions: Floats

    def goes_on_with(self, later: _Stretch) -> bool:
        moved = math.degrees(erfa.sepp(self.directions, later.directions)) > MAX_TRACKING_ERROR
        return later.stream == self.stream and later.start - self.stop <= MAX_PAUSE and not moved

    def run(self, stream: StreamKey) -> tuple[RunStart, float]:
        ra, dec = np.degrees(erfa.c2s(self.directions)).tolist()
        spread = math.acos(min(float(np.linalg.norm(self.directions)) / self.events, 1))
        tracked = math.degrees(spread) <= MAX_TRACKING_ERROR
        start = RunStart(
            *(stream, int(self.start), self.start),
            pointing_ra=ra % 360 if tracked else None,
            pointing_dec=dec if tracked else None,
        )
        return start, math.nextafter(self.stop, math.inf)


class Pointings:
    """Collects the stretches of any number of batches, whose rows may come in any order."""

    def __init__(self) -> None:
        self._stretches: list[_Stretch] = []

    def update(self, rows: Rows, ra: Floats, dec: Floats) -> None:
        known = (rows.time >= EARLIEST_TIME) & (rows.time < LATEST_TIME)
        known &= (np.abs(ra) <= 360) & (np.abs(dec) <= 90)
        order = np.lexsort([rows.time, rows.columns["stream"]])
        order = order[known[order]]
        if not len(order):
            return
        stream, time = rows.columns["stream"][order], rows.time[order]
        directions = erfa.s2c(np.radians(ra[order]), np.radians(dec[order]))
        steps = np.degrees(np.linalg.norm(np.diff(directions, axis=0), axis=1))
        breaks = (np.diff(stream) != 0) | (np.diff(time) > MAX_PAUSE) | (steps > MAX_TRACKING_ERROR)
        edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(order)]
        self._stretches += [
            _Stretch(
                int(stream[a]), float(time[a]), float(time[b - 1]), b - a, directions[a:b].sum(0)
            )
            for a, b in pairwise(edges)
        ]

    def extend(self, other: Pointings) -> None:
        self._stretches += other._stretches

    def runs(self, streams: list[StreamKey]) -> list[tuple[RunStart, float]]:
        """Each run's start, and its stop time. An event taken during a slew makes no run."""
        joined: list[_Stretch] = []
        for stretch in sorted(self._stretches, key=lambda each: (each.stream, each.start)):
            if joined and (last := joined[-1]).goes_on_with(stretch):
                last.stop = max(last.stop, stretch.stop)
                last.events += stretch.events
                last.directions = last.directions + stretch.directions
            else:
                joined.append(stretch)
        return [each.run(streams[each.stream]) for each in joined if each.stop - each.start >= 1]
