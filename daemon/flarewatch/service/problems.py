"""What is wrong with the daemon, for the log, the metrics and the live page alike."""

import logging
import math
import time
from collections import Counter
from typing import Literal

log = logging.getLogger(__name__)

Kind = Literal[
    "broker",
    "commit",
    "engine_error",
    "files",
    "input_lost",
    "notice_refused",
    "state_lost",
    "streams_full",
    "topics",
]

INCIDENT_SECONDS = 3600.0
"""For so long a single loss stays in view, so that it reaches someone."""

REPEAT_SECONDS = 10.0
"""The least time between log lines of one kind."""


class Problems:
    """The present problems, one of each kind. Any thread may read them."""

    def __init__(self) -> None:
        self.counts: Counter[Kind] = Counter()
        self._present: dict[Kind, tuple[str, float]] = {}
        self._logged: dict[Kind, float] = {}

    def begin(self, kind: Kind, text: str) -> None:
        """A condition that lasts until it is ended."""
        if self.present.get(kind) != text:
            self._add(kind, text, math.inf)

    def end(self, kind: Kind) -> None:
        if self._present.pop(kind, None):
            log.info("The problem `%s` is over", kind)

    def happened(self, kind: Kind, text: str, error: Exception | None = None) -> None:
        """A single loss. The log gets the traceback of `error`."""
        self._add(kind, text, time.monotonic() + INCIDENT_SECONDS, error)

    @property
    def present(self) -> dict[Kind, str]:
        now = time.monotonic()
        return {kind: text for kind, (text, until) in self._present.copy().items() if now < until}

    def _add(self, kind: Kind, text: str, until: float, error: Exception | None = None) -> None:
        self.counts[kind] += 1
        self._present[kind] = text, until
        if until == math.inf or time.monotonic() > self._logged.get(kind, -math.inf):
            self._logged[kind] = time.monotonic() + REPEAT_SECONDS
            log.error("%s", text, exc_info=error)
