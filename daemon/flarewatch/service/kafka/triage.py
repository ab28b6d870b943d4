"""Which streams' decoded messages go to the engine first.

All streams close their slices in the same second, and with a thousand that takes longer than an
alert may. So those go first that are likely to alert. The order changes no result.
"""

import math
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from flarewatch.data.messages import Events
from flarewatch.engine import MAX_STREAMS
from flarewatch.engine.settings import FIELD
from flarewatch.service.core import Service
from flarewatch.service.kafka.parcels import Parcel, Stretch, in_order
from flarewatch.service.supervisor import Identity

RECENT_SECONDS = 10.0  # a slice, and the usual wait for its late events
USUAL_SECONDS = 300.0
KNOWN_FLARE = 12.0  # nats; its news goes after a new flare, and before the quiet streams

MAX_EVENTS = 200_000  # beyond which no more are decoded


@dataclass(slots=True)
class RateChange:
    """A stream's latest ON events against its usual rate, from sums that fade with event time."""

    latest: float = math.nan
    events: float = 0.0
    seconds: float = 0.0
    excess: float = 0.0

    def update(self, events: int, latest: float) -> None:
        passed, self.latest = latest - self.latest, latest
        if 0 < passed < USUAL_SECONDS:
            expected = passed * self.events / self.seconds if self.seconds else events
            self.excess = self.excess * math.exp(-passed / RECENT_SECONDS) + events - expected
            kept = math.exp(-passed / USUAL_SECONDS)
            self.events, self.seconds = self.events * kept + events, self.seconds * kept + passed

    @property
    def nats(self) -> float:
        """Half the square of its significance."""
        expected = RECENT_SECONDS * self.events / self.seconds if self.seconds else 0
        return self.excess**2 / (expected + 1)


class Job(NamedTuple):
    """A message for the engine, and the stretch that its origins refer to."""

    parcel: Parcel
    stretch: Stretch


class Triage:
    """One partition's jobs. Each stream's keep their order, and so do a field's."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._new: list[Job] = []
        self._groups: list[list[Job]] = []  # the most urgent comes last
        self._changes: dict[Identity, RateChange] = defaultdict(RateChange)
        self._events = 0
        self._since = math.inf

    def __bool__(self) -> bool:
        return bool(self._new or self._groups)

    @property
    def full(self) -> bool:
        """Until it is empty, since a stretch's last job keeps all its events in memory."""
        return bool(self) and self._events > MAX_EVENTS

    @property
    def age(self) -> float:
        """The seconds since it was last empty."""
        return time.monotonic() - self._since if self else 0.0

    @property
    def first_offset(self) -> int | None:
        """Of the earliest stretch that is not done."""
        firsts = (*self._new[:1], *(group[0] for group in self._groups))
        return min((job.stretch.records[0].offset for job in firsts), default=None)

    def add(self, jobs: Iterable[Job]) -> None:
        if not self:
            self._since, self._events = time.monotonic(), 0
        if len(self._changes) > 2 * MAX_STREAMS:  # mistyped names
            self._changes.clear()
        for job in jobs:
            self._new.append(job)
            self._events += len(job.parcel.origins)
            if isinstance(events := job.parcel.content, Events):
                change = self._changes[self._service.identity(events.stream)]
                change.update(int(np.count_nonzero(events.on)), events.time.item(-1))

    def pop(self) -> list[Job]:
        """All jobs of the most urgent stream or field. No commit may come between them."""
        if self._new:
            waiting = [job for group in self._groups for job in group] + self._new
            groups = sorted(independent(waiting, self._service), key=self._promise, reverse=True)
            self._groups, self._new = groups[::-1], []
        return ordered(self._groups.pop())

    def _promise(self, group: list[Job]) -> float:
        """A sudden flare shows in the rate, and a slow one in the sequential test's evidence."""
        service, stream = self._service, group[-1].parcel.content.stream
        status = service.monitor.statuses.get(service.engine.stream_of(stream))
        nats = self._changes[service.identity(stream)].nats + ((status and status.evidence) or 0)
        return min(nats, KNOWN_FLARE) if status and status.episode else nats


def independent(jobs: list[Job], service: Service) -> Iterable[list[Job]]:
    """Groups whose order does not matter: streams, or whole telescopes that have a field."""
    keys = [job.parcel.content.stream for job in jobs if job.parcel.concerns_a_field]
    keys += [key for key in service.engine.stored_keys if key.target == FIELD]
    with_field = {service.identity(key)[0] for key in keys}
    groups: dict[Hashable, list[Job]] = defaultdict(list)
    for job in sorted(jobs, key=lambda job: (job.stretch.stop, job.parcel.origins[0])):
        telescope, _ = identity = service.identity(job.parcel.content.stream)
        groups[telescope if telescope in with_field else identity].append(job)
    return groups.values()


def ordered(group: list[Job]) -> list[Job]:
    """In the order of their records."""
    return [
        Job(parcel, stretch)
        for stretch, jobs in groupby(group, key=lambda job: job.stretch)
        for parcel in in_order([job.parcel for job in jobs])
    ]
