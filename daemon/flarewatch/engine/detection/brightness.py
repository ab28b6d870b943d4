"""Whether a flare has doubled or faded since its brightness was last told."""

import math
from typing import Literal

from msgspec import Struct

from csea.arrays import Floats
from flarewatch.engine import airmass
from flarewatch.engine.dataset import OnOffDataset

Change = Literal["brighter", "fainter"]

TESTS: tuple[tuple[Change, float, float], ...] = (
    ("brighter", 1.2, 2.0),
    ("brighter", 1.2, 6.0),
    ("fainter", 0.75, 0.3),
)
"""A CUSUM for each change: of the second multiple of the told level against the first."""

EVIDENCE = 12.0  # nats
PRECISE = 20.0  # the signal to noise up to which further data refine the told level
SHORTEST_FADING = 300.0  # s; time for the OFF events to show whether it is a cloud
CLOUD = 0.8  # of the OFF rate

NEW_ENERGIES = 2.0
"""Cells whose exposure has grown more than this were hardly measured, and are left out."""


class ToldLevel(Struct, dict=True):
    """The counts behind an alert, which predict those of each cell without any spectral model.

    Attributes:
        counts: As in a dataset.
        exposure: Of each cell, to a standard spectrum.
        evidence, since: Of each of `TESTS`, with the time at which it was last zero.
    """

    counts: Floats
    exposure: Floats
    livetime: float
    log_airmass: float
    alpha: float
    evidence: list[float]
    since: list[float]

    def __post_init__(self) -> None:
        self._predicted_for: object = None

    @classmethod
    def of(cls, dataset: OnOffDataset) -> ToldLevel:
        alpha = dataset.background_variance / dataset.background if dataset.n_off else 0.0
        start = [0.0] * len(TESTS), [dataset.stop] * len(TESTS)
        exposure = _exposure(dataset)
        return cls(dataset.counts, exposure, dataset.livetime, dataset.log_airmass, alpha, *start)

    def update(self, piece: OnOffDataset) -> tuple[Change, float] | None:
        """Take a slice. Returns a change that is now certain, and when it began."""
        if self._predicted_for != piece.conditions:
            self._predict(piece)
        on, background = (piece.counts @ self._cells).tolist()
        excess, zenith = on - background, piece.log_airmass - self.log_airmass
        levels = {
            "brighter": (max(self._signal, 0) + self._error) * airmass.allowance(zenith),
            "fainter": max(self._signal - self._error, 0) / airmass.allowance(-zenith),
        }
        noise, found = self._noise * piece.livetime + 1e-9, None
        for i, (change, unchanged, changed) in enumerate(TESTS):
            before, after = (x * levels[change] * piece.livetime for x in (unchanged, changed))
            weight = math.log((after + noise) / (before + noise))
            self.evidence[i] += weight * (excess + noise) - (after - before)
            if self.evidence[i] <= 0:
                self.evidence[i], self.since[i] = 0.0, piece.stop
            elif self.evidence[i] >= EVIDENCE and (
                change == "brighter" or piece.stop - self.since[i] >= SHORTEST_FADING
            ):
                found = change, self.since[i]
        if self._signal < PRECISE * self._error and max(self.evidence) < EVIDENCE / 2:
            self.counts = self.counts + piece.counts
            self.exposure = self.exposure + _exposure(piece)
            self.livetime += piece.livetime
            self._predicted_for = None
        return found

    def under_cloud(self, dataset: OnOffDataset) -> bool:
        """Whether these later data have clearly less background, per second and per exposure."""
        by_exposure = dataset.cosmic_rays / float(self.exposure.sum())
        growth = min(dataset.livetime / self.livetime, by_exposure)
        expected = float(self.counts[1].sum() * growth)
        error = math.sqrt(self.alpha * expected * (1 + growth))
        return dataset.background < min(CLOUD * expected, expected - 2 * error)

    def restart(self, time: float) -> None:
        self.evidence, self.since = [0.0] * len(TESTS), [time] * len(TESTS)

    def _predict(self, piece: OnOffDataset) -> None:
        """The rates that the told level gives under this slice's conditions."""
        self._predicted_for = piece.conditions
        now = piece.conditions.cosmic_rays
        self._cells = (now * self.livetime < NEW_ENERGIES * self.exposure) * 1.0
        scale = self._cells * now / (self.exposure + 1e-300)
        on, background = (self.counts @ scale).tolist()
        variance = (self.counts[0] + self.alpha * self.counts[1]) @ scale**2
        self._signal, self._noise = on - background, (1 + self.alpha) * background
        self._error = math.sqrt(variance + self.livetime**-2)


def _exposure(dataset: OnOffDataset) -> Floats:
    first, *rest = (c.cosmic_rays * seconds for c, seconds in dataset.livetimes.items())
    return sum(rest, first)
