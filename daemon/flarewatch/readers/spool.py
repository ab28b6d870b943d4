"""A temporary file for rows that have to wait their turn: the first half of an external sort."""

import math
import tempfile
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from flarewatch.errors import InputError
from flarewatch.messages import StreamKey
from flarewatch.readers.rows import Rows
from flarewatch.readers.timeline import Piece

PIECE_ROWS = 2048
"""While a shuffled table is merged, about one piece of each of its batches is in memory."""


def spool(rows: Rows, file: BinaryIO) -> list[Piece]:
    """Sort `rows` and write them to `file`, in pieces that can be read back one by one."""
    rows = rows.sorted()
    kinds = {name: column.dtype for name, column in rows.columns.items()}
    pieces = []
    try:
        for first in range(0, len(rows), PIECE_ROWS):
            part = rows[first : first + PIECE_ROWS]
            load = partial(_read, file, file.tell(), len(part), kinds, rows.streams)
            file.writelines(np.ascontiguousarray(column).data for column in part.columns.values())
            start = float(part.time[0])
            pieces.append(Piece(math.inf if math.isnan(start) else start, load))
        file.flush()
    except OSError as error:
        raise InputError(
            f"cannot be sorted in {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder with room for it."
        ) from error
    return pieces


def _read(
    file: BinaryIO, offset: int, count: int, kinds: dict[str, Any], streams: list[StreamKey]
) -> Rows:
    file.seek(offset)
    columns = {
        name: np.frombuffer(file.read(count * kind.itemsize), kind) for name, kind in kinds.items()
    }
    return Rows(columns, streams)
