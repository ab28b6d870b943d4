"""Data quality: ADWIN watches the background for clouds, moonlight and changes of hardware.

Only OFF events are watched, since a flare changes the ON events. A mark never stops the search.
"""

import math
from functools import cache

import numpy as np
from msgspec import Struct, field

from csea.arrays import Floats
from flarewatch.engine import airmass
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.steps import ImageSample

PERIOD = 30.0  # live seconds of one reading, unless OFF events are scarce
MIN_EVENTS = 10
MAX_READINGS = 120
RECENT = 4, 12, 36  # the numbers of readings that are held against the older ones
MARK_LASTS = 1200.0  # s

MOST_OUTSIDE, OUTSIDE_MEMORY = 0.2, 300.0
"""The share of events that may lie beyond the training's ranges, over so many live seconds."""

SMALLEST_RATE_CHANGE = math.log(1.3)
SMALLEST_IMAGE_CHANGE = 0.15  # in the share of images above the earlier median

SAME_IMAGES = 0.025
"""In log airmass. Images shrink in step with it, and twice this would pass for a fault."""

OFF_RATE = "OFF rate"


class Series(Struct):
    """The latest readings of some quantities since one of them changed, a row for each reading."""

    rows: Floats | None = None

    def steps(self, *readings: float) -> list[list[float]]:
        """Take a row. Returns each quantity's steps in level, for the `RECENT` that are due."""
        row = np.array([readings])
        self.rows = row if self.rows is None else np.concatenate((self.rows[-MAX_READINGS:], row))
        steps: list[list[float]] = _contrasts(len(self.rows)).dot(self.rows).T.tolist()
        return steps

    def real_step(self, column: int, steps: list[float], smallest: float) -> float:
        """The first of a quantity's steps that matters and that ADWIN sees too, or else 0."""
        for step, recent in zip(steps, RECENT, strict=False):
            if abs(step) >= smallest and self.rows is not None:
                # ADWIN needs four standard errors. Asking only then mostly spares its import.
                values = self.rows[:, column]
                error = values.std() * math.sqrt(1 / (len(values) - recent) + 1 / recent)
                if abs(step) > 4 * error and _adwin_sees_change(values / smallest):
                    return step
        return 0.0


@cache
def _contrasts(length: int) -> Floats:
    """The weights that give the mean of the recent readings, less that of the older ones."""
    recent = np.array([n for n in RECENT if length >= 2 * n + 2])[:, None]
    return np.where(np.arange(length) >= length - recent, 1 / recent, -1 / (length - recent))


def _adwin_sees_change(values: Floats) -> bool:
    """A fresh detector each time, so that the saved state holds nothing of river's."""
    from river.drift import ADWIN

    detector = ADWIN(clock=1, min_window_length=3, grace_period=8)
    for value in values.tolist():
        detector.update(4 * value)  # Its bound has an absolute term, which this puts near 1.
        if detector.drift_detected:
            return True
    return False


class Quality(Struct):
    """The state of the sky and the camera, as the OFF events show it.

    Attributes:
        rates: The ln of the OFF rate, beside that which the response foresees.
        shares: Of the images that lie above each of the `medians`.
        marks: For each quantity that changed, the words for it and the time until which they hold.
        medians: Of each image parameter at `log_airmass`, as a scale-free reference.
        events, outside: Recent events, and those of them beyond the training's feature ranges.
    """

    rates: Series = field(default_factory=Series)
    shares: Series = field(default_factory=Series)
    marks: dict[str, tuple[str, float]] = {}
    seconds: float = 0.0
    n_off: float = 0.0
    background: float = 0.0
    cosmic_rays: float = 0.0
    images: list[Floats] = []
    medians: Floats | None = None
    log_airmass: float = 0.0
    events: float = 0.0
    outside: float = 0.0

    def add(self, piece: OnOffDataset, images: ImageSample | None) -> None:
        model, (n_on, background) = piece.conditions.model, piece.counts.sum(axis=1).tolist()
        if model is not None and images is not None:
            fading = math.exp(-piece.livetime / OUTSIDE_MEMORY)
            self.events = self.events * fading + n_on + piece.n_off
            self.outside = self.outside * fading + images.n_outside
            if (zenith := images.zenith) is not None:
                self._follow_airmass(airmass.log_airmass(zenith))
            if images.of_background is not None:
                self.images.append(images.of_background)
        self.seconds += piece.livetime
        self.cosmic_rays += piece.cosmic_rays
        self.n_off += piece.n_off
        self.background += background
        if self.seconds >= PERIOD and self.n_off >= MIN_EVENTS:
            self._read_rate(piece.stop)
            if model is not None and self.images:
                self._read_images(model.features, piece.stop)
            self.seconds = self.n_off = self.background = self.cosmic_rays = 0.0

    def notes(self, time: float) -> list[str]:
        return [words for words, until in self.marks.values() if time < until]

    def dimmed(self, time: float) -> bool:
        words, until = self.marks.get(OFF_RATE, ("", 0.0))
        return time < until and "fell" in words

    @property
    def outside_training(self) -> bool:
        return self.outside > MOST_OUTSIDE * self.events + MIN_EVENTS / 2

    def _read_rate(self, time: float) -> None:
        """A step counts only as far as it lies outside the range from 0 to the step foreseen."""
        rate, foreseen = (math.log(x / self.seconds) for x in (self.background, self.cosmic_rays))
        steps = [
            step - min(max(step, min(explained, 0)), max(explained, 0))
            for step, explained in zip(*self.rates.steps(rate, foreseen), strict=True)
        ]
        if step := self.rates.real_step(0, steps, SMALLEST_RATE_CHANGE):
            words = "rose (moonlight, or a clearing sky?)" if step > 0 else "fell (clouds?)"
            self.marks[OFF_RATE] = f"the OFF rate {words}", time + MARK_LASTS
            self.rates = Series()

    def _read_images(self, names: tuple[str, ...], time: float) -> None:
        images = np.concatenate(self.images)
        if self.medians is None:
            if len(images) >= 4 * MIN_EVENTS:
                self.medians, self.images = np.median(images, axis=0), []
            return
        self.images, series = [], self.shares
        steps = series.steps(*((images > self.medians).sum(axis=0) / len(images)).tolist())
        for column, name in enumerate(names):
            if series.real_step(column, steps[column], SMALLEST_IMAGE_CHANGE):
                self.marks[name] = f"the image parameter {name} shifted", time + MARK_LASTS
                self._forget_images()  # Against the old medians, a second shift would not show.

    def _follow_airmass(self, log_airmass: float) -> None:
        """Images change with the zenith angle, which is no fault."""
        if abs(log_airmass - self.log_airmass) > SAME_IMAGES:
            self.log_airmass = log_airmass
            self._forget_images()

    def _forget_images(self) -> None:
        self.medians, self.images, self.shares = None, [], Series()
