"""A limit on what a compressed batch of Kafka records may unpack to. The client has none."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from kafka.record import memory_records
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch

MAX_UNPACKED_BYTES = 64 * 2**20
OVERSIZED = b"(a compressed batch that is too large to unpack)"

# Snappy shrinks data some twenty times at most.
CODECS = {
    DefaultRecordBatch.CODEC_GZIP: "gzip",
    DefaultRecordBatch.CODEC_LZ4: "lz4",
    DefaultRecordBatch.CODEC_ZSTD: "zstd",
}


class BoundedBatch(DefaultRecordBatch):
    """Past the limit, it holds one record with the value `OVERSIZED`."""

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
                    when = self.first_timestamp, self.timestamp_type
                    return iter([DefaultRecord(0, self.base_offset, *when, b"", OVERSIZED, [])])
            self._buffer, self._pos, self._decompressed = unpacked, 0, True
        return super().__iter__()


def limit_unpacking() -> None:
    """For every consumer in this process."""
    memory_records.DefaultRecordBatch = BoundedBatch
