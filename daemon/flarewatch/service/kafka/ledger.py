"""One partition's transactions, which hold its results, its streams' state and its offset.

The transactional id belongs to the partition. Opening the ledger therefore aborts what an
earlier owner left unfinished and fences it for good, before any state is read.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec
from kafka import ConsumerGroupMetadata, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaTimeoutError

from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import RECORD_KINDS, Record
from flarewatch.service import undelivered
from flarewatch.service.kafka import client, wire
from flarewatch.service.kafka.topics import Topics

CHECKPOINT = b"checkpoint"
STREAM = b"stream "
RESULT = b"result %d"


class Checkpoint(msgspec.Struct):
    format_version: Literal[1]
    offset: int
    results: int  # that this transaction published; they lie under "result 0" and up


class Saved(NamedTuple):
    offset: int | None
    snapshots: list[bytes]
    results: list[Record]


class Outgoing(NamedTuple):
    """A dead letter, a tick, or a message on its way to its stream's partition."""

    kind: str
    key: bytes | None
    value: bytes
    partition: int | None = None


class Ledger:
    def __init__(self, topics: Topics, partition: int) -> None:
        self._topics = topics
        self._input = TopicPartition(topics["events"], partition)
        self._state = TopicPartition(topics["state"], partition)
        self._snapshot_offsets: dict[StreamKey, int] = {}
        self._end = 0
        self._producer = client.producer(
            topics.settings, transactional_id=f"{topics['state']}.{partition}", linger_ms=2
        )

    def open(self) -> None:
        self._producer.init_transactions()

    def read(self, committed: OffsetAndMetadata | None) -> Saved:
        """What the last transaction left. The group's offset notes where to start looking."""
        note = committed.metadata if committed else ""
        latest = {}
        for record in self._state_records(int(note) if note.isdecimal() else 0):
            latest[record.key] = record.value
            if record.key.startswith(STREAM):
                stream = msgspec.json.decode(record.key.removeprefix(STREAM), type=StreamKey)
                self._snapshot_offsets[stream] = record.offset
        if CHECKPOINT not in latest:
            return Saved(committed.offset if committed else None, [], [])
        try:
            checkpoint = msgspec.json.decode(latest[CHECKPOINT], type=Checkpoint)
            results = [undelivered.unpack(latest[RESULT % i]) for i in range(checkpoint.results)]
        except msgspec.DecodeError as error:
            raise InputError(
                f"{self._state.topic}: {error}. A newer Flarewatch wrote this state: upgrade."
            ) from error
        snapshots = [value for key, value in latest.items() if key.startswith(STREAM)]
        return Saved(checkpoint.offset, snapshots, results)

    def _state_records(self, start: int) -> Iterable[client.KafkaRecord]:
        with client.consumer(self._topics.settings, fetch_max_wait_ms=10) as reader:
            reader.assign([self._state])
            self._end = reader.end_offsets([self._state], client.TIMEOUT_MS)[self._state]
            position = start if start < self._end else 0
            reader.seek(self._state, position)
            while position < self._end:
                yield from reader.poll(200).get(self._state, [])
                reached = reader.position(self._state, client.TIMEOUT_MS)
                if reached is None:
                    raise KafkaTimeoutError(f"{self._state.topic} cannot be read")
                if reached == position:  # raises if the broker has gone
                    reader.end_offsets([self._state], client.TIMEOUT_MS)
                position = reached

    def overdue(self) -> set[StreamKey]:
        """Streams to save though unchanged, so that a successor need not read far back."""
        oldest = self._end - 100 - 3 * len(self._snapshot_offsets)
        return {stream for stream, offset in self._snapshot_offsets.items() if offset < oldest}

    def commit(
        self,
        offset: int,
        snapshots: Mapping[StreamKey, bytes],
        results: Sequence[Record],
        outgoing: Sequence[Outgoing],
        group: ConsumerGroupMetadata,
    ) -> None:
        """All or nothing."""
        self._producer.begin_transaction()
        state = {CHECKPOINT: msgspec.json.encode(Checkpoint(1, offset, len(results)))}
        state |= {RESULT % i: undelivered.pack(result) for i, result in enumerate(results)}
        sent = [self._save(key, value) for key, value in state.items()]
        saved = {
            stream: self._save(STREAM + msgspec.json.encode(stream), snapshot)
            for stream, snapshot in snapshots.items()
        }
        for kind, key, value, partition in (*map(_publication, results), *outgoing):
            sent.append(self._producer.send(self._topics[kind], value, key, partition=partition))
        # Wait for each: after some failed writes the client would carry on, without them.
        first, *_ = [confirmation.get().offset for confirmation in sent]
        self._end = first + len(state) + len(saved)
        for stream, confirmation in saved.items():
            self._snapshot_offsets[stream] = confirmation.get().offset
        note = str(min([first, *self._snapshot_offsets.values()]))
        offsets = {self._input: OffsetAndMetadata(offset, note)}
        self._producer.send_offsets_to_transaction(offsets, group)
        self._producer.commit_transaction()

    def _save(self, key: bytes, value: bytes) -> client.Confirmation:
        return self._producer.send(self._state.topic, value, key, partition=self._state.partition)

    def close(self) -> None:
        client.abandon(self._producer)


def _publication(result: Record) -> Outgoing:
    key = wire.key_of(StreamKey(result.telescope, result.target))
    return Outgoing(RECORD_KINDS[type(result)], key, msgspec.json.encode(result))
