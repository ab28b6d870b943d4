"""The work on one partition of the events topic, from its records up to the next commit."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from kafka import ConsumerGroupMetadata
from msgspec.json import encode
from numpy.typing import ArrayLike

from flarewatch.data.errors import InputError
from flarewatch.data.messages import Events, StreamKey, Tick
from flarewatch.data.records import Alert, Record
from flarewatch.engine import MAX_NAME_LENGTH
from flarewatch.service.kafka import wire
from flarewatch.service.kafka.client import KafkaRecord
from flarewatch.service.kafka.decoding import MAX_DAYS_AHEAD, Decoder, Stretch, horizons, times_of
from flarewatch.service.kafka.ledger import Ledger, Outgoing
from flarewatch.service.kafka.topics import Topics
from flarewatch.service.station import Station

log = logging.getLogger(__name__)

RESULT_DELAY = 0.5  # seconds between commits that publish something other than an alert
STATE_DELAY = 5.0  # between those that only save state
COMMIT_SHARE = 0.1  # both stretch, so that commits take no more of the time than this
MAX_WAITING = 2000

NO_KEY = (
    "the message has no key, so its stream is scattered over the partitions and out of order. "
    'Send it with the key "telescope/target".'
)
FROM_THE_FUTURE = (
    f"a time lies over {MAX_DAYS_AHEAD} days after the message was sent; any other events in it "
    "were used. Check the clock, and that times are Unix seconds."
)


class Partition:
    def __init__(self, number: int, topics: Topics, station: Station) -> None:
        self.number = number
        self.ledger = Ledger(topics, number)
        self.offset = 0  # of the next record
        self.results: list[Record] = []
        self.unsaved = False
        self._topics = topics
        self._station = station
        self._outgoing: list[Outgoing] = []
        self._changed: set[StreamKey] = set()
        self._strays: set[StreamKey] = set()
        self._last_commit = -math.inf
        self._commit_cost = 0.0
        self._alerted = False

    def consume(self, stretch: Stretch, decoder: Decoder) -> None:
        self._digest(stretch, decoder)
        self.move_to(stretch.records[-1].offset + 1)

    def move_to(self, offset: int) -> None:
        self.unsaved |= offset != self.offset
        self.offset = offset

    def _digest(self, stretch: Stretch, decoder: Decoder) -> None:
        records, contents = stretch
        try:
            if self._topics.partitions > 1 and any(record.key is None for record in records):
                raise InputError(NO_KEY)
            parcels = decoder.parcels(stretch)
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
            self._station.refuse(f"partition {self.number}, offset {record.offset}: {reason}")

    def _process(self, content: Events | wire.AnyControl) -> None:
        stream, engine = content.stream, self._station.engine
        if max(map(len, stream)) > MAX_NAME_LENGTH:  # before it is made into a key
            raise InputError(f"a name has over {MAX_NAME_LENGTH} characters. Shorten it.")
        if self._topics.home(stream) != self.number:
            self._forward(content)
        elif not isinstance(content, wire.Tick) or (
            stream in engine.streams and engine.status(stream).clock == content.clock
        ):
            message = content if isinstance(content, Events) else wire.to_message(content)
            self.results += self._station.process(message)
            if stream in engine.streams:
                self._changed.add(stream)

    def _forward(self, content: Events | wire.AnyControl) -> None:
        """Each stream lives on one partition, whatever key its producer chose."""
        stream, home = content.stream, self._topics.home(content.stream)
        values = wire.encode(content) if isinstance(content, Events) else [encode(content)]
        self._outgoing += [Outgoing("events", wire.key_of(stream), v, home) for v in values]
        if stream not in self._strays and len(self._strays) < 100:
            self._strays.add(stream)
            log.warning(
                "%s/%s arrives on partition %d and is forwarded to %d. "
                "Its events stay in order only if they all have the same key.",
                *stream,
                self.number,
                home,
            )

    def send_tick(self, tick: Tick) -> None:
        """Through the log, so that reading it again gives the same results."""
        clock = self._station.engine.status(tick.stream).clock
        control = wire.Tick(**tick.stream._asdict(), idle=tick.idle, clock=clock)
        key, value = wire.key_of(tick.stream), encode(control)
        self._outgoing.append(Outgoing("events", key, value, self.number))
        self.unsaved = True

    @property
    def _holds_alert(self) -> bool:
        return any(isinstance(result, Alert) for result in self.results)

    @property
    def due(self) -> bool:
        waiting = len(self.results) + len(self._outgoing)
        if waiting > MAX_WAITING or self._holds_alert:
            return True
        delay = max(
            RESULT_DELAY if waiting or self._alerted else STATE_DELAY,
            self._commit_cost / COMMIT_SHARE,
        )
        return self.unsaved and time.monotonic() > self._last_commit + min(delay, 2 * STATE_DELAY)

    def transaction(self, group: ConsumerGroupMetadata) -> Callable[[], None]:
        """Freeze what is to be committed. The call that commits it may run in any thread."""
        engine = self._station.engine
        self._last_commit = time.monotonic()
        snapshots = {key: engine.snapshot(key) for key in self._changed | self.ledger.overdue()}
        commit = self.ledger.commit
        return partial(commit, self.offset, snapshots, self.results, self._outgoing, group)

    def committed(self) -> None:
        self._commit_cost = time.monotonic() - self._last_commit
        self._station.deliver(self.results)
        self.unsaved = bool(self.results)  # the next checkpoint says that they were delivered
        self._alerted = self._holds_alert
        self.results, self._outgoing, self._changed = [], [], set()
