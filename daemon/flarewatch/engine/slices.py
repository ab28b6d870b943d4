"""A slice that is still taking events. Its sums are whole numbers, so batching cannot matter."""

import numpy as np
from msgspec import Struct

from csea.arrays import Floats, Integers
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.quality import SAMPLED_IMAGES
from flarewatch.engine.selection import Scored
from flarewatch.messages import Events


class OpenSlice(Struct):
    """
    Attributes:
        on_off: Two rows of cells.
        images: The image parameters of the first few OFF events.
    """

    on_off: Integers
    zenith_millidegrees: int = 0
    n_zenith: int = 0
    n_outside: int = 0
    images: Floats | None = None

    @classmethod
    def empty(cls, conditions: Conditions) -> "OpenSlice":
        return cls(np.zeros((2, len(conditions.usable)), dtype=np.int64))

    @property
    def zenith(self) -> float | None:
        return self.zenith_millidegrees / self.n_zenith / 1000 if self.n_zenith else None

    def add(self, events: Events, scored: Scored, rows: Integers, conditions: Conditions) -> None:
        """Count these rows of a batch, all of which have a cell."""
        off, cells = ~events.on[rows], self.on_off.shape[1]
        counted = np.bincount(scored.cell[rows] + cells * off, minlength=2 * cells)
        self.on_off = self.on_off + counted.reshape(2, cells)
        model = conditions.model
        if model is None or scored.outside is None:
            return
        self.n_outside += int(np.count_nonzero(scored.outside[rows]))
        if events.zenith is not None and model.zenith_range is not None:
            zenith = events.zenith[rows]
            zenith = zenith[(zenith >= 0) & (zenith <= 90)].astype(float)
            self.zenith_millidegrees += int((zenith * 1000).astype(np.int64).sum())
            self.n_zenith += len(zenith)
        room = SAMPLED_IMAGES - (0 if self.images is None else len(self.images))
        if room and len(first := rows[off][:room]):
            images = np.array([events.features[name][first] for name in model.features], float).T
            self.images = images if self.images is None else np.vstack([self.images, images])
