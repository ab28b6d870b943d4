"""Counts and exposure over a stretch of time. A slice is the smallest; datasets add."""

from collections.abc import Iterable
from functools import reduce
from operator import add

from msgspec import Struct, structs

from csea.arrays import Floats, Integers
from csea.counts import Counts
from csea.sample import Sample
from flarewatch.engine.airmass import unfollowed
from flarewatch.engine.conditions import Conditions

MAX_RUN_RESPONSES = 3


class OnOffDataset(Struct, frozen=True):
    """ON and OFF counts in each cell, with the live time under each response.

    Attributes:
        counts: Two rows of cells: ON events, and OFF events times alpha.
        background_variance: The sum of alpha**2 over the OFF events.
        cosmic_rays: Proportional to the background, if it followed the response to gamma rays.
            Real backgrounds lie between that and a constant rate.
        estimated: Whether any of the live time was estimated from the events themselves.
        airmass_seconds: Live time times the log airmass that the responses do not follow.
        zenith: In degrees, the mean over the live time.
    """

    start: float
    stop: float
    counts: Floats
    n_off: float
    background_variance: float
    livetime: float
    livetimes: dict[Conditions, float]
    cosmic_rays: float
    estimated: bool = False
    airmass_seconds: float = 0.0
    zenith: float | None = None

    @classmethod
    def of_slice(
        cls,
        start: float,
        stop: float,
        on_off: Integers,
        alpha: float,
        livetime: float,
        conditions: Conditions,
        estimated: bool = False,
        zenith: float | None = None,
    ) -> OnOffDataset:
        counts = on_off.astype(float)
        off = counts[1]
        n_off = float(off.sum())
        off *= alpha
        return cls(
            start,
            stop,
            counts,
            n_off,
            alpha**2 * n_off,
            livetime,
            {conditions: livetime},
            livetime * conditions.cosmic_ray_rate,
            estimated,
            livetime * unfollowed(conditions, zenith),
            zenith,
        )

    def __add__(self, other: OnOffDataset) -> OnOffDataset:
        earlier, later = (other, self) if other.stop < self.stop else (self, other)
        livetimes = earlier.livetimes.copy()
        for conditions, seconds in later.livetimes.items():  # The most recent stay last.
            livetimes[conditions] = livetimes.pop(conditions, 0.0) + seconds
        livetime, zenith = self.livetime + other.livetime, self.zenith
        if zenith is None:
            zenith = other.zenith
        elif other.zenith is not None and other.livetime:
            zenith += (other.zenith - zenith) * other.livetime / livetime
        return OnOffDataset(
            self.start if self.start < other.start else other.start,
            later.stop,
            self.counts + other.counts,
            self.n_off + other.n_off,
            self.background_variance + other.background_variance,
            livetime,
            livetimes,
            self.cosmic_rays + other.cosmic_rays,
            self.estimated or other.estimated,
            self.airmass_seconds + other.airmass_seconds,
            zenith,
        )

    def faded(self, factor: float) -> OnOffDataset:
        """As if only this share of the time had been observed."""
        return OnOffDataset(
            self.start,
            self.stop,
            self.counts * factor,
            self.n_off * factor,
            self.background_variance * factor,
            self.livetime * factor,
            {conditions: seconds * factor for conditions, seconds in self.livetimes.items()},
            self.cosmic_rays * factor,
            self.estimated,
            self.airmass_seconds * factor,
            self.zenith,
        )

    def compacted(self, most: int = MAX_RUN_RESPONSES) -> OnOffDataset:
        """Merge more than `most` runs' responses into one, so that a long dataset stays small."""
        if len(self.livetimes) <= most or self.conditions.model is not None or not self.livetime:
            return self
        mean = self.sample().per_second
        merged = Conditions(f"mean of {self.start} to {self.stop}, {self.livetime} s", mean)
        return structs.replace(self, livetimes={merged: self.livetime})

    @property
    def conditions(self) -> Conditions:
        """The most recent."""
        return next(reversed(self.livetimes))

    @property
    def log_airmass(self) -> float:
        return self.airmass_seconds / self.livetime if self.livetime else 0.0

    @property
    def n_on(self) -> float:
        return float(self.counts[0].sum())

    @property
    def background(self) -> float:
        return float(self.counts[1].sum())

    @property
    def excess(self) -> float:
        return self.n_on - self.background

    @property
    def signal_to_noise(self) -> float:
        """The excess over its error."""
        n_on = self.n_on
        variance = n_on + self.background_variance
        return float((n_on - self.background) / variance**0.5) if variance else 0.0

    def overlaps(self, start: float, stop: float) -> bool:
        return self.start < stop and start < self.stop

    def expected(self, flux: Floats) -> Floats:
        """Signal counts per cell from a flux per true bin."""
        return reduce(add, (c.response.matrix.dot(flux) * s for c, s in self.livetimes.items()))

    def sample(self) -> Sample:
        """In the form that the numerics take."""
        on, background = self.counts
        alpha = self.background_variance / self.background if self.n_off else 0.0
        parts = [(c.response, seconds) for c, seconds in self.livetimes.items()]
        return Sample.of(parts, Counts(on, background, alpha * background), self.livetime)


def total(datasets: Iterable[OnOffDataset]) -> OnOffDataset:
    """Their sum, in whatever order they come."""
    return reduce(add, datasets)


def extended(dataset: OnOffDataset | None, later: OnOffDataset) -> OnOffDataset:
    return later if dataset is None else dataset + later
