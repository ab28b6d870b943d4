"""Text files in blocks of whole lines, for Arrow's parsers."""

import codecs
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from flarewatch.data.errors import InputError

BLOCK_BYTES = 1 << 22


def blocks(path: Path) -> Iterator[bytes]:
    """Some megabytes at a time, unpacked if need be, and never cut inside a quoted cell."""
    with pa.input_stream(path) as stream:
        rest = stream.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
        if b"\0" in rest[:16]:
            raise InputError("is not UTF-8 text (it may be UTF-16). Save it as text in UTF-8.")
        while more := stream.read(BLOCK_BYTES):
            end = _after_last_line(rest, len(rest))
            if b'"' in rest and rest.count(b'"', 0, end) % 2:
                end = _after_last_line(rest, rest.rfind(b'"', 0, end)) or end
            if not end:
                raise InputError("has a line of over 4 MB. Give one event a line.")
            yield rest[:end]
            rest = rest[end:] + more
        yield rest


def _after_last_line(text: bytes, end: int) -> int:
    return text.rfind(b"\n", 0, end) + 1 or text.rfind(b"\r", 0, end) + 1


def arrow_input(block: bytes) -> pa.BufferReader:
    """A copy in Arrow's own memory.

    Its reader threads may be the last to let go of their input, and abort the process if that is
    a Python object and the interpreter is just exiting.
    """
    copy = pa.BufferOutputStream()
    copy.write(block)
    return pa.BufferReader(copy.getvalue())
