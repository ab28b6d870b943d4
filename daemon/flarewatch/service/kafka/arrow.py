"""Reading Arrow IPC streams from outside producers, without letting them fill the memory."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from csea.arrays import Integers
from flarewatch.data.errors import InputError

MAX_BATCH_EVENTS = 1_000_000
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_LABEL_BYTES = 1000  # of one value in a dictionary, which each row may repeat

# Every compressed buffer holds a frame of LZ4 or Zstandard, and begins with one of these.
FRAME_MARKS = (b"\x04\x22\x4d\x18", b"\x28\xb5\x2f\xfd")
END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def schema_of(stream: bytes) -> bytes:
    """The stream's first message, unparsed."""
    return stream[: 8 + int.from_bytes(stream[4:8], "little")]


def unpacked_size(stream: bytes) -> int:
    """Ask before reading it: one that is too large raises `InputError`."""
    if FRAME_MARKS[0] not in stream and FRAME_MARKS[1] not in stream:
        return len(stream)
    with _refusing_damage():
        size = sum(map(_unpacked_bytes, pa.ipc.MessageReader.open_stream(stream)))
    if size > MAX_UNPACKED_BYTES:
        raise InputError(f"the batch unpacks to over {MAX_UNPACKED_BYTES} bytes. Split it.")
    return max(size, len(stream))


def read_table(streams: Sequence[bytes]) -> tuple[pa.Table, Integers]:
    """The rows of streams that begin with the same schema, and how many each of them has.

    They are read as one stream, since opening one costs more than a small batch does. The columns
    are not to be used before `checked` has passed them.
    """
    with _refusing_damage():
        parts = _as_one_stream(streams)
        source = pa.BufferReader(b"".join(parts))
        reader = pa.ipc.open_stream(source)
        reader.schema.names  # noqa: B018 - raises unless they are text
        batches, ends = [], []
        for batch in reader:
            batches.append(batch)
            ends.append(source.tell())
        table = pa.Table.from_batches(batches, reader.schema)
    limits = list(accumulate(map(len, parts)))
    if len(parts) > 1 and not {limits[0], *ends}.issuperset(limits):
        raise InputError("broken Arrow batch: it does not end with a record batch.")
    rows = np.bincount(np.searchsorted(limits, ends), list(map(len, batches)), len(parts))
    if rows.max() > MAX_BATCH_EVENTS:
        raise InputError(f"the batch has over {MAX_BATCH_EVENTS} events. Split it.")
    return table, rows[-len(streams) :].astype(int)


def _as_one_stream(streams: Sequence[bytes]) -> Sequence[bytes]:
    """The schema, and then each stream's batches. A single stream stays as it is."""
    if len(streams) == 1:
        return streams
    schema = schema_of(streams[0])
    blank = _blank_dictionaries(schema)
    bodies = (stream[len(schema) :].removesuffix(END_OF_STREAM) for stream in streams)
    return [schema, *(body and blank + body for body in bodies)]


@lru_cache(maxsize=8)
def _blank_dictionaries(schema: bytes) -> bytes:
    """Messages that empty each dictionary, so that no stream gets its neighbour's names."""
    fields, sink = pa.ipc.open_stream(schema).schema, pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, fields) as writer:
        writer.write_batch(pa.record_batch([pa.nulls(0, kind) for kind in fields.types], fields))
    messages = pa.ipc.MessageReader.open_stream(sink.getvalue())
    return b"".join(m.serialize().to_pybytes() for m in messages if m.type == "dictionary")


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, struct.error) as error:
        raise InputError(f"broken Arrow batch: {error}. Send a whole IPC stream.") from error


def checked(table: pa.Table) -> pa.Table:
    """Refuses columns that are broken, or that would swell as a long text in every row does."""
    try:
        table.validate(full=True)
    except pa.ArrowException as error:
        raise InputError(f"broken Arrow batch: {error}.") from error
    table = table.combine_chunks()
    for name, column in zip(table.schema.names, table.columns, strict=True):
        kind = column.type
        if pa.types.is_run_end_encoded(kind):
            raise InputError(f"column {name!r} is run-end encoded. Send plain values.")
        if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
            lengths = [
                np.frombuffer(c.buffers()[1], np.int32)[::4] for c in column.chunks if len(c)
            ]
            longest = max((each.max() for each in lengths), default=0)
        elif pa.types.is_dictionary(kind) and not pa.types.is_primitive(kind.value_type):
            words = pa.chunked_array([chunk.dictionary for chunk in column.chunks], kind.value_type)
            longest = pc.max(pc.binary_length(words.cast(pa.large_binary()))).as_py() or 0
        else:
            continue
        if longest > MAX_LABEL_BYTES:
            raise InputError(f"column {name!r} has a text of over {MAX_LABEL_BYTES} bytes.")
    return table


def _unpacked_bytes(message: pa.ipc.Message) -> int:
    """From the lengths that its buffers declare. pyarrow allocates those without asking.

    The field numbers are those of Message.fbs in the Arrow format.
    """
    if message.type not in ("record batch", "dictionary"):
        return 0
    # No memoryview: Python crashes if it collects one that a failed call has left in use.
    metadata = message.metadata.to_pybytes()
    batch = _field(metadata, _follow(metadata, 0), 2)
    if message.type == "dictionary":
        batch = _field(metadata, batch, 1)
    if not _field(metadata, batch, 3):  # its compression
        return message.body.size
    buffers = _field(metadata, batch, 2)
    (count,) = struct.unpack_from("<I", metadata, buffers)
    places = struct.iter_unpack("<QQ", metadata[buffers + 4 : buffers + 4 + 16 * count])
    body = message.body
    return sum(
        max(size, *struct.unpack_from("<q", body, min(start, len(body))))
        for start, size in places
        if size
    )


def _follow(data: bytes, place: int) -> int:
    return place + struct.unpack_from("<I", data, place)[0]


def _field(data: bytes, table: int, number: int) -> int:
    """Where a field of a FlatBuffers table points to; 0 if it is absent."""
    layout = table - struct.unpack_from("<i", data, table)[0]
    (size,) = struct.unpack_from("<H", data, layout)
    slot = 4 + 2 * number
    offset = struct.unpack_from("<H", data, layout + slot)[0] if slot < size else 0
    return _follow(data, table + offset) if offset else 0
