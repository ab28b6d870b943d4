"""JSON lines: one object a line."""

import json
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.json

from flarewatch.data.errors import InputError
from flarewatch.io.readers.formats.table import Table, Wanted
from flarewatch.io.readers.formats.text import arrow_input, blocks


def open_json_lines(path: Path) -> Table:
    def batches(wanted: Wanted) -> Iterator[pa.RecordBatch]:
        # Each block finds its own keys and types, since a key may first appear late in the file.
        for block in filter(bytes.strip, blocks(path)):
            options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
            try:
                table = pyarrow.json.read_json(arrow_input(block), options)
            except pa.ArrowInvalid:
                table = _as_text(block)
            yield from table.select(list(filter(wanted, table.column_names))).to_batches()

    first = next(batches(lambda _: True), None)
    return Table([] if first is None else first.schema.names, batches)


def _as_text(block: bytes) -> pa.Table:
    """The slow way, for what Arrow refuses: NaN, or numbers and texts under one key."""
    rows = []
    for line in block.splitlines():
        # An array is as good, as long as no object is spread over several lines.
        line = line.strip().removeprefix(b"[").removesuffix(b"]").removesuffix(b",")
        if not line or line.startswith((b"#", b"//", b"```")):
            continue
        try:
            objects = json.loads(b"[%s]" % line, parse_float=str, parse_int=str, parse_constant=str)
            rows += [{**each} for each in objects]
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(
                f"the line {line[:80].decode(errors='replace')!r} is not one whole JSON object. "
                "Give one object a line, in UTF-8."
            ) from error
    keys = dict.fromkeys(key for row in rows for key in row)
    texts = {key: [None if row.get(key) is None else str(row[key]) for row in rows] for key in keys}
    return pa.table({key: pa.array(column, pa.string()) for key, column in texts.items()})
