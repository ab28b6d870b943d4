"""The running sequential test: slices in, evidence out. The mathematics is `csea.sequential`."""

import math

import numpy as np
from msgspec import Struct, field

from csea import sequential
from csea.arrays import Floats
from csea.counts import borrow_from_neighbours
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.detection.null_hypothesis import NullHypothesis
from flarewatch.engine.spectra import DRIFT_SHARE
from flarewatch.engine.steps import Slice

SEQUENTIAL_SHARE = 1 - DRIFT_SHARE  # of the false alarms

SAVED_FOR_DUSK = 0.1
"""A flare may have begun while nobody looked, so part of the allowance waits for such moments."""

MOST_SAVED = 1200.0  # live seconds of allowance; a new stream starts with these
DUSK = 20.0  # live seconds in which they are given out
BACKGROUND_MEMORY = 600.0  # live seconds
RENEWAL = 0.25  # of that memory, after which the stakes are chosen anew

_SHAPE_TEMPLATES = sequential.HARDENING > 0


class Background(Struct):
    """The recent background in the ON region. An error in it costs delay, but no false alarms."""

    counts: Floats
    seconds: float = 0.0

    def add(self, piece: OnOffDataset) -> None:
        fading = math.exp(-piece.livetime / BACKGROUND_MEMORY)
        self.counts = self.counts * fading + piece.counts[1]
        self.seconds = self.seconds * fading + piece.livetime

    def shorten(self, seconds: float) -> None:
        if self.seconds > seconds:
            self.counts, self.seconds = self.counts * seconds / self.seconds, seconds

    def rate(self, cosmic_rays: Floats, alpha: float) -> Floats:
        """Per cell. One made-up OFF event makes the first seconds cautious."""
        if not alpha:
            return np.zeros_like(self.counts)
        counts = borrow_from_neighbours(self.counts, alpha) * (cosmic_rays > 0)
        return (counts + alpha * cosmic_rays / cosmic_rays.sum()) / (self.seconds + 5)


class SequentialTest(Struct, dict=True):
    """A Shiryaev-Roberts statistic for each flare template.

    Attributes:
        statistic: Of each template, in live seconds of allowance. Their sum is held against the
            seconds between false alarms.
        stakes_from: The background rate that the current stakes were chosen for.
        looks: How often the present evidence has been held back, since the sky might explain it.
    """

    statistic: Floats = field(default_factory=lambda: np.zeros_like(sequential.PRIOR))
    saved: float = MOST_SAVED
    at_dusk: float = 0.0
    background: Background | None = None
    stakes_from: Floats | None = None
    stakes_age: float = 0.0
    looks: int = 0

    def __post_init__(self) -> None:
        self._chosen_for: tuple[NullHypothesis, float] | None = None
        self._stakes: tuple[Floats, Floats] | None = None
        self._flares: Floats | None = None

    @property
    def evidence(self) -> float:
        """Chance reaches this level at most once in as many live seconds."""
        return float(self.statistic.sum())

    def restart(self) -> None:
        self.statistic, self.looks = np.zeros_like(self.statistic), 0

    def hold(self, threshold: float) -> None:
        """Kept at the threshold, the evidence is gone as soon as the reference has caught up."""
        self.statistic = self.statistic * min(threshold / self.evidence, 1)
        self.looks += 1

    def resume(self) -> None:
        """Observation resumes after a long gap."""
        self.at_dusk, self.saved = self.at_dusk + self.saved, 0.0

    def background_changed(self) -> None:
        """As in another night, or when cells come into use whose background is not known yet."""
        if self.background is not None:
            self.background.shorten(DUSK)
        self.stakes_from = None

    def watch_background(self, piece: OnOffDataset) -> None:
        if self.background is None:
            self.background = Background(np.zeros(piece.counts.shape[1]))
        self.background.add(piece)
        self.stakes_age += piece.livetime

    def log_likelihoods(
        self, step: Slice, null: NullHypothesis, alpha: float, sky_allowance: float
    ) -> Floats:
        """ln L of each flare template over the null hypothesis, for one slice.

        Args:
            alpha: 0 for a stream without OFF events.
            sky_allowance: A further factor on the tolerated signal.
        """
        background, piece = self._expected_background(null, alpha), step.dataset
        # Stakes are chosen anew every so often, and always before their slice is seen.
        if self._chosen_for != (null, alpha):
            self._chosen_for, self._stakes, self._flares = (null, alpha), None, None
        if step.likelihood is not None:
            if self._flares is None:
                self._flares = null.flare_fluxes(background)
            return step.likelihood.log_likelihoods(null.tolerated, self._flares)
        if self._stakes is None:
            self._stakes = null.stakes(background, alpha)
        payoffs, cost = self._stakes
        return payoffs @ piece.counts.ravel() - cost * (piece.livetime * sky_allowance)

    def update(self, gain: Floats, step: Slice, held: bool) -> Floats:
        """Take a slice's log-likelihoods, and return those that counted.

        If `held`, the templates of another shape do not.
        """
        livetime = step.new.livetime
        # ON and OFF counts make poor stakes until the background is known. A field's need no time.
        dusk = DUSK if step.likelihood is None else 1.0
        saving = min(SAVED_FOR_DUSK * livetime, MOST_SAVED - self.saved)
        released = self.at_dusk * -math.expm1(-livetime / dusk)
        self.saved, self.at_dusk = self.saved + saving, self.at_dusk - released
        allowance = SEQUENTIAL_SHARE * (livetime - saving + released)
        growth = np.exp(np.minimum(gain, 200))
        self.statistic = (self.statistic + allowance * sequential.PRIOR) * growth
        if not held:
            return gain
        self.statistic[_SHAPE_TEMPLATES] = 0
        return np.where(_SHAPE_TEMPLATES, 0.0, gain)

    def _expected_background(self, null: NullHypothesis, alpha: float) -> Floats:
        seconds = 0.0 if self.background is None else self.background.seconds
        if self.stakes_from is None or self.stakes_age >= seconds * RENEWAL:
            cosmic_rays = null.conditions.cosmic_rays
            if null.conditions.response.kind == "face value":
                cosmic_rays = np.ones_like(cosmic_rays)
            background = self.background or Background(np.zeros_like(cosmic_rays))
            self.stakes_from, self.stakes_age = background.rate(cosmic_rays, alpha), 0.0
            self._chosen_for = None
        return self.stakes_from
