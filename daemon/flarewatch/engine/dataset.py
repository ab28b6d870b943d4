"""Counts and exposure over a stretch of time. A slice is the smallest; datasets add."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from msgspec import Struct, structs

from csea.arrays import Floats, Integers
from csea.counts import Counts
from csea.drift import Sample
from csea.response import exposure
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
        n_off = float(on_off[1].sum())
        counts = on_off.astype(float)
        counts[1] *= alpha
        cosmic_rays = livetime * float(conditions.cosmic_rays.sum())
        livetimes = {conditions: livetime}
        return cls(
            start,
            stop,
            counts,
            n_off,
            alpha**2 * n_off,
            livetime,
            livetimes,
            cosmic_rays,
            estimated,
            livetime * unfollowed(conditions, zenith),
            zenith,
        )

    def __add__(self, other: OnOffDataset) -> OnOffDataset:
        return total((self, other))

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
        total = exposure((c.response, seconds) for c, seconds in self.livetimes.items())
        mean = replace(total, matrix=total.matrix / self.livetime)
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
        n_on, background = self.counts.sum(axis=1).tolist()
        variance = n_on + self.background_variance
        return float((n_on - background) / variance**0.5) if variance else 0.0

    def overlaps(self, start: float, stop: float) -> bool:
        return self.start < stop and start < self.stop

    def expected(self, flux: Floats) -> Floats:
        """Signal counts per cell from a flux per true bin."""
        return np.sum([c.response.matrix @ flux * s for c, s in self.livetimes.items()], axis=0)

    def sample(self) -> Sample:
        """In the form that the numerics take."""
        on, background = self.counts
        alpha = self.background_variance / self.background if self.n_off else 0.0
        total = exposure((c.response, seconds) for c, seconds in self.livetimes.items())
        return Sample(total, Counts(on, background, alpha * background), self.livetime)


def total(datasets: Iterable[OnOffDataset]) -> OnOffDataset:
    """Their sum, in whatever order they come."""
    first, *rest = datasets
    start, stop, counts, n_off, variance, livetime, _, cosmic_rays, estimated, airmass, zenith = (
        structs.astuple(first)
    )
    livetimes = first.livetimes.copy()
    for other in rest:
        if other.stop < stop:  # The most recent conditions stay last.
            livetimes = {c: 0.0 for c in other.livetimes if c not in livetimes} | livetimes
            for conditions, seconds in other.livetimes.items():
                livetimes[conditions] += seconds
        else:
            stop = other.stop
            for conditions, seconds in other.livetimes.items():
                livetimes[conditions] = livetimes.pop(conditions, 0.0) + seconds
        start = start if start < other.start else other.start
        counts = counts + other.counts
        n_off += other.n_off
        variance += other.background_variance
        livetime += other.livetime
        cosmic_rays += other.cosmic_rays
        estimated = estimated or other.estimated
        airmass += other.airmass_seconds
        if zenith is None:
            zenith = other.zenith
        elif other.zenith is not None and other.livetime:
            zenith += (other.zenith - zenith) * other.livetime / livetime
    return OnOffDataset(
        start,
        stop,
        counts,
        n_off,
        variance,
        livetime,
        livetimes,
        cosmic_rays,
        estimated,
        airmass,
        zenith,
    )


def extended(dataset: OnOffDataset | None, later: OnOffDataset) -> OnOffDataset:
    return later if dataset is None else dataset + later
