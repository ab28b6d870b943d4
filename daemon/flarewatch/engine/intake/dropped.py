"""Every event that is left out is counted, by reason."""

import numpy as np
from msgspec import Struct

MAX_REASONS = 64
MAX_COUNT = 2**53  # the largest that JSON readers and Prometheus hold exactly


class Dropped(Struct):
    """The events left out, in all and since the last run was closed."""

    total: dict[str, int] = {}
    since_last_run: dict[str, int] = {}

    def add(self, reason: str, count: int | np.integer) -> None:
        if count:
            if reason not in self.total and len(self.total) >= MAX_REASONS:
                reason = "other reasons"
            for counts in (self.total, self.since_last_run):
                counts[reason] = min(counts.get(reason, 0) + int(count), MAX_COUNT)

    def close_run(self) -> dict[str, int]:
        counts, self.since_last_run = self.since_last_run, {}
        return dict(sorted(counts.items()))
