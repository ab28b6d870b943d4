"""How far each of a partition's streams has come, and which of them the next commit takes.

A record is published in one transaction with the state of its stream. Each stream is saved at an
offset of its own, so an alert waits for no other stream's work or snapshot.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum

from msgspec.structs import replace

from flarewatch.data.messages import StreamKey
from flarewatch.data.records import Alert, Record
from flarewatch.service.kafka.state_topic import Checkpoint, Outgoing
from flarewatch.service.supervisor import Identity

RESULT_DELAY = 0.5  # seconds for which a record other than an alert waits for company
STATE_DELAY = 5.0  # for which a state with no record waits, at least
STATE_DELAY_PER_STREAM = 0.03  # so that saving takes about a hundredth of the time
LONGEST_STATE_DELAY = 30.0

FEW_STREAMS = 30  # so many go with any commit that has no alert to hold up
MANY_STREAMS = 200  # for one commit, during which no input is read

MAX_HELD = 5000  # records and dead letters
MAX_UNSAVED_EVENTS = 2_000_000  # the supervisor holds them until they are saved

type Name = Identity | None
"""Of a stream. None stands for the partition's own work: refusing, forwarding and ticks."""


class Urgency(Enum):
    """Which streams ask for a commit. The value is how many seconds overdue they must be."""

    PRESSING = 3.0  # while input waits, which may hold an alert
    DUE = 0.0
    ALL = -math.inf


@dataclass(eq=False)
class _Pending:
    """One stream's share of the input since it was saved.

    Attributes:
        start, stop: The offsets between which its messages lay.
        deadline: The monotonic time of its commit; minus infinity with an alert.
        events_before: The partition's count of events when it began. All since may stay in
            memory until it is saved, since streams that are decoded together share their arrays.
        held_from: The offset from which on it has anything to publish.
    """

    stream: StreamKey | None
    start: int
    stop: int
    deadline: float
    events_before: int
    held_from: float = math.inf


class Progress:
    """One partition's offsets, and all that waits for a commit.

    Attributes:
        offset: Of the first message that some stream has not seen.
    """

    def __init__(self, checkpoint: Checkpoint, identity: Callable[[StreamKey], Identity]) -> None:
        self.offset = checkpoint.offset
        self._identity = identity
        self._pending: dict[Name, _Pending] = {}
        self._held: list[tuple[Name, Record | Outgoing]] = []
        self._events = 0
        self._adopt(checkpoint)
        self.hurry(0)

    def _adopt(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._ahead = {self._name(key): (key, offset) for key, offset in checkpoint.ahead}

    def _name(self, stream: StreamKey | None) -> Name:
        return None if stream is None else self._identity(stream)

    @property
    def boundaries(self) -> set[int]:
        """The offsets that messages taken together must not straddle."""
        return {self._checkpoint.published, *(offset for _, offset in self._checkpoint.ahead)}

    def has_seen(self, stream: StreamKey | None, stop: int) -> bool:
        """Whether it was saved with the messages before this offset, as after a restart."""
        return stop <= self._ahead.get(self._name(stream), (None, 0))[1]

    def note(
        self,
        stream: StreamKey | None,
        stop: int,
        made: Sequence[Record | Outgoing] = (),
        events: int = 0,
    ) -> None:
        """The stream has seen the messages before `stop`, and `made` has come of them."""
        pending = self._pending_of(stream)
        pending.stop = stop
        self._events += events
        if made and stop > self._checkpoint.published:
            pending.held_from = min(pending.held_from, self.offset)
            self.hold(stream, made)

    def hold(self, stream: StreamKey | None, made: Sequence[Record | Outgoing]) -> None:
        """Have these published with the stream's next commit."""
        name, alerting = self._name(stream), any(isinstance(each, Alert) for each in made)
        self._held += [(name, each) for each in made]
        self.hurry(-math.inf if alerting else RESULT_DELAY, stream)

    def hurry(self, delay: float, stream: StreamKey | None = None) -> None:
        """Ask for a commit within so many seconds."""
        pending = self._pending_of(stream)
        pending.deadline = min(pending.deadline, time.monotonic() + delay)

    def move_to(self, offset: int) -> None:
        """All streams have seen the messages before it."""
        if offset != self.offset:
            self._pending_of(None)
            self.offset = offset

    def _pending_of(self, stream: StreamKey | None) -> _Pending:
        if (name := self._name(stream)) not in self._pending:
            # The more are waiting, the longer this one does, which also spreads their commits.
            delay = STATE_DELAY + STATE_DELAY_PER_STREAM * len(self._pending)
            deadline = time.monotonic() + min(delay, LONGEST_STATE_DELAY)
            self._pending[name] = _Pending(stream, self.offset, self.offset, deadline, self._events)
        return self._pending[name]

    @property
    def waiting(self) -> set[Name]:
        return set(self._pending)

    def due(self, urgency: Urgency) -> set[Name]:
        """The streams for the next commit: none, unless one of them asks for it."""
        deadlines = {name: pending.deadline for name, pending in self._pending.items()}
        events = max((self._events - p.events_before for p in self._pending.values()), default=0)
        if urgency is Urgency.ALL or len(self._held) > MAX_HELD or events > MAX_UNSAVED_EVENTS:
            return set(deadlines)
        now = time.monotonic()
        alerting = sum(deadline == -math.inf for deadline in deadlines.values())
        # Beside an alert others must be pressing, or else endless alerts would keep them unsaved.
        limit = now - (Urgency.PRESSING if alerting else urgency).value
        overdue = sum(deadline <= limit for deadline in deadlines.values())
        if not overdue:
            return set()
        count = max(alerting, min(overdue, MANY_STREAMS), 0 if alerting else FEW_STREAMS)
        return set(sorted(deadlines, key=deadlines.__getitem__)[:count])

    def held_for(self, names: set[Name]) -> tuple[list[Record], list[Outgoing]]:
        """What a commit of these streams publishes, in the order in which it was made."""
        held = [each for name, each in self._held if name in names]
        results = [each for each in held if not isinstance(each, Outgoing)]
        return results, [each for each in held if isinstance(each, Outgoing)]

    def checkpoint_after(self, names: set[Name]) -> Checkpoint:
        """The one for a commit of these streams."""
        ahead, offset, read = dict(self._ahead), self.offset, float(self.offset)
        for name, pending in self._pending.items():
            if name not in names:
                offset, read = min(offset, pending.start), min(read, pending.held_from)
            elif not self.has_seen(pending.stream, pending.stop):
                ahead[name] = pending.stream, pending.stop
        later = tuple(pair for pair in ahead.values() if pair[1] > offset)
        read = max(read, self._checkpoint.read)
        return replace(self._checkpoint, offset=offset, ahead=later, read=int(read))

    def committed(self, names: set[Name], checkpoint: Checkpoint) -> None:
        self._adopt(checkpoint)
        self._held = [pair for pair in self._held if pair[0] not in names]
        for name in names:
            self._pending.pop(name, None)
