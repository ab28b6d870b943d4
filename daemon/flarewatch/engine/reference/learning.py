"""A baseline learned from the stream's own past."""

import math

from msgspec import Struct

from flarewatch.engine.dataset import OnOffDataset, extended
from flarewatch.engine.reference.baseline import Baseline, measure_baseline
from flarewatch.engine.reference.clouds import (
    THICKEST_CLOUD,
    background_ratio,
    beyond_clouds,
    same_background,
)

LESSON = 300.0
"""Live seconds taken in at a time. Each waits for the next, in case a flare was starting in it."""

WARM_UP = 3 * LESSON
MEMORY = 30 * 3600.0  # live seconds in which old data fade by 1/e
DIM_SPELL = 1800.0  # live seconds after which dimmer data are judged
LONGEST_CLOUD = 4 * 3600.0  # live seconds after which they count whatever the OFF rate did
YOUTH = 7200.0  # live seconds for which the baseline might stem from a cloudy sky


class Learner(Struct):
    """
    Attributes:
        past: All that has been taken in.
        dim: Data fainter than the baseline, set aside until it is known whether a cloud passed.
        steady_sky: Whether the OFF rate stayed as usual throughout `dim`.
        moonlit: Whether the OFF rate has been seen to rise without the source.
        unfitted: Live seconds in `past` that `baseline` does not yet reflect.
        last: The latest part of `past`.
    """

    baseline: Baseline | None = None
    past: OnOffDataset | None = None
    dim: OnOffDataset | None = None
    steady_sky: bool = True
    moonlit: bool = False
    waiting: OnOffDataset | None = None
    current: OnOffDataset | None = None
    unfitted: float = 0.0
    last: OnOffDataset | None = None

    def add(self, piece: OnOffDataset) -> None:
        self.current = extended(self.current, piece)
        if self.current.livetime >= LESSON:
            lesson, self.waiting, self.current = self.waiting, self.current, None
            if lesson is not None:
                self._take_in(lesson)

    def forget_recent(self) -> None:
        """The newest data were not quiet after all."""
        self.waiting = self.current = self.dim = None

    @property
    def may_be_cloudy(self) -> bool:
        """Could all that was learned so far stem from a cloudy sky?"""
        past = self.past
        return past is not None and past.n_off > 0 and past.livetime < YOUTH and not self.moonlit

    def clearing(self, recent: OnOffDataset) -> float:
        """The factor by which the sky may have cleared since the baseline was learned."""
        assert self.past is not None
        ratio, error = background_ratio(recent, self.past)
        return ratio if 1 + 3 * error < ratio < 1 / THICKEST_CLOUD else 1.0  # or else moonlight

    def reconsider(self, episode: OnOffDataset) -> None:
        """An episode has lasted until the night's end. Might it be the sky that has cleared?

        Nothing is learned in an episode, so such a baseline would else raise an alert every night.
        """
        if self.past is None or self.baseline is None or episode.livetime < self.past.livetime:
            return
        signal = self._signal_ratio(episode)[0]
        if 1 < signal < 1 / THICKEST_CLOUD and not (
            same_background(self.past, episode) and beyond_clouds(1 / signal, self.past, episode)
        ):
            self._start_over(episode)

    def _take_in(self, lesson: OnOffDataset) -> None:
        if self.baseline is not None and self.past is not None:
            signal, signal_error = self._signal_ratio(lesson)
            sky, sky_error = background_ratio(lesson, self.past)
            if self.may_be_cloudy and sky > 1.2 + 3 * sky_error:
                self.moonlit = signal + 3 * signal_error < 0.8 * sky
                if self.clearing(lesson) > 1 and signal > 1.2 + 2 * signal_error:
                    self._start_over(lesson)
                    return
            if signal + 2 * signal_error < 0.8 or sky + 2 * sky_error < 0.85:
                steady = same_background(lesson, self.past)
                self.steady_sky = steady and (self.dim is None or self.steady_sky)
                self.dim = extended(self.dim, lesson).compacted()
                if self.dim.livetime >= DIM_SPELL:
                    self._judge(self.dim, self.past)
                return
        self._merge(lesson)

    def _judge(self, dim: OnOffDataset, past: OnOffDataset) -> None:
        """Learning from a cloud would turn every clear night after it into a flare."""
        signal, signal_error = self._signal_ratio(dim)
        brightest = signal + 2 * signal_error
        # A cloud shows best against the data just before it, at the same zenith and moon.
        no_cloud = self.steady_sky and beyond_clouds(brightest, dim, self.last or past)
        if signal > 0.9:  # Only the background fell, as when the moon sets.
            self._merge(dim)
        elif no_cloud or dim.livetime >= LONGEST_CLOUD:
            if brightest >= 0.5:
                self._merge(dim)
            elif dim.livetime >= min(past.livetime, LONGEST_CLOUD):  # The past was itself a flare.
                self._start_over(dim)

    def _start_over(self, lesson: OnOffDataset) -> None:
        self.past = self.baseline = None
        self._merge(lesson)

    def _merge(self, lesson: OnOffDataset) -> None:
        self.dim, self.last = None, lesson
        faded = self.past and self.past.faded(math.exp(-lesson.livetime / MEMORY))
        self.past = past = extended(faded, lesson).compacted()
        self.unfitted += lesson.livetime
        # After a change of model the old baseline serves until the new data are about as good.
        inherited = min(self.baseline.livetime or 0, YOUTH) if self.baseline else 0
        enough = past.livetime >= max(0.99 * (WARM_UP - LESSON), inherited)
        if enough and self.unfitted >= 0.15 * past.livetime:
            self.baseline, self.unfitted = measure_baseline(past), 0.0

    def _signal_ratio(self, dataset: OnOffDataset) -> tuple[float, float]:
        """Excess over the baseline's prediction, with the error that it has if that is right."""
        assert self.baseline is not None
        expected = dataset.expected(self.baseline.under(dataset.conditions)[0]).sum() + 1e-9
        variance = expected + dataset.background + dataset.background_variance
        return dataset.excess / expected, math.sqrt(variance) / expected
