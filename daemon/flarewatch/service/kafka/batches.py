"""Limits on what compressed batches of Kafka records may unpack to. The client has none."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import pyarrow as pa
from kafka.consumer import fetcher
from kafka.record import memory_records
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch

MAX_UNPACKED_BYTES = 64 * 2**20  # of one batch; a poll ends with the batch that takes it past this
OVERSIZED = b"(a compressed batch that is too large to unpack)"

# Snappy shrinks data some twenty times at most.
CODECS = {
    DefaultRecordBatch.CODEC_GZIP: "gzip",
    DefaultRecordBatch.CODEC_LZ4: "lz4",
    DefaultRecordBatch.CODEC_ZSTD: "zstd",
}

_unpacked_in_poll: ContextVar[int | None] = ContextVar("unpacked_in_poll", default=None)


class BoundedBatch(DefaultRecordBatch):
    """A batch of records. Past the limit, it holds one record with the value `OVERSIZED`."""

    _buffer: bytearray
    _pos: int
    _decompressed: bool

    def __iter__(self) -> Iterator[Any]:
        if self.compression_type in CODECS and not self._decompressed:
            packed = pa.py_buffer(bytes(self._buffer[self._pos :]))
            stream = pa.input_stream(packed, compression=CODECS[self.compression_type])
            unpacked = bytearray()
            while part := stream.read(2**20):
                unpacked += part
                if len(unpacked) > MAX_UNPACKED_BYTES:
                    _count(len(unpacked))
                    when = self.first_timestamp, self.timestamp_type
                    return iter([DefaultRecord(0, self.base_offset, *when, b"", OVERSIZED, [])])
            self._buffer, self._pos, self._decompressed = unpacked, 0, True
        records = super().__iter__()
        _count(len(self._buffer))
        return records


class BoundedFetch(memory_records.MemoryRecords):
    """A partition's fetched batches. They end early in a full poll; the rest is fetched again."""

    def next_batch(self) -> Any:
        full = (_unpacked_in_poll.get() or 0) > MAX_UNPACKED_BYTES
        return None if full else super().next_batch()


def _count(size: int) -> None:
    if (so_far := _unpacked_in_poll.get()) is not None:
        _unpacked_in_poll.set(so_far + size)


@contextmanager
def bounded_poll() -> Iterator[None]:
    """All that is unpacked in here shares one limit."""
    token = _unpacked_in_poll.set(0)
    try:
        yield
    finally:
        _unpacked_in_poll.reset(token)


def limit_unpacking() -> None:
    """For every consumer in this process."""
    memory_records.DefaultRecordBatch = BoundedBatch
    fetcher.MemoryRecords = BoundedFetch
