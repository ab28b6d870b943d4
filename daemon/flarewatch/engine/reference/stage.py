"""The reference stage: which quiet level is in force, and how far the sky can be trusted."""

from msgspec import Struct, field

from flarewatch.engine import airmass
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.reference.baseline import Baseline
from flarewatch.engine.reference.history import History
from flarewatch.engine.reference.level import (
    Knowledge,
    Learned,
    ReferenceLevel,
    learn_from,
    reference_level,
)
from flarewatch.engine.reference.quality import Quality
from flarewatch.engine.reference.usual import FEW_NIGHTS
from flarewatch.engine.steps import ImageSample


class Reference(Struct, dict=True):
    """One stream's history and data quality.

    Attributes:
        conditions, log_airmass: Of the latest slice.
        inherited: A baseline that release 0.1.0 learned. It serves until the history has one.
        as_point_until: The end of that release's data, in which every source was a point.
    """

    conditions: Conditions | None = None
    log_airmass: float = 0.0
    history: History = field(default_factory=History)
    inherited: Baseline | None = None
    quality: Quality = field(default_factory=Quality)
    as_point_until: float | None = None

    def __post_init__(self) -> None:
        self.level: ReferenceLevel | None = None
        self._level_for: tuple[object, ...] = ()
        self._learned: Learned | None = None
        self._learned_from: tuple[object, ...] = ()

    def update(self, night: str, piece: OnOffDataset, images: ImageSample | None) -> None:
        """Note the night and the conditions of a slice, before it is tested."""
        if night != self.history.tonight:
            self.history.begin_night(night)
        self.quality.add(piece, images)
        self.conditions, self.log_airmass = piece.conditions, piece.log_airmass

    def level_given(self, known: Knowledge) -> ReferenceLevel | None:
        """The level in force. It stays the same object until something changes it."""
        if self.as_point_until and known.source is not None and known.source.extent:
            self.history.delete(0, self.as_point_until)  # They hold only a part of this source.
            self.as_point_until = None
        conditions = self.conditions
        key = known, conditions, self.history.revision, self._airmass_step
        if key != self._level_for:
            self._level_for, self.level = key, None
            if conditions is not None:
                measured = self.history.measured
                self.level = reference_level(
                    known, conditions, self._learn, self.inherited, measured
                )
        return self.level

    def learned_baseline(self) -> Baseline | None:
        """What the history alone says."""
        learned = self._learn(with_tonight=True)
        return self.inherited if learned is None else learned.baseline()

    def shape_held(self) -> str | None:
        """Why the response cannot be trusted with the spectrum's shape, if so."""
        if self.conditions is not None and self.conditions.outside_training:
            return "the zenith angle is outside the training's range: shape alerts are held"
        if self.quality.outside_training:
            return "many events are outside the training's feature ranges: shape alerts are held"
        if abs(self._airmass_change()) > airmass.SAME_AIRMASS:
            return (
                "the zenith angle is not the baseline's, and no response follows it: "
                "only large flares can be found"
            )
        return None

    def notes(self, time: float) -> list[str]:
        held = self.shape_held()
        return ([held] if held else []) + self.quality.notes(time)

    def sky_allowance(self) -> float:
        """A further factor on the tolerated signal, for a zenith angle that nothing follows."""
        return airmass.allowance(self._airmass_change())

    def end_night(self) -> None:
        self.history.end_night()
        self.quality = Quality()

    def change_cells(self) -> None:
        """The history's blocks have no cells, and stay."""
        self.history.slices = None
        self.history.close_block()
        self.conditions, self.quality = None, Quality()

    @property
    def _airmass_step(self) -> int:
        return round(self.log_airmass / airmass.SAME_AIRMASS)

    def _airmass_change(self) -> float:
        then = None if self.level is None else self.level.baseline.log_airmass
        return 0.0 if then is None else self.log_airmass - then

    def _learn(self, with_tonight: bool) -> Learned | None:
        """Tonight's blocks count only while the earlier nights are few."""
        history, conditions = self.history, self.conditions
        if conditions is None:
            return None
        nights = [n.blocks for name, n in sorted(history.nights.items()) if name != history.tonight]
        earlier, kind = len(nights), conditions.response.kind
        usable = sum(any(b.kind == kind and not b.flaring for b in blocks) for blocks in nights)
        if with_tonight and usable < FEW_NIGHTS and history.tonight in history.nights:
            nights.append(history.nights[history.tonight].blocks)
        key = nights, earlier, conditions.cells, self._airmass_step
        if key != self._learned_from:
            log_airmass = self._airmass_step * airmass.SAME_AIRMASS
            self._learned_from = key
            self._learned = learn_from(nights, earlier, conditions, log_airmass)
        return self._learned
