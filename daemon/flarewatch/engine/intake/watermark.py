"""How far behind a producer's events tend to arrive, and so how long a slice has to wait.

As in Flink, ON and OFF events are two inputs, each with a watermark of its own, and time passes
with the slower. The delays are learned, so that a prompt producer's alerts wait for nothing.
"""

import numpy as np
from msgspec import Struct, field

from csea.arrays import Floats, Mask

LONGEST_WAIT = 600.0  # s, for one region's events
LONGEST_DISORDER = 60.0  # s; events that come later are an accident, and teach nothing
LONGEST_PATIENCE = 300.0  # s
MARGIN = 1.25

# Disorder holds up every slice, while the other two delays end when the next event comes.
DISORDER_HALF_LIFE = 30.0  # s
HALF_LIFE = 600.0  # s


class Delays(Struct):
    """One stream's recent delays, in seconds.

    Attributes:
        lag: Of the ON events and of the OFF events, behind the other region's.
        disorder: Of events behind later ones of their own region.
        patience: The silence after which a producer that sends in batches has carried on.
        look_back: For how long events are remembered, since others have come that late. Only
            then can a late event be told from a repeated one.
    """

    lag: list[float] = field(default_factory=lambda: [0.0, 0.0])
    disorder: float = 0.0
    patience: float = 0.0
    look_back: float = 0.0

    def update(self, time: Floats, on: Mask, newest: list[float]) -> None:
        """Learn from events out of order. `newest` has each region's latest time before them."""
        front = np.maximum(np.maximum.accumulate(time), max(newest))
        for region, rows in enumerate((on, ~on)):
            own = time[rows]
            behind = np.maximum(np.maximum.accumulate(own), newest[region]) - own
            lag = min((front[rows] - own)[behind == 0].max(initial=0), LONGEST_WAIT)
            self.lag[region] = max(self.lag[region], float(lag))
            disorder = behind[behind <= LONGEST_DISORDER].max(initial=0)
            self.disorder = max(self.disorder, float(disorder))

    def note_silence(self, seconds: float) -> None:
        self.patience = max(self.patience, min(MARGIN * seconds + 10, LONGEST_PATIENCE))

    def note_late(self, seconds: float) -> None:
        """With a reserve, so that it lasts while it fades until a producer's next batch."""
        if seconds <= LONGEST_WAIT:
            self.look_back = max(self.look_back, 3 * seconds)

    def fade(self, seconds: float) -> None:
        if self.look_back:  # A jump of the time hardly counts: it may be the late events' own.
            self.look_back = max(self.look_back - min(seconds, LONGEST_DISORDER) / 2, 0.0)
        if self.patience or self.disorder or any(self.lag):
            fading = 0.5 ** (seconds / HALF_LIFE)
            self.lag, self.patience = [lag * fading for lag in self.lag], self.patience * fading
            self.disorder *= 0.5 ** (seconds / DISORDER_HALF_LIFE)

    def lateness(self, configured: float) -> float:
        return configured if self.disorder <= configured else MARGIN * self.disorder

    def still_due(self, region: int, seconds_behind: float) -> bool:
        """Could this region's events for a time so far behind the newest be on their way?"""
        return seconds_behind < MARGIN * self.lag[region]
