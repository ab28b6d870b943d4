"""The running sequential test: slices in, evidence out. The mathematics is `csea.sequential`."""

import math

import numpy as np
from msgspec import Struct, field

from csea import sequential
from csea.arrays import Floats
from csea.counts import borrow_from_neighbours
from flarewatch.engine.dataset import OnOffDataset, total
from flarewatch.engine.detection.null_hypothesis import NullHypothesis

# How the false alarms are shared out.
SHAPE_TEST_SHARE = 0.05  # for EMD, and again for KS
SEQUENTIAL_SHARE = 1 - 2 * SHAPE_TEST_SHARE

SAVED_FOR_DUSK = 0.1
"""A flare may have begun while nobody looked, so part of the allowance waits for such moments."""

MOST_SAVED = 1200.0  # live seconds of allowance; a new stream starts with these
BACKGROUND_MEMORY = 600.0  # live seconds

_SHAPE_TEMPLATES = sequential.HARDENING > 0


class Background(Struct):
    """The recent background in the ON region. It sizes the stakes; no validity rests on it."""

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
        gain: log L of each template in the latest slice.
    """

    statistic: Floats = field(default_factory=lambda: np.zeros_like(sequential.PRIOR))
    saved: float = MOST_SAVED
    at_dusk: float = 0.0
    background: Background | None = None
    stakes_from: Floats | None = None
    stakes_age: float = 0.0

    def __post_init__(self) -> None:
        self._chosen_for: tuple[NullHypothesis, float] | None = None
        self.gain = np.zeros_like(self.statistic)

    @property
    def evidence(self) -> float:
        """Chance reaches this level at most once in as many live seconds."""
        return float(self.statistic.sum())

    def restart(self) -> None:
        self.statistic = np.zeros_like(self.statistic)

    def resume(self) -> None:
        """Observation resumes after a long gap."""
        self.at_dusk, self.saved = self.at_dusk + self.saved, 0.0

    def threshold_moved(self) -> None:
        """Cells have come into use whose background is not known yet."""
        if self.background is not None:
            self.background.shorten(20)
        self.stakes_from = None

    def watch_background(self, piece: OnOffDataset) -> None:
        if self.background is None:
            self.background = Background(np.zeros(piece.counts.shape[1]))
        self.background.add(piece)
        self.stakes_age += piece.livetime

    def log_likelihoods(
        self, piece: OnOffDataset, null: NullHypothesis, alpha: float, sky_allowance: float
    ) -> Floats:
        """ln L of each flare template over the null hypothesis, for one slice.

        Args:
            alpha: 0 for a stream without OFF events.
            sky_allowance: A further factor on the tolerated signal.
        """
        payoffs, cost = self._stakes(null, alpha)
        return payoffs @ piece.counts.ravel() - cost * (piece.livetime * sky_allowance)

    def update(self, gain: Floats, livetime: float, held: bool) -> None:
        """Take a slice's log-likelihoods. If `held`, leave out the templates of another shape."""
        self.gain = gain
        saving = min(SAVED_FOR_DUSK * livetime, MOST_SAVED - self.saved)
        released = self.at_dusk * -math.expm1(-livetime / 20)
        self.saved, self.at_dusk = self.saved + saving, self.at_dusk - released
        allowance = SEQUENTIAL_SHARE * (livetime - saving + released)
        growth = np.exp(np.minimum(self.gain, 200))
        self.statistic = (self.statistic + allowance * sequential.PRIOR) * growth
        if held:
            self.statistic[_SHAPE_TEMPLATES] = self.gain[_SHAPE_TEMPLATES] = 0

    def since_onset(self, pieces: list[OnOffDataset], null: NullHypothesis) -> OnOffDataset:
        """The latest pieces in which the leading template gains most."""
        leader = self.statistic.argmax()
        assert self._chosen_for is not None
        gains = []
        for piece in pieces:
            # The stakes are today's; the tolerated signal is that of the piece's own time.
            then = piece.expected(null.tolerated).sum()
            now = null.conditions.response.acceptance @ null.tolerated
            seconds = then / now if now else piece.livetime
            gains.append(
                self._payoffs[leader] @ piece.counts.ravel() - self._cost[leader] * seconds
            )
        return total(pieces[len(pieces) - 1 - int(np.cumsum(gains[::-1]).argmax()) :])

    def _stakes(self, null: NullHypothesis, alpha: float) -> tuple[Floats, Floats]:
        """Chosen anew every so often, and always before the slice that they are for is seen."""
        cosmic_rays = null.conditions.cosmic_rays
        if null.conditions.response.kind == "face value":
            cosmic_rays = np.ones_like(cosmic_rays)
        background = self.background or Background(np.zeros_like(cosmic_rays))
        if self.stakes_from is None or self.stakes_age >= background.seconds / 10:
            self.stakes_from, self.stakes_age = background.rate(cosmic_rays, alpha), 0.0
            self._chosen_for = None
        if self._chosen_for != (null, alpha):
            self._chosen_for = null, alpha
            self._payoffs, self._cost = null.stakes(self.stakes_from, alpha)
        return self._payoffs, self._cost
