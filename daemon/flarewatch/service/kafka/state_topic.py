"""One partition's transactions, which hold its results, its streams' state and its offset.

The transactional id belongs to the partition. Opening a writer therefore aborts what an
earlier owner left unfinished and fences it for good, before any state is read.
"""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Literal, NamedTuple

import msgspec
from kafka import ConsumerGroupMetadata, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaTimeoutError

from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import RECORD_KINDS, Alert, Record
from flarewatch.notices import tense_of
from flarewatch.service.kafka import client
from flarewatch.service.kafka.topics import Topics
from flarewatch.service.saved import Changes, SavedStreams, pack_records, unpack_records

CHECKPOINT = b"checkpoint"
STREAM = b"stream "
HISTORY = b"history "
RESULT = b"result %d"
HEARD = "heard"
RESULTS_IN_A_PART = 20


class Checkpoint(msgspec.Struct, frozen=True):
    """How far a partition has come.

    Attributes:
        offset: Of the first message that some saved stream has not seen.
        results: In how many parts its transaction's results lie, under "result 0" and up.
        topic_id: Of the events topic. One that is created again has another, and other offsets.
        published: The results of messages before this offset are out, although the saved streams
            have not seen them, as after a backup has been restored.
        ahead: The streams that were saved at a later offset, each with the first that it has not
            seen. None stands for the refusing and forwarding of messages.
        read: No result of a message before this offset waits to be published.
    """

    format_version: Literal[1, 2]
    offset: int
    results: int = 0
    topic_id: str | None = None
    published: int = 0
    ahead: tuple[tuple[StreamKey | None, int], ...] = ()
    read: int = 0

    @property
    def position(self) -> int:
        """The offset that the consumer group shows."""
        return max(self.offset, self.published, self.read)

    @property
    def furthest(self) -> int:
        """The offset up to which the foremost stream has seen the messages."""
        return max([self.offset, *(offset for _, offset in self.ahead)])


class SavedPartition(NamedTuple):
    """What the last transaction left."""

    checkpoint: Checkpoint | None
    streams: SavedStreams
    results: list[Record]


class Outgoing(NamedTuple):
    """A message for one of the topics, named by its kind."""

    kind: str
    key: bytes | None
    value: bytes | None
    partition: int | None = None
    headers: list[tuple[str, bytes]] | None = None


def read_partition(topics: Topics, number: int) -> SavedPartition:
    checkpoint, streams, results = _read(topics, number)
    if checkpoint is None or checkpoint.format_version == 1:
        # Release 0.1.0 spread a telescope's streams over the partitions. Their snapshots stay
        # where they are, since each new owner may come for its own at any time.
        for other in set(range(topics.partitions)) - {number}:
            streams = _read(topics, other).streams | streams
    own = {key: stream for key, stream in streams.items() if topics.home(key) == number}
    return SavedPartition(checkpoint, own, results)


def _read(topics: Topics, number: int) -> SavedPartition:
    changes, latest = Changes(), {}
    try:
        for record in _records(topics, TopicPartition(topics["state"], number)):
            kind, space, name = (record.key or b"").partition(b" ")
            if kind + space == STREAM:
                stream = msgspec.json.decode(name, type=StreamKey)
                heard = dict(record.headers).get(HEARD)
                changes.snapshots[stream] = record.value
                changes.heard[stream] = float(heard) if heard else None
            elif kind + space == HISTORY:
                chunk = msgspec.json.decode(name, type=tuple[StreamKey, str])
                changes.history[chunk] = record.value
            else:
                latest[record.key] = record.value
        if CHECKPOINT not in latest:
            return SavedPartition(None, {}, [])
        checkpoint = msgspec.json.decode(latest[CHECKPOINT], type=Checkpoint)
        parts = (latest[RESULT % i] for i in range(checkpoint.results))
        results = unpack_records(line for part in parts for line in part.split(b"\n"))
    except (msgspec.DecodeError, KeyError) as error:
        raise InputError(
            f"{topics['state']}: {error}. A newer Flarewatch wrote this state: upgrade."
        ) from error
    streams: SavedStreams = {}
    changes.apply(streams)
    return SavedPartition(checkpoint, streams, results)


def _records(topics: Topics, place: TopicPartition) -> Iterator[client.KafkaRecord]:
    """Up to the end as it is at last: beside a writer, compaction may remove what it replaces."""
    with client.consumer(
        topics.settings, fetch_max_wait_ms=10, max_partition_fetch_bytes=16 * 2**20
    ) as reader:
        reader.assign([place])
        position = 0
        while position < reader.end_offsets([place], client.TIMEOUT_MS)[place]:
            yield from reader.poll(50, 10_000).get(place, [])
            position = reader.position(place, client.TIMEOUT_MS)
            if position is None:
                raise KafkaTimeoutError(f"{place.topic} cannot be read")


class StateWriter:
    """The one producer that may commit for a partition."""

    def __init__(self, topics: Topics, partition: int) -> None:
        self._topics, self._partition = topics, partition
        self._producer = client.producer(
            topics.settings, transactional_id=f"{topics['state']}.{partition}", linger_ms=2
        )

    def open(self) -> None:
        self._producer.init_transactions()

    def commit(
        self,
        checkpoint: Checkpoint,
        changes: Changes,
        results: Sequence[Record] = (),
        outgoing: Sequence[Outgoing] = (),
        group: ConsumerGroupMetadata | None = None,
    ) -> None:
        """All or nothing."""
        self._producer.begin_transaction()
        messages = [*self._state(checkpoint, changes, results), *map(_publication, results)]
        sent = [
            self._producer.send(self._topics[kind], value, key, headers, partition)
            for kind, key, value, partition, headers in (*messages, *outgoing)
        ]
        # Wait for each: after some failed writes the client would carry on, without them.
        for confirmation in sent:
            confirmation.get()
        if group is not None:
            place = TopicPartition(self._topics["events"], self._partition)
            offset = OffsetAndMetadata(checkpoint.position, "")
            self._producer.send_offsets_to_transaction({place: offset}, group)
        self._producer.commit_transaction()

    def _state(
        self, checkpoint: Checkpoint, changes: Changes, results: Sequence[Record]
    ) -> Iterator[Outgoing]:
        encode, here = msgspec.json.encode, self._partition
        parts = list(batched(pack_records(results), RESULTS_IN_A_PART, strict=False))
        checkpoint = msgspec.structs.replace(checkpoint, results=len(parts))
        yield Outgoing("state", CHECKPOINT, encode(checkpoint), here)
        for i, part in enumerate(parts):
            yield Outgoing("state", RESULT % i, b"\n".join(part), here)
        for name, chunk in changes.history.items():
            yield Outgoing("state", HISTORY + encode(name), chunk, here)
        for stream, snapshot in changes.snapshots.items():
            heard = changes.heard.get(stream)
            headers = [(HEARD, repr(heard).encode())] if heard else None
            yield Outgoing("state", STREAM + encode(stream), snapshot, here, headers)

    def close(self) -> None:
        client.abandon(self._producer)


def _publication(result: Record) -> Outgoing:
    key = f"{result.telescope}/{result.target}".encode()
    headers = [("tense", tense_of(result).encode())] if isinstance(result, Alert) else None
    return Outgoing(RECORD_KINDS[type(result)], key, msgspec.json.encode(result), None, headers)
