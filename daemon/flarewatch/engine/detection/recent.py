"""The recent past, fine near the present and coarser with age, for dating a flare's onset."""

from msgspec import Struct

from flarewatch.engine.dataset import OnOffDataset

PIECES_PER_SIZE = 3
SIZES = 10  # the largest holds 512 slices, so that the whole reaches back some four hours


class RecentSlices(Struct):
    """`levels[k]` holds datasets of 2**k slices each, the oldest first."""

    levels: list[list[OnOffDataset]] = []

    def add(self, piece: OnOffDataset) -> None:
        for size in range(SIZES):
            if size == len(self.levels):
                self.levels.append([])
            level = self.levels[size]
            level.append(piece)
            if len(level) <= PIECES_PER_SIZE:
                return
            piece = (level.pop(0) + level.pop(0)).compacted()

    def pieces(self) -> list[OnOffDataset]:
        """In time order."""
        return [piece for level in reversed(self.levels) for piece in level]
