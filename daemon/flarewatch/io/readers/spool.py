"""A temporary file for rows that have to wait their turn: the first half of an external sort."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.io.readers.rows import Rows, concatenate
from flarewatch.io.readers.timeline import Piece

SORTED_ROWS = 1 << 18
PIECE_ROWS = 1 << 10
"""While a shuffled table is merged, a piece or two of each sorted stretch is in memory."""


class Spool:
    """Takes rows in any order, and gives them back as sorted pieces."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._waiting: list[Rows] = []
        self._count = 0
        self._pieces: list[Piece] = []

    def add(self, rows: Rows) -> None:
        self._waiting.append(rows)
        self._count += len(rows)
        if self._count >= SORTED_ROWS:
            self._write()

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """If the block fails, the rows that it has added are taken out again."""
        waiting, count, written = list(self._waiting), self._count, len(self._pieces)
        try:
            yield
        except BaseException:
            self._waiting, self._count, self._pieces = waiting, count, self._pieces[:written]
            raise

    def pieces(self) -> list[Piece]:
        if self._waiting:
            self._write()
        return self._pieces

    def close(self) -> None:
        self._file.raw.close()  # A plain close would try again to write what did not fit.

    def _write(self) -> None:
        rows = concatenate(self._waiting)
        self._waiting, self._count = [], 0
        rows = rows.sorted()
        layouts: dict[int, np.dtype] = {}
        try:
            for first in range(0, len(rows), PIECE_ROWS):
                part = rows[first : first + PIECE_ROWS]
                if len(part) not in layouts:  # one column after the other
                    fields = [(name, x.dtype, x.shape) for name, x in part.columns.items()]
                    layouts[len(part)] = np.dtype(fields, align=True)
                layout, start = layouts[len(part)], float(part.time[0])
                load = partial(self._read, self._file.tell(), layout, rows.streams)
                self._pieces.append(Piece(math.inf if math.isnan(start) else start, load))
                self._file.write(np.array(tuple(part.columns.values()), layout).tobytes())
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"cannot be sorted in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for it."
            ) from error

    def _read(self, offset: int, layout: np.dtype, streams: list[StreamKey]) -> Rows:
        self._file.seek(offset)
        stored = np.frombuffer(self._file.read(layout.itemsize), layout)[0]
        return Rows({name: stored[name] for name in layout.names or ()}, streams)
