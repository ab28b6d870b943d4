"""Each event's contribution to the density of its window, for those who ask."""

from dataclasses import dataclass

import numpy as np

from csea.arrays import Floats, Integers, Mask
from csea.spectrum import Spectrum
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import Window, unix_time


@dataclass(frozen=True, eq=False)
class Contributions:
    """The events of one window. `by_cell[cell[on]]` sums to its density; OFF events add nothing."""

    stream: StreamKey
    window_id: str
    time: Floats
    on: Mask
    cell: Integers
    log10_energy: Floats
    by_cell: Floats


class ContributionLog:
    """Keeps events until a window holds them, and uses as few windows as cover them all."""

    def __init__(self) -> None:
        self._finished: list[Contributions] = []
        self._events: list[tuple[Floats, Mask, Integers]] = []
        self._latest: tuple[Window, Spectrum] | None = None
        self._covered_until = 0.0

    def add(self, time: Floats, on: Mask, cell: Integers) -> None:
        self._events.append((time, on, cell))

    def close_window(self, window: Window, spectrum: Spectrum | None) -> None:
        start = unix_time(window.start)
        if self._latest is not None and window.stop < self._latest[0].stop:  # a late file
            self.flush()
            self._covered_until = 0.0
        waiting = (
            ((time >= self._covered_until) & (time < start)).any() for time, *_ in self._events
        )
        if any(waiting):  # This window has moved past them, so the one before must serve.
            self.flush()
        self._events = [e for e in self._events if e[0].max() >= start]
        self._latest = None if spectrum is None else (window, spectrum)

    def take(self) -> list[Contributions]:
        finished, self._finished = self._finished, []
        return finished

    def flush(self) -> None:
        if self._latest is None or not self._events:
            return
        (window, spectrum), self._latest = self._latest, None
        time, on, cell = (np.concatenate(column) for column in zip(*self._events, strict=True))
        self._covered_until = unix_time(window.stop)
        inside = (time >= unix_time(window.start)) & (time < self._covered_until)
        events = time[inside], on[inside], cell[inside]
        stream = StreamKey(window.telescope, window.target)
        self._finished.append(
            Contributions(
                stream, window.id, *events, spectrum.log10_energy, spectrum.contributions()
            )
        )
