"""JSON lines: one object a line."""

import codecs
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.json

from flarewatch.errors import InputError
from flarewatch.readers.formats import Table, Wanted

BLOCK_BYTES = 1 << 23


def open_json_lines(path: Path) -> Table:
    def batches(wanted: Wanted) -> Iterator[pa.RecordBatch]:
        # Each block finds its own keys and types, since a key may first appear late in the file.
        for block in _blocks(path):
            options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
            try:
                table = pyarrow.json.read_json(pa.BufferReader(block), options)
            except pa.ArrowInvalid as error:
                raise InputError(
                    f"{str(error).rstrip('.')}. Give one JSON object a line, in UTF-8, "
                    "and keep each key either a number or a text throughout."
                ) from error
            yield from table.select(list(filter(wanted, table.column_names))).to_batches()

    first = next(batches(lambda _: True), None)
    return Table([] if first is None else first.schema.names, batches)


def _blocks(path: Path) -> Iterator[bytes]:
    """Whole lines, some megabytes at a time."""
    with pa.input_stream(path) as stream:
        rest = b""
        while more := stream.read(BLOCK_BYTES):
            block, _, rest = (rest + more).removeprefix(codecs.BOM_UTF8).rpartition(b"\n")
            if len(rest) > BLOCK_BYTES:
                raise InputError("has a line of over 8 MB. Give one JSON object a line.")
            if block.strip():
                yield block
        if rest.strip():
            yield rest
