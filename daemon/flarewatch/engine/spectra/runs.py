"""An open run's data, kept minute by minute so that any part can be stacked, or left out."""

import zlib

import numpy as np
from msgspec import Struct, structs

from flarewatch.engine.dataset import OnOffDataset, extended

MINUTE = 60.0
MOST_PARTS = 240
"""Beyond these, neighbouring parts are joined, so that an endless observation stays small."""

_NO_COUNTS = np.zeros((2, 0))


class PackedDataset(Struct, frozen=True):
    """A dataset whose counts, which are mostly zeros, are compressed."""

    header: OnOffDataset
    counts: bytes

    @classmethod
    def of(cls, dataset: OnOffDataset) -> PackedDataset:
        packer = zlib.compressobj(1, wbits=9, memLevel=3)  # The usual tables take 256 kB to clear.
        counts = packer.compress(dataset.counts.astype("<f8").tobytes()) + packer.flush()
        return cls(structs.replace(dataset, counts=_NO_COUNTS), counts)

    def unpacked(self) -> OnOffDataset:
        counts = np.frombuffer(zlib.decompress(self.counts), "<f8").reshape(2, -1)
        return structs.replace(self.header, counts=counts)


class OpenRun(Struct):
    """The finished minutes of an observation, and the one that is filling."""

    finished: list[PackedDataset] = []
    filling: OnOffDataset | None = None

    def update(self, piece: OnOffDataset) -> OnOffDataset | None:
        """Returns the minute that this piece has finished, if any."""
        finished = self.filling
        if finished is None or finished.start // MINUTE == piece.start // MINUTE:
            self.filling = extended(finished, piece)
            return None
        if not piece.livetime:
            self._add_late(piece)
            return None
        self.finished.append(PackedDataset.of(finished))
        if len(self.finished) >= MOST_PARTS:
            parts = [part.unpacked() for part in self.finished]
            self.finished = [
                PackedDataset.of(a + b) for a, b in zip(parts[::2], parts[1::2], strict=True)
            ]
        self.filling = piece
        return finished

    def parts(self) -> list[OnOffDataset]:
        parts = [part.unpacked() for part in self.finished]
        return parts if self.filling is None else [*parts, self.filling]

    def disown(self, start: float, stop: float) -> None:
        self.finished = [part for part in self.finished if not part.header.overlaps(start, stop)]
        if self.filling is not None and self.filling.overlaps(start, stop):
            self.filling = None

    def _add_late(self, piece: OnOffDataset) -> None:
        """Late events count only beside the live time in which they fell."""
        for number, part in enumerate(self.finished):
            if part.header.overlaps(piece.start, piece.stop):
                self.finished[number] = PackedDataset.of(part.unpacked() + piece)
                return
