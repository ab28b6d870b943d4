"""When to tell the engine, which has no clock, that a stream has fallen silent."""

import time

from flarewatch.data.messages import StreamKey, Tick

GROWTH = 0.1
"""Ticks follow each other at this share of the silence: some 120 of them cover three months."""

LONGEST_SILENCE = 90 * 86400.0
"""By then every night has closed and every episode has ended."""


class Silence:
    """Ticks come after `patience` seconds, and then ever more rarely. Times are monotonic."""

    def __init__(self, patience: float) -> None:
        self.heard: dict[StreamKey, float] = {}
        self._patience = patience
        self._due: dict[StreamKey, float] = {}
        self._excused_until = 0.0

    def hear(self, stream: StreamKey, wall_time: float | None = None) -> None:
        """With `wall_time`, a silence from before a restart carries on."""
        now = time.monotonic()
        self.heard[stream] = now if wall_time is None else now - max(0, time.time() - wall_time)
        self._due[stream] = now + self._patience

    def wall_time(self, stream: StreamKey) -> float | None:
        """When the stream was last heard."""
        heard = self.heard.get(stream)
        return None if heard is None else time.time() - (time.monotonic() - heard)

    def forget(self, stream: StreamKey) -> None:
        self.heard.pop(stream, None)
        self._due.pop(stream, None)

    def excuse(self, seconds: float) -> None:
        """Send no ticks yet. Events that an outage held up would otherwise be late."""
        self._excused_until = time.monotonic() + seconds + self._patience

    def ticks(self, now: float) -> list[Tick]:
        """For the streams that were silent up to this time."""
        if now < self._excused_until:
            return []
        ticks = []
        for stream in [stream for stream, due in self._due.items() if due <= now]:
            idle = now - self.heard[stream]
            ticks.append(Tick(stream, round(idle, 1)))
            self._due[stream] = now + max(self._patience, GROWTH * idle)
            if idle > LONGEST_SILENCE:
                del self._due[stream]
        return ticks
