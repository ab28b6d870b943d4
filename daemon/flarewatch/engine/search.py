"""The running sequential test: slices in, evidence out. The mathematics is `csea.sequential`."""

import math

import numpy as np
from msgspec import Struct, field

from csea import sequential
from csea.arrays import Floats
from csea.counts import borrow_from_neighbours
from flarewatch.engine.expectation import Expectation
from flarewatch.engine.tally import Tally, total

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

    def add(self, piece: Tally) -> None:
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


class Search(Struct, dict=True):
    """
    Attributes:
        wealth: Of each template, in live seconds of allowance. Their sum is held against the
            seconds between false alarms.
        stakes_from: The background rate that the current stakes were chosen for.
        gain: log L of each template in the latest slice.
    """

    wealth: Floats = field(default_factory=lambda: np.zeros_like(sequential.PRIOR))
    saved: float = MOST_SAVED
    at_dusk: float = 0.0
    background: Background | None = None
    stakes_from: Floats | None = None
    stakes_age: float = 0.0

    def __post_init__(self) -> None:
        self._chosen_for: tuple[Expectation, float] | None = None
        self.gain = np.zeros_like(self.wealth)

    @property
    def evidence(self) -> float:
        """Chance reaches this level at most once in as many live seconds."""
        return float(self.wealth.sum())

    def restart(self) -> None:
        self.wealth = np.zeros_like(self.wealth)

    def resume(self) -> None:
        """Observation resumes after a long gap."""
        self.at_dusk, self.saved = self.at_dusk + self.saved, 0.0

    def threshold_moved(self) -> None:
        """Cells have come into use whose background is not known yet."""
        if self.background is not None:
            self.background.shorten(20)
        self.stakes_from = None

    def watch_background(self, piece: Tally) -> None:
        if self.background is None:
            self.background = Background(np.zeros(piece.counts.shape[1]))
        self.background.add(piece)
        self.stakes_age += piece.livetime

    def update(
        self, piece: Tally, expectation: Expectation, alpha: float, leeway: float, held: bool
    ) -> None:
        """Stake on one slice.

        Args:
            alpha: 0 for a stream without OFF events.
            leeway: A further factor on the tolerated signal.
            held: Leave out the templates that rely on the spectrum's shape.
        """
        payoffs, cost = self._stakes(expectation, alpha)
        self.gain = payoffs @ piece.counts.ravel() - cost * (piece.livetime * leeway)

        saving = min(SAVED_FOR_DUSK * piece.livetime, MOST_SAVED - self.saved)
        released = self.at_dusk * -math.expm1(-piece.livetime / 20)
        self.saved, self.at_dusk = self.saved + saving, self.at_dusk - released
        allowance = SEQUENTIAL_SHARE * (piece.livetime - saving + released)
        growth = np.exp(np.minimum(self.gain, 200))
        self.wealth = (self.wealth + allowance * sequential.PRIOR) * growth
        if held:
            self.wealth[_SHAPE_TEMPLATES] = self.gain[_SHAPE_TEMPLATES] = 0

    def since_onset(self, pieces: list[Tally], expectation: Expectation) -> Tally:
        """The latest pieces in which the leading template gains most."""
        leader = self.wealth.argmax()
        assert self._chosen_for is not None
        gains = []
        for piece in pieces:
            # The stakes are today's; the tolerated signal is that of the piece's own time.
            then = piece.expected(expectation.tolerated).sum()
            now = expectation.conditions.response.acceptance @ expectation.tolerated
            seconds = then / now if now else piece.livetime
            gains.append(
                self._payoffs[leader] @ piece.counts.ravel() - self._cost[leader] * seconds
            )
        return total(pieces[len(pieces) - 1 - int(np.cumsum(gains[::-1]).argmax()) :])

    def _stakes(self, expectation: Expectation, alpha: float) -> tuple[Floats, Floats]:
        """Chosen anew every so often, and always before the slice that they are for is seen."""
        cosmic_rays = expectation.conditions.cosmic_rays
        if expectation.conditions.response.kind == "face value":
            cosmic_rays = np.ones_like(cosmic_rays)
        background = self.background or Background(np.zeros_like(cosmic_rays))
        if self.stakes_from is None or self.stakes_age >= background.seconds / 10:
            self.stakes_from, self.stakes_age = background.rate(cosmic_rays, alpha), 0.0
            self._chosen_for = None
        if self._chosen_for != (expectation, alpha):
            self._chosen_for = expectation, alpha
            self._payoffs, self._cost = expectation.stakes(self.stakes_from, alpha)
        return self._payoffs, self._cost
