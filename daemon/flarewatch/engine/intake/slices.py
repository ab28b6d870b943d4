"""A slice that is still taking events. Its sums are whole numbers, so batching cannot matter."""

import numpy as np
from msgspec import Struct, field

from csea.arrays import Floats, Integers
from flarewatch.data.messages import Events
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.intake.selection import Scored

SAMPLED_IMAGES = 8


class Images(Struct):
    """What a slice keeps of its events besides their cells.

    Attributes:
        n_outside: Those beyond the training's feature ranges.
        of_background: The image parameters of the first few OFF events, one row each.
    """

    zenith_millidegrees: int = 0
    n_zenith: int = 0
    n_outside: int = 0
    of_background: Floats | None = None

    @property
    def zenith(self) -> float | None:
        return self.zenith_millidegrees / self.n_zenith / 1000 if self.n_zenith else None

    def add_zenith(self, zenith: Floats) -> None:
        zenith = zenith[(zenith >= 0) & (zenith < 90)].astype(float, copy=False)
        self.zenith_millidegrees += int((zenith * 1000).astype(np.int64).sum())
        self.n_zenith += len(zenith)

    def add_background(self, columns: list[Floats], rows: Integers) -> None:
        kept = [] if self.of_background is None else [self.of_background]
        if len(first := rows[: SAMPLED_IMAGES - sum(map(len, kept))]):
            self.of_background = np.vstack([*kept, np.array([c[first] for c in columns], float).T])


class OpenSlice(Struct):
    """`on_off` has two rows of cells."""

    on_off: Integers
    images: Images = field(default_factory=Images)

    @classmethod
    def empty(cls, conditions: Conditions) -> "OpenSlice":
        return cls(np.zeros((2, len(conditions.usable)), dtype=np.int64))

    def add(self, events: Events, scored: Scored, rows: Integers, conditions: Conditions) -> None:
        """Count these rows of a batch, all of which have a cell."""
        off, cells = ~events.on[rows], self.on_off.shape[1]
        counted = np.bincount(scored.cell[rows] + cells * off, minlength=2 * cells)
        self.on_off = self.on_off + counted.reshape(2, cells)
        if events.zenith is not None:
            self.images.add_zenith(events.zenith[rows])
        if conditions.model is None or scored.outside is None:
            return
        self.images.n_outside += int(np.count_nonzero(scored.outside[rows]))
        columns = [events.features[name] for name in conditions.model.features]
        self.images.add_background(columns, rows[np.flatnonzero(off)[:SAMPLED_IMAGES]])
