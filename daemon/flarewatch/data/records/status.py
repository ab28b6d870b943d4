"""The present state of a stream."""

from msgspec import Struct

from flarewatch.data.records.alerts import State


class Status(Struct, kw_only=True):
    """One stream at a glance, for metrics and summaries."""

    state: State
    reason: str | None
    clock: float | None  # newest event time that was believed
    in_run: bool
    episode: str | None = None  # an open one outlasts the observation
    evidence: float | None
    evidence_threshold: float
    accepted: int  # the rest are dropped
    dropped: dict[str, int]
