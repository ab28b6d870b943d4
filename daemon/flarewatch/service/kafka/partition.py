"""The work on one partition of the events topic, from its records up to the next commit."""

import logging
import math
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from kafka import ConsumerGroupMetadata
from msgspec.json import encode
from numpy.typing import ArrayLike

from flarewatch.data.errors import InputError
from flarewatch.data.messages import Events, StreamKey, Tick
from flarewatch.data.records import Alert, Record
from flarewatch.engine import MAX_NAME_LENGTH
from flarewatch.service.commands import Command
from flarewatch.service.core import Service
from flarewatch.service.kafka import wire
from flarewatch.service.kafka.client import KafkaRecord
from flarewatch.service.kafka.decoding import MAX_DAYS_AHEAD, Decoder, Stretch, horizons, times_of
from flarewatch.service.kafka.state_topic import Checkpoint, Outgoing, StateWriter
from flarewatch.service.kafka.topics import Topics
from flarewatch.service.saved import Changes

log = logging.getLogger(__name__)

RESULT_DELAY = 0.5  # seconds between commits that publish something other than an alert
STATE_DELAY = 5.0  # between those that only save state
LONGEST_STATE_DELAY = 30.0
SAVING_SHARE = 0.05  # that delay stretches, so that saving takes no more of the time than this
FEW_STREAMS = 30  # so many are saved with every commit; more would hold up its alerts
MAX_WAITING = 2000
SHORT_STRETCH = 100  # records
MAX_UNSAVED_EVENTS = 2_000_000  # the supervisor holds them until they are saved

NO_KEY = (
    "the message has no key, so its stream is scattered over the partitions and out of order. "
    "Send it with the telescope's name as its key."
)
FROM_THE_FUTURE = (
    f"a time lies over {MAX_DAYS_AHEAD} days after the message was sent; any other events in it "
    "were used. Check the clock, and that times are Unix seconds."
)


class Transaction(NamedTuple):
    """What a partition is about to commit. `commit` may run in any thread."""

    commit: Callable[[], None]
    checkpoint: Checkpoint
    telescopes: list[str]
    changes: Changes


class Partition:
    """One partition's offset, and all that waits for its next commit.

    Attributes:
        offset: Of the next record.
        published: The results of the records before this offset are out already.
        checkpoint: The last one that is known to be committed.
    """

    def __init__(self, number: int, topics: Topics, service: Service) -> None:
        self.number = number
        self.writer = StateWriter(topics, number)
        self.offset = self.published = 0
        self.checkpoint: Checkpoint | None = None
        self.unsaved = True
        self.inherited = Changes()  # to be saved, though the engine has not changed them
        self._topics = topics
        self._service = service
        self._results: list[Record] = []
        self._outgoing: list[Outgoing] = []
        self._strays: set[StreamKey] = set()
        self._events = 0
        self._last_commit = self._next_saving = -math.inf
        self._alerted = self._holds_alert = False

    def stretches(self, records: list[KafkaRecord], decoder: Decoder) -> Iterator[Stretch]:
        """Long ones for a backlog, whose streams then take several messages in one call.

        Otherwise short ones, since an alert can be committed only between two.
        """
        split = bisect_left(records, self.published, key=lambda record: record.offset)
        backlog = len(records) > 2 * len(self._service.engine.streams)
        starts = {
            0,
            split,
            len(records),
            *(() if backlog else range(0, len(records), SHORT_STRETCH)),
        }
        for start, stop in pairwise(sorted(starts)):
            yield from decoder.stretches(records[start:stop])

    def consume(self, stretch: Stretch, decoder: Decoder) -> None:
        self._digest(stretch, decoder)
        self.move_to(stretch.records[-1].offset + 1)
        if self.offset <= self.published:
            self._results, self._outgoing, self._holds_alert = [], [], False

    def move_to(self, offset: int) -> None:
        self.unsaved |= offset != self.offset
        self.offset = offset

    def _digest(self, stretch: Stretch, decoder: Decoder) -> None:
        records, contents = stretch
        try:
            if self._topics.partitions > 1 and any(record.key is None for record in records):
                raise InputError(NO_KEY)
            parcels = decoder.parcels(stretch, self._service.identity)
        except InputError as error:
            if middle := len(records) // 2:  # halve until the culprits stand alone
                self._digest(Stretch(records[:middle], contents[:middle]), decoder)
                self._digest(Stretch(records[middle:], contents[middle:]), decoder)
            else:
                self._dead_letters(records, [0], str(error))
            return
        latest = horizons(stretch)
        for content, origins in parcels:
            if (ahead := times_of(content) > latest[origins]).any():
                self._dead_letters(records, origins[ahead], FROM_THE_FUTURE)
                if not isinstance(content, Events) or ahead.all():
                    continue
                content, origins = content[~ahead], origins[~ahead]
            try:
                self._process(content)
            except InputError as error:  # the engine's reasons hold for a whole stream
                self._dead_letters(records, origins, str(error))

    def _dead_letters(self, records: Sequence[KafkaRecord], places: ArrayLike, reason: str) -> None:
        for place in np.unique(places):
            record = records[place]
            self._outgoing.append(Outgoing("dead-letters", None, wire.dead_letter(record, reason)))
            self._service.refuse(f"partition {self.number}, offset {record.offset}: {reason}")

    def _process(self, content: Events | wire.AnyControl) -> None:
        stream = content.stream
        if max(map(len, stream)) > MAX_NAME_LENGTH:  # before it is made into a key
            raise InputError(f"a name has over {MAX_NAME_LENGTH} characters. Shorten it.")
        if self._topics.home(stream) != self.number:
            self._forward(content)
        elif isinstance(content, Command):
            self._service.obey(content)
        elif not isinstance(content, wire.Tick) or self._clock(stream) == content.clock:
            message = content if isinstance(content, Events) else wire.to_message(content)
            self._events += len(content) if isinstance(content, Events) else 0
            results = self._service.process(message)
            self._results += results
            self._holds_alert |= any(isinstance(result, Alert) for result in results)

    def _clock(self, stream: StreamKey) -> float | None:
        service = self._service
        status = service.supervisor.status(stream) if stream in service.engine.streams else None
        return None if status is None else status.clock

    def _forward(self, content: Events | wire.AnyControl) -> None:
        """Each telescope lives on one partition, whatever key its producer chose."""
        stream, home = content.stream, self._topics.home(content.stream)
        values = wire.encode(content) if isinstance(content, Events) else [encode(content)]
        self._outgoing += [Outgoing("events", wire.key_of(stream), v, home) for v in values]
        if stream not in self._strays and len(self._strays) < 100:
            self._strays.add(stream)
            log.warning(
                "%s/%s arrives on partition %d and is forwarded to %d. "
                "Send it with the key %s to spare that.",
                *stream,
                self.number,
                home,
                wire.key_of(stream).decode(),
            )

    def send_tick(self, tick: Tick) -> None:
        """Through the log, so that reading it again gives the same results."""
        clock = self._clock(tick.stream)
        control = wire.Tick(**tick.stream._asdict(), idle=tick.idle, clock=clock)
        key, value = wire.key_of(tick.stream), encode(control)
        self._outgoing.append(Outgoing("events", key, value, self.number))
        self.unsaved = True

    @property
    def due(self) -> bool:
        waiting, now = len(self._results) + len(self._outgoing), time.monotonic()
        if waiting > MAX_WAITING or self._holds_alert or self._events > MAX_UNSAVED_EVENTS:
            return True
        if waiting or self._alerted:
            return now > self._last_commit + RESULT_DELAY
        return self.unsaved and now > self._next_saving

    def transaction(self, group: ConsumerGroupMetadata) -> Transaction:
        """Freeze what is to be committed.

        While many streams have changed, results go ahead of their state. A successor then works
        through the same input again, and publishes only what lies beyond them.
        """
        self._last_commit = time.monotonic()
        unsaved, home = self._service.supervisor.unsaved, self._topics.home
        telescopes = [name for name in unsaved if home(StreamKey(name)) == self.number]
        can_wait = (
            sum(len(unsaved[name].keys) for name in telescopes) > FEW_STREAMS
            and self._last_commit < self._next_saving
            and self._events <= MAX_UNSAVED_EVENTS
            and not self._service.stopping
        )
        changes, self.inherited = self.inherited, Changes()
        if can_wait and self.checkpoint is not None:
            offset, telescopes = self.checkpoint.offset, []
        else:
            offset = self.offset
            changes.update(self._service.changes(telescopes))
        published = max(self.published, self.offset)
        checkpoint = Checkpoint(2, offset, 0, self._topics.ids[0], published)
        commit = partial(
            self.writer.commit, checkpoint, changes, self._results, self._outgoing, group
        )
        return Transaction(commit, checkpoint, telescopes, changes)

    def committed(self, transaction: Transaction) -> None:
        self.checkpoint, now = transaction.checkpoint, time.monotonic()
        if complete := self.checkpoint.offset == self.offset:
            delay = max(STATE_DELAY, (now - self._last_commit) / SAVING_SHARE)
            self._next_saving, self._events = now + min(delay, LONGEST_STATE_DELAY), 0
        self._service.supervisor.confirm(transaction.telescopes, transaction.changes)
        self._service.deliver(self._results)
        self._service.outputs.write()
        # The next checkpoint says that the results were delivered.
        self.unsaved = bool(self._results) or not complete
        self._alerted, self._holds_alert = self._holds_alert, False
        self._results, self._outgoing = [], []
