"""Data quality: ADWIN watches the background for clouds, moonlight and changes of hardware.

Only OFF events are watched, since a flare changes the ON events. A mark never stops the search.
"""

import math

import numpy as np
from msgspec import Struct

from csea.arrays import Floats
from flarewatch.engine import airmass
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.steps import ImageSample

PERIOD = 30.0  # live seconds of one reading, unless OFF events are scarce
MIN_EVENTS = 10
SHORTEST_SERIES, MAX_READINGS = 10, 120
RECENT_READINGS = 4, 12, 36  # which are held against the older ones
MARK_LASTS = 1200.0  # s

SMALLEST_RATE_CHANGE = math.log(1.3)
SMALLEST_IMAGE_CHANGE = 0.15  # in the share of images above the earlier median

SAME_IMAGES = 0.025
"""In log airmass. Images shrink in step with it, and twice this would pass for a fault."""

OFF_RATE = "OFF rate"


class Series(Struct):
    """One quantity's latest readings since it last changed, each with the value foreseen."""

    readings: list[tuple[float, float]] = []

    def change(self, reading: float, smallest: float, foreseen: float = 0.0) -> float:
        """Take a reading. Returns the step in level if it matters and ADWIN sees it, else 0.

        A step counts only as far as it lies outside the range from 0 to the step foreseen.
        """
        del self.readings[:-MAX_READINGS]
        self.readings.append((reading, foreseen))
        if (length := len(self.readings)) < SHORTEST_SERIES:
            return 0.0
        values, foreseen_values = zip(*self.readings, strict=True)
        for recent in RECENT_READINGS:
            if length < 2 * recent + 2 or abs(step := _step(values, recent)) < smallest:
                continue
            explained = _step(foreseen_values, recent)
            step -= min(max(step, min(explained, 0)), max(explained, 0))
            # ADWIN needs four standard errors. Asking only then spares a quiet night its import.
            error = float(np.std(values)) * math.sqrt(1 / (length - recent) + 1 / recent)
            clear = abs(step) >= smallest and abs(step) > 4 * error
            if clear and _adwin_sees_change(np.divide(values, smallest)):
                self.readings = []
                return step
        return 0.0


def _step(values: tuple[float, ...], recent: int) -> float:
    """The mean of the last few values, less that of the others."""
    return sum(values[-recent:]) / recent - sum(values[:-recent]) / (len(values) - recent)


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
        marks: For each quantity that changed, the words for it and the time until which they hold.
        medians: Of each image parameter at `log_airmass`, as a scale-free reference.
        events, outside: Recent events, and those of them beyond the training's feature ranges.
    """

    series: dict[str, Series] = {}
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
        model = piece.conditions.model
        if model is not None and images is not None:
            fading = math.exp(-piece.livetime / 300)
            self.events = self.events * fading + piece.n_on + piece.n_off
            self.outside = self.outside * fading + images.n_outside
            if (zenith := images.zenith) is not None:
                self._follow_airmass(airmass.log_airmass(zenith))
            if images.of_background is not None:
                self.images.append(images.of_background)
        self.seconds += piece.livetime
        self.cosmic_rays += piece.cosmic_rays
        self.n_off += piece.n_off
        self.background += piece.background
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
        return self.outside > 0.2 * self.events + 5

    def _series(self, name: str) -> Series:
        return self.series.get(name) or self.series.setdefault(name, Series())

    def _read_rate(self, time: float) -> None:
        rate, foreseen = (math.log(x / self.seconds) for x in (self.background, self.cosmic_rays))
        if step := self._series(OFF_RATE).change(rate, SMALLEST_RATE_CHANGE, foreseen):
            words = "rose (moonlight, or a clearing sky?)" if step > 0 else "fell (clouds?)"
            self.marks[OFF_RATE] = f"the OFF rate {words}", time + MARK_LASTS

    def _read_images(self, names: tuple[str, ...], time: float) -> None:
        images = np.concatenate(self.images)
        if self.medians is None:
            if len(images) >= 4 * MIN_EVENTS:
                self.medians, self.images = np.median(images, axis=0), []
            return
        self.images = []
        changed = False
        for name, above in zip(names, (images > self.medians).sum(axis=0).tolist(), strict=True):
            if self._series(name).change(above / len(images), SMALLEST_IMAGE_CHANGE):
                self.marks[name] = f"the image parameter {name} shifted", time + MARK_LASTS
                changed = True
        if changed:  # Against the old medians a second shift the same way would not show.
            self._forget_images()

    def _follow_airmass(self, log_airmass: float) -> None:
        """Images change with the zenith angle, which is no fault."""
        if abs(log_airmass - self.log_airmass) > SAME_IMAGES:
            self.log_airmass = log_airmass
            self._forget_images()

    def _forget_images(self) -> None:
        self.medians, self.images = None, []
        self.series = {name: s for name, s in self.series.items() if name == OFF_RATE}
