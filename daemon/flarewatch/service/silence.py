"""When to tell the engine, which has no clock, that a stream has fallen silent."""

import math
import time
from collections.abc import Callable

from flarewatch.data.messages import StreamKey, Tick


class Silence:
    """Ticks come after `patience` seconds, and then ever more rarely. Times are monotonic."""

    def __init__(self, patience: float) -> None:
        self.heard: dict[StreamKey, float] = {}
        self._patience = patience
        self._reported: dict[StreamKey, float] = {}
        self._excused_until = -math.inf

    def hear(self, stream: StreamKey) -> None:
        self.heard[stream] = time.monotonic()
        self._reported.pop(stream, None)

    def clear(self) -> None:
        self.heard.clear()
        self._reported.clear()

    def excuse(self, seconds: float) -> None:
        """Count no silence yet. Events that an outage held up would otherwise be late."""
        self._excused_until = time.monotonic() + seconds

    def ticks(self, now: float, unsettled: Callable[[StreamKey, float], bool]) -> list[Tick]:
        """`unsettled` says whether a stream, told of so much silence, has use for more."""
        ticks = []
        for stream, heard in self.heard.items():
            idle = now - max(heard, self._excused_until)
            reported = self._reported.get(stream, 0.0)
            if idle >= reported + max(self._patience, reported / 4):
                self._reported[stream] = idle
                if unsettled(stream, reported):
                    ticks.append(Tick(stream, round(idle, 1)))
        return ticks
