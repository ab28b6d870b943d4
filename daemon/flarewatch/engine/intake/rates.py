"""How long a lull can last by chance, given the recent rate of events."""

import math

from msgspec import Struct

SUSPICIOUS = 5.0
"""A lull less probable than exp(-this) is waited out: its events may be on their way."""

IMPOSSIBLE = 15.0
"""A lull or deficit less probable than exp(-this) means that data are missing."""

MEMORY_EVENTS = 40
MEMORY_SLICES = 3
LONGEST_LULL = 1800.0  # s


class EventRate(Struct):
    """The latest events of one region and the seconds that they took, both fading."""

    events: float = 0.0
    seconds: float = 0.0

    def longest_lull(self, nats: float = IMPOSSIBLE) -> float:
        """The lull whose probability is exp(-nats). A new stream is taken to be faint.

        After N events in T seconds, a lull exceeds t with probability (1 + t / T)**-N.
        """
        if self.events < 1 or not self.seconds:
            return LONGEST_LULL
        return min(self.seconds * math.expm1(nats / self.events), LONGEST_LULL)

    def expected(self, seconds: float) -> float:
        return self.events * seconds / self.seconds if self.seconds else 0.0

    def falls_short(self, n: int, seconds: float) -> bool:
        """Are `n` events in so many seconds too few to be chance? By the binomial deviance."""
        if n >= self.expected(seconds):
            return False
        total = n + self.events
        share = total * seconds / (seconds + self.seconds)
        own = n * math.log(n / share) if n else 0.0
        return own + self.events * math.log(self.events / (total - share)) > IMPOSSIBLE

    def update(self, n: int, lull: float, span: float) -> None:
        """Take `n` events that came within `span` seconds, after a lull."""
        if not span:  # Events that share one coarse time stamp say little about the lulls.
            n = 1
        self.seconds += min(lull, LONGEST_LULL) + span
        self.events += n
        if (fading := max(MEMORY_EVENTS, MEMORY_SLICES * n) / self.events) < 1:
            self.events, self.seconds = self.events * fading, self.seconds * fading
