"""Merging pieces of any number of files into one sequence in time order, in bounded memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from flarewatch.data.messages import Message
from flarewatch.io.readers.rows import Rows, concatenate

MIN_BATCH = 32768
"""Smaller pieces are gathered first, because each batch costs the engine a fixed time."""


class Piece(NamedTuple):
    """Table rows, or messages that go out as they are. Neither is read before its time comes."""

    start: float  # nothing in it is earlier
    load: Callable[[], Rows | Sequence[Message]]


def in_time_order(pieces: list[Piece]) -> Iterator[Message]:
    """Pieces with the same start are loaded in the order given."""
    pieces = sorted(pieces, key=lambda piece: piece.start)
    starts = [piece.start for piece in pieces] + [math.nan]
    held: list[Rows] = []

    def release(until: float) -> Iterator[Message]:
        """Send the rows earlier than `until`; NaN sends them all."""
        if held:
            rows = concatenate(held).sorted()
            due = len(rows) if math.isnan(until) else int(np.searchsorted(rows.time, until))
            held[:] = [rows[due:]] if due < len(rows) else []
            yield from rows[:due].events()

    waiting = added = 0  # rows that the last release had to keep, and rows loaded since
    for piece, next_start in zip(pieces, starts[1:], strict=True):
        content = piece.load()
        if isinstance(content, Rows):
            held.append(content)
            added += len(content)
            if added < max(MIN_BATCH, waiting):
                continue
            yield from release(next_start)
        else:
            yield from release(piece.start)
            yield from content
        waiting, added = sum(map(len, held)), 0
    yield from release(math.nan)
