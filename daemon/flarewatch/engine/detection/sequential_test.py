"""The running sequential test: slices in, evidence out. See `csea.shiryaev_roberts`."""

import math

import numpy as np
from msgspec import Struct, field

from csea import sequential, shiryaev_roberts
from csea.arrays import Floats
from csea.counts import borrow_from_neighbours
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.detection.null_hypothesis import NullHypothesis, Weights
from flarewatch.engine.spectra import DRIFT_SHARE
from flarewatch.engine.steps import Slice

SEQUENTIAL_SHARE = 1 - DRIFT_SHARE  # of the false alarms

SAVED_FOR_DUSK = 0.1
"""A flare may have begun while nobody looked, so part of the allowance waits for such moments."""

MOST_SAVED = 1200.0  # live seconds of allowance; a new stream starts with these
DUSK = 20.0  # live seconds in which they are given out
BACKGROUND_MEMORY = 600.0  # live seconds
MADE_UP_SECONDS = 5.0  # in which one OFF event is assumed, to make the first weights cautious
RENEWAL = 150.0  # live seconds until weights are chosen anew; sooner if the data have tripled

DEFERRED = np.where(sequential.BRIGHTNESS < 8, 0.7, 0.0)
"""The share of each template's allowance that waits for a pretrigger. The rest serves where that is
misled. Bright flares are found within a slice or two, before a pretrigger could act."""

_NO_COSTS, _NONE_DEFERRED = np.zeros((3, len(DEFERRED))), np.zeros(len(DEFERRED))
_SHAPE_TEMPLATES = sequential.HARDENING > 0


class Background(Struct):
    """The recent background in the ON region. An error in it costs delay, but no false alarms."""

    counts: Floats
    seconds: float = 0.0

    def add(self, piece: OnOffDataset) -> None:
        fading = math.exp(-piece.livetime / BACKGROUND_MEMORY)
        self.counts *= fading
        self.counts += piece.counts[1]
        self.seconds = self.seconds * fading + piece.livetime

    def shorten(self, seconds: float) -> None:
        if self.seconds > seconds:
            self.counts, self.seconds = self.counts * seconds / self.seconds, seconds

    def rate(self, cosmic_rays: Floats, alpha: float) -> Floats:
        """Per cell."""
        if not alpha:
            return np.zeros_like(self.counts)
        counts = borrow_from_neighbours(self.counts, alpha) * (cosmic_rays > 0)
        return (counts + alpha * cosmic_rays / cosmic_rays.sum()) / (self.seconds + MADE_UP_SECONDS)


def _per_template() -> Floats:
    return np.zeros(len(sequential.PRIOR))


class SequentialTest(Struct, dict=True):
    """A Shiryaev-Roberts statistic for each flare template.

    Attributes:
        statistic, pretrigger: Of each template, in live seconds of allowance.
        reserve, credit: The allowance that waits for the pretrigger, and a factor on the statistic.
        saved, at_dusk: The allowance that waits for the next dusk, and what is left of this one's.
        assumed_background, weights_age: The rate that the weights were chosen for, and when.
        looks: How often the present evidence has been held back, since the sky might explain it.
    """

    statistic: Floats = field(default_factory=_per_template)
    saved: float = MOST_SAVED
    at_dusk: float = 0.0
    background: Background | None = None
    assumed_background: Floats | None = None
    weights_age: float = 0.0
    looks: int = 0
    pretrigger: Floats = field(default_factory=_per_template)
    reserve: float = 0.0
    credit: float = 1.0

    def __post_init__(self) -> None:
        self._chosen_for: tuple[NullHypothesis, float] | None = None
        self._weights: Weights | None = None
        self._flares: Floats | None = None

    @property
    def evidence(self) -> float:
        """The test fires when this reaches the live seconds between false alarms."""
        return float(sum(self.statistic.tolist()) * self.credit)

    def evidence_of_alarm(self, threshold: float) -> float:
        """Chance gives so strong an alarm at most once in as many live seconds.

        The credit holds only at the threshold, and so does not count beyond it.
        """
        return max(self.evidence / self.credit, threshold)

    def restart(self) -> None:
        self.statistic, self.pretrigger = _per_template(), _per_template()
        self.credit, self.looks = 1.0, 0

    def hold(self, threshold: float) -> None:
        """Kept at the threshold, the evidence is gone as soon as the reference has caught up."""
        self.statistic *= min(threshold / self.evidence, 1)
        self.looks += 1

    def resume(self) -> None:
        """Observation resumes after a long gap."""
        self.at_dusk, self.saved = self.at_dusk + self.saved, 0.0

    def background_changed(self) -> None:
        """As in another night, or when cells come into use whose background is not known yet."""
        if self.background is not None:
            self.background.shorten(DUSK)
        self.assumed_background = None

    def add_background(self, piece: OnOffDataset) -> None:
        if self.background is None:
            self.background = Background(np.zeros(piece.counts.shape[1]))
        self.background.add(piece)
        self.weights_age += piece.livetime

    def log_likelihoods(
        self, step: Slice, null: NullHypothesis, alpha: float, sky_allowance: float
    ) -> Floats:
        """Two rows of flare templates: ln L over the null hypothesis, and the expected sky.

        Args:
            alpha: 0 for a stream without OFF events.
            sky_allowance: A further factor on the tolerated signal.
        """
        background, piece = self._expected_background(null, alpha), step.dataset
        # Weights are chosen anew every so often, and always before their slice is seen.
        if self._chosen_for != (null, alpha):
            self._chosen_for, self._weights, self._flares = (null, alpha), None, None
        if step.likelihood is not None:
            if self._flares is None:
                self._flares = null.flare_fluxes(background)
            return np.array([step.likelihood.log_likelihoods(null.tolerated, self._flares)] * 2)
        if self._weights is None:
            self._weights = null.weights(background, alpha)
        factors, costs = self._weights
        gains: Floats = sequential.log_likelihoods(
            piece.counts, factors, costs, alpha, float(piece.livetime), sky_allowance
        )
        return gains

    def update(
        self,
        step: Slice,
        null: NullHypothesis,
        alpha: float,
        sky_allowance: float,
        shape_held: bool,
        threshold: float,
    ) -> Floats:
        """Test one slice. Returns the ln L that counted: if `shape_held`, none of other shapes."""
        gains, livetime = self.log_likelihoods(step, null, alpha, sky_allowance), step.new.livetime
        # A field's own likelihood needs no time to learn the background, and has no pretrigger.
        weights = self._weights if step.likelihood is None else None
        saving = min(SAVED_FOR_DUSK * livetime, MOST_SAVED - self.saved)
        released = self.at_dusk * -math.expm1(-livetime / (DUSK if weights else 1.0))
        self.saved, self.at_dusk = self.saved + saving, self.at_dusk - released
        self.reserve, self.credit = shiryaev_roberts.update(
            self.statistic,
            self.pretrigger,
            self.reserve,
            self.credit,
            gains,
            weights.costs if weights else _NO_COSTS,
            sequential.PRIOR,
            DEFERRED if weights else _NONE_DEFERRED,
            SEQUENTIAL_SHARE * (livetime - saving),
            SEQUENTIAL_SHARE * released,
            null.signal if weights else 0.0,
            livetime * sky_allowance,
            float(threshold),
        )
        gain: Floats = gains[0]
        if shape_held:
            for values in self.statistic, self.pretrigger, gain:
                values[_SHAPE_TEMPLATES] = 0
        return gain

    def _expected_background(self, null: NullHypothesis, alpha: float) -> Floats:
        seconds = 0.0 if self.background is None else self.background.seconds
        if self.assumed_background is None or self.weights_age >= min(seconds * 2 / 3, RENEWAL):
            cosmic_rays = null.conditions.cosmic_rays
            if null.conditions.response.kind == "face value":
                cosmic_rays = np.ones_like(cosmic_rays)
            background = self.background or Background(np.zeros_like(cosmic_rays))
            self.assumed_background, self.weights_age = background.rate(cosmic_rays, alpha), 0.0
            self._chosen_for = None
        return self.assumed_background
