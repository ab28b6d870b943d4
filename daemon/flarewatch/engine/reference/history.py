"""A stream's history: the blocks of its latest nights."""

from collections.abc import Mapping

from msgspec import Struct, structs

from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.reference.blocks import Block

MOST_NIGHTS = 250  # some years of a source that is monitored
SHORTEST_BLOCK, LONGEST_BLOCK = 300.0, 1800.0  # live seconds
BLOCK_SHARE = 1 / 6  # of the history so far, so that a young one follows the sky closely
LONGEST_PAUSE = 900.0  # seconds within a block


class NightOfHistory(Struct, frozen=True):
    """The blocks of one night.

    Attributes:
        measured: Whether the source's own level has replaced the catalogue's from here on.
    """

    blocks: tuple[Block, ...] = ()
    measured: bool = False


class History(Struct, dict=True):
    """What a stream has observed, by the date of the evening.

    Attributes:
        tonight: The night that the latest slice belongs to, until it is over.
        slices, growing: The newest data, which are not yet a block, and not yet a whole one.
        changed: Nights that have changed or gone since they were last given out to be stored.
    """

    nights: dict[str, NightOfHistory] = {}
    tonight: str | None = None
    slices: OnOffDataset | None = None
    growing: Block | None = None
    flaring: bool = False
    changed: list[str] = []

    def __post_init__(self) -> None:
        self.revision = 0  # grows whenever `nights` or `tonight` changes

    @property
    def measured(self) -> bool:
        return any(night.measured for night in self.nights.values())

    def begin_night(self, name: str) -> None:
        self.end_night()
        self.tonight = name

    def add(self, piece: OnOffDataset) -> None:
        if not piece.livetime and self._add_stragglers(piece):
            return
        newest = self.slices or self.growing
        if newest is not None and abs(piece.start - newest.stop) > LONGEST_PAUSE:
            self.close_block()
        self.slices = piece if self.slices is None else self.slices + piece
        if self.slices.livetime >= 0.99 * SHORTEST_BLOCK:
            self._grow()
            assert self.growing is not None
            if self.growing.livetime >= 0.99 * self._block_length():
                self.close_block()

    def close_block(self) -> None:
        self._grow()
        block, self.growing = self.growing, None
        if block is not None and block.livetime and self.tonight is not None:
            night = self.nights.get(self.tonight, NightOfHistory())
            self._replace(self.tonight, NightOfHistory((*night.blocks, block), night.measured))

    def end_night(self) -> None:
        self.close_block()
        self.tonight = None
        self.revision += 1
        while len(self.nights) > MOST_NIGHTS:
            oldest, following = sorted(self.nights)[:2]
            if self.nights[oldest].measured:
                self._replace(following, NightOfHistory(self.nights[following].blocks, True))
            self._replace(oldest, NightOfHistory())

    def begin_episode(self, onset: float, time: float) -> None:
        """Blocks from the onset on are no part of the quiet level."""
        self.close_block()
        self.flaring = True
        self._mark(onset, time, flaring=True)

    def end_episode(self) -> None:
        self.close_block()
        self.flaring = False

    def accept(self, onset: float, time: float) -> None:
        """Let an episode's blocks count after all, and the catalogue no longer."""
        self._mark(onset, time, flaring=False)
        if self.nights:
            latest = max(self.nights)
            self._replace(latest, NightOfHistory(self.nights[latest].blocks, measured=True))

    def delete(self, start: float, stop: float) -> None:
        """Every block that overlaps this time."""
        if self.slices is not None and self.slices.start < stop and start < self.slices.stop:
            self.slices = None
        if self.growing is not None and self.growing.overlaps(start, stop):
            self.growing = None
        for name, night in list(self.nights.items()):
            kept = tuple(block for block in night.blocks if not block.overlaps(start, stop))
            self._replace(name, NightOfHistory(kept, night.measured))

    def take_changed(self) -> dict[str, NightOfHistory | None]:
        """The finished nights that have changed since the last call; None for those now gone."""
        finished = [name for name in self.changed if name != self.tonight]
        self.changed = [name for name in self.changed if name == self.tonight]
        return {name: self.nights.get(name) for name in finished}

    def restore(self, stored: Mapping[str, NightOfHistory]) -> None:
        """Take back nights that were given out, unless they have changed since."""
        self.nights |= {name: night for name, night in stored.items() if name not in self.changed}
        self.revision += 1

    def _grow(self) -> None:
        if self.slices is not None:
            block, self.slices = Block.of(self.slices, self.flaring), None
            self.growing = block if self.growing is None else self.growing + block

    def _block_length(self) -> float:
        seconds = 0.0
        for night in self.nights.values():
            seconds += sum(block.livetime for block in night.blocks)
            if BLOCK_SHARE * seconds >= LONGEST_BLOCK:
                return LONGEST_BLOCK
        return BLOCK_SHARE * seconds

    def _add_stragglers(self, piece: OnOffDataset) -> bool:
        """Add late counts to the closed block that has their live time, if there is one."""
        name = self.tonight or ""
        night = self.nights.get(name, NightOfHistory())
        for i, block in enumerate(night.blocks):
            if block.overlaps(piece.start, piece.stop):
                blocks = (*night.blocks[:i], block + Block.of(piece), *night.blocks[i + 1 :])
                self._replace(name, NightOfHistory(blocks, night.measured))
                return True
        return False

    def _mark(self, start: float, stop: float, flaring: bool) -> None:
        for name, night in list(self.nights.items()):
            blocks = tuple(
                structs.replace(block, flaring=flaring) if block.overlaps(start, stop) else block
                for block in night.blocks
            )
            self._replace(name, NightOfHistory(blocks, night.measured))

    def _replace(self, name: str, night: NightOfHistory) -> None:
        if night == self.nights.get(name):
            return
        self.nights[name] = night
        if not (night.blocks or night.measured):
            del self.nights[name]
        self.revision += 1
        if name not in self.changed:
            self.changed.append(name)
