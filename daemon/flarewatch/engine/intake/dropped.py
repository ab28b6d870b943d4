"""Every event that is left out is counted, by reason."""

import numpy as np
from msgspec import Struct

from csea.arrays import Mask


class Dropped(Struct):
    total: dict[str, int] = {}
    since_last_run: dict[str, int] = {}

    def add(self, reason: str, count: int | np.integer) -> None:
        if count:
            for counts in (self.total, self.since_last_run):
                counts[reason] = counts.get(reason, 0) + int(count)

    def cut(self, wanted: Mask, passed: Mask, reason: str) -> Mask:
        """Narrow `wanted` to the events that passed, and count the others."""
        self.add(reason, np.count_nonzero(wanted & ~passed))
        return wanted & passed

    def close_run(self) -> dict[str, int]:
        counts, self.since_last_run = self.since_last_run, {}
        return dict(sorted(counts.items()))
