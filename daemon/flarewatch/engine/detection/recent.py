"""The recent past, fine near the present and coarser with age."""

import numpy as np
from msgspec import Struct

from csea.arrays import Floats
from flarewatch.engine.dataset import OnOffDataset, total

PIECES_PER_SIZE = 3


class Piece(Struct, frozen=True):
    """A stretch of data, with the ln L that each flare template gained in it."""

    dataset: OnOffDataset
    gain: Floats

    def __add__(self, other: Piece) -> Piece:
        return Piece((self.dataset + other.dataset).compacted(), self.gain + other.gain)


class RecentSlices(Struct):
    """Tonight's slices, to date a flare's onset. During an episode they are its data.

    Attributes:
        levels: `levels[k]` holds pieces of 2**k slices each, the oldest first.
        earlier: What is kept of earlier nights.
    """

    levels: list[list[Piece]] = []
    earlier: Piece | None = None

    def add(self, piece: Piece) -> None:
        for level in self.levels:
            level.append(piece)
            if len(level) <= PIECES_PER_SIZE:
                return
            piece = level.pop(0) + level.pop(0)
        self.levels.append([piece])

    def pieces(self) -> list[Piece]:
        """In the order of their arrival."""
        tonight = [piece for level in reversed(self.levels) for piece in level]
        return tonight if self.earlier is None else [self.earlier, *tonight]

    def onset(self, template: int) -> int:
        """The position of the piece from which on this template has gained most."""
        gains = [piece.gain[template] for piece in reversed(self.pieces())]
        return len(gains) - 1 - int(np.cumsum(gains).argmax())

    def since(self, time: float = 0.0) -> OnOffDataset | None:
        """The pieces that lie mostly after this time."""
        later = [p.dataset for p in self.pieces() if p.dataset.start + p.dataset.stop > 2 * time]
        return total(later) if later else None

    def keep(self, pieces: list[Piece]) -> None:
        """Drop all but these."""
        kept = set(map(id, pieces))
        self.levels = [[piece for piece in level if id(piece) in kept] for level in self.levels]
        if id(self.earlier) not in kept:
            self.earlier = None

    def end_night(self) -> None:
        if pieces := self.pieces():
            whole = sum(pieces[1:], pieces[0])
            self.levels, self.earlier = [], Piece(whole.dataset.compacted(1), whole.gain)
