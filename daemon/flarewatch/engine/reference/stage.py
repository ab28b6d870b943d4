"""The reference stage: which quiet level is in force, and how far the sky can be trusted."""

from typing import NamedTuple

from msgspec import Struct, field

from flarewatch.config.targets import QuietLevel
from flarewatch.engine import airmass
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.dataset import OnOffDataset, total
from flarewatch.engine.reference.baseline import Baseline, Origin, configured_baseline
from flarewatch.engine.reference.learning import Learner
from flarewatch.engine.reference.quality import Quality
from flarewatch.engine.steps import ImageSample


class ReferenceLevel(NamedTuple):
    """The baseline in force, with the learned one for its shape if that suits the response."""

    baseline: Baseline
    origin: Origin
    shape: Baseline | None


class Reference(Struct):
    """One stream's learned baseline and data quality.

    Attributes:
        conditions, log_airmass: Of the latest slice.
    """

    conditions: Conditions | None = None
    log_airmass: float = 0.0
    learner: Learner = field(default_factory=Learner)
    quality: Quality = field(default_factory=Quality)

    def update(self, piece: OnOffDataset, images: ImageSample | None) -> None:
        self.quality.add(piece, images)
        learned = self.learner.baseline
        if self.conditions is None and learned is not None and not learned.suits(piece.conditions):
            self.learner = Learner()
        self.conditions, self.log_airmass = piece.conditions, piece.log_airmass

    def level(
        self, configured: QuietLevel | None, stored: Baseline | None
    ) -> ReferenceLevel | None:
        """The first baseline that there is: configured, stored or learned."""
        conditions, learned = self.conditions, self.learner.baseline
        if conditions is None:
            return None
        candidates: dict[Origin, Baseline | None] = {
            "configured": configured_baseline(configured, conditions) if configured else None,
            "stored": stored,
            "learned": learned,
        }
        shape = learned if learned and learned.suits(conditions) else None
        for origin, baseline in candidates.items():
            if baseline is not None and baseline.suits(conditions):
                return ReferenceLevel(baseline, origin, shape)
        return None

    def outside_training(self) -> str | None:
        if self.conditions is not None and self.conditions.outside_training:
            return "the zenith angle is outside the training's range: shape alerts are held"
        if self.quality.outside_training:
            return "many events are outside the training's feature ranges: shape alerts are held"
        return None

    def shape_held(self, level: ReferenceLevel | None) -> str | None:
        """Why the response cannot be trusted with the spectrum's shape, if so."""
        if (reason := self.outside_training()) is not None:
            return reason
        if abs(self._airmass_change(level)) > airmass.SAME_AIRMASS:
            return (
                "the zenith angle is not the baseline's, and no response follows it: "
                "only large flares can be found"
            )
        return None

    def notes(self, level: ReferenceLevel | None, time: float) -> list[str]:
        held = self.shape_held(level)
        return ([held] if held else []) + self.quality.notes(time)

    def sky_allowance(self, level: ReferenceLevel, recent: list[OnOffDataset]) -> float:
        """A further factor on the tolerated signal, for a kinder sky than the baseline's."""
        allowance = airmass.allowance(self._airmass_change(level))
        if not (level.origin == "learned" and self.learner.may_be_cloudy and recent):
            return allowance
        latest = recent[-8:]  # about a minute
        return max(allowance, *(self.learner.clearing(total(x)) for x in (latest, latest[-1:])))

    def end_night(self) -> None:
        self.quality = Quality()

    def change_cells(self) -> None:
        self.conditions, self.learner, self.quality = (
            None,
            Learner(self.learner.baseline),
            Quality(),
        )

    def _airmass_change(self, level: ReferenceLevel | None) -> float:
        then = None if level is None else level.baseline.log_airmass
        return 0.0 if then is None else self.log_airmass - then
