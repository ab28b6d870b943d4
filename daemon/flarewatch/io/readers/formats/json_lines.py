"""JSON objects, one for each event: a line each, or in any other layout, or as an array."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json

from flarewatch.data.errors import InputError
from flarewatch.io.readers.formats.table import Table, Wanted
from flarewatch.io.readers.formats.text import arrow_input, blocks

BETWEEN_OBJECTS = re.compile(r"(?:[\s,\[\]]+|(?:#|//|```)[^\r\n]*)*+")
"""An array's punctuation, comments and code fences."""

_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).raw_decode


def open_json_lines(path: Path) -> Table:
    def batches(wanted: Wanted) -> Iterator[pa.RecordBatch]:
        for table in _tables(path):
            yield from table.select(list(filter(wanted, table.column_names))).to_batches()

    first = next(batches(lambda _: True), None)
    return Table([] if first is None else first.schema.names, batches)


def _tables(path: Path) -> Iterator[pa.Table]:
    """Each block finds its own keys and types, since a key may first appear late in the file."""
    unread = b""  # An object over several lines may end in the next block.
    for lines in filter(bytes.strip, blocks(path)):
        block, carried, unread = unread + lines, unread, b""
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        try:
            table = pyarrow.json.read_json(arrow_input(block), options)
        except pa.ArrowInvalid:
            table, unread = _as_text(block)
        if carried and unread == block:
            break
        yield table
    if unread:
        start = " ".join(unread[:200].decode(errors="replace").split())[:80]
        raise InputError(
            f"what begins with {start!r} is not a whole JSON object. "
            "Check its commas, quotes and braces, and give one object for each event."
        )


def _as_text(block: bytes) -> tuple[pa.Table, bytes]:
    """The slow way, for what Arrow refuses: arrays, NaN, or numbers and texts under one key.

    Returns the objects up to the first that is not whole, and the rest of the block.
    """
    try:
        text = block.decode()
    except UnicodeDecodeError as error:
        raise InputError("is not UTF-8 text. Save it as JSON in UTF-8.") from error
    rows: list[dict[str, Any]] = []
    at = _next_object(text, 0)
    while text.startswith("{", at):
        try:
            row, end = _decode(text, at)
        except ValueError, RecursionError:
            break
        rows.append(row)
        at = _next_object(text, end)
    keys = dict.fromkeys(key for row in rows for key in row)
    texts = {key: [None if row.get(key) is None else str(row[key]) for row in rows] for key in keys}
    columns = {key: pa.array(column, pa.string()) for key, column in texts.items()}
    return pa.table(columns), text[at:].encode()


def _next_object(text: str, at: int) -> int:
    between = BETWEEN_OBJECTS.match(text, at)
    assert between  # It may be empty.
    return between.end()
