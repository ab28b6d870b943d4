"""Blocks: up to half an hour of counts and exposure in a few bands, whatever the response was.

A band's response is kept as three moments: the events that a standard spectrum would have given,
and the mean and the mean square of their true log10(E / TeV). These add, and they predict the
counts of any smooth spectrum, so a block outlives the model or run that it was measured with.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct, structs

from csea import grid
from csea.arrays import Floats, Integers, Mask
from csea.counts import Counts
from csea.folding import TINY
from csea.response import Response, ResponseKind
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.dataset import OnOffDataset

BAND_EDGES: Floats = grid.EDGES[::8]  # five a decade, in reconstructed log10(E / TeV)
BANDS = len(BAND_EDGES) - 1
STANDARD: Floats = grid.power_law(grid.TYPICAL_INDEX)

ON, BACKGROUND, EXPOSURE, FIRST_MOMENT, SECOND_MOMENT = ROWS = range(5)
_POWERS: Floats = grid.CENTERS[:, None] ** np.arange(3)


def bands_of(response: Response) -> Integers:
    """The band of each cell."""
    return np.searchsorted(BAND_EDGES[1:-1], response.cell_energy)


def in_bands(per_cell: Floats, response: Response) -> Floats:
    """Sum the last axis, of cells, into bands."""
    return per_cell @ np.eye(BANDS)[bands_of(response)]


def standard_spectrum(kind: ResponseKind, conditions: Conditions) -> Floats:
    """Without an effective area a response has no scale, so there it gives one event a second."""
    return STANDARD / (conditions.nominal.acceptance @ STANDARD if kind == "relative" else 1.0)


class Block(Struct, frozen=True, eq=False):
    """A stretch of one night.

    Attributes:
        table: `ROWS` by `BANDS`, in single precision, as it is stored.
        flaring: Whether it belongs to an episode.
    """

    start: float
    stop: float
    livetime: float
    kind: ResponseKind
    table: Floats
    background_variance: float
    airmass_seconds: float
    flaring: bool = False

    @classmethod
    def of(cls, dataset: OnOffDataset, flaring: bool = False) -> Block:
        response = dataset.conditions.response
        weights = standard_spectrum(response.kind, dataset.conditions)[:, None] * _POWERS
        moments = sum(c.response.matrix @ weights * s for c, s in dataset.livetimes.items())
        table = in_bands(np.vstack([dataset.counts, np.transpose(moments)]), response)
        return cls(
            dataset.start,
            dataset.stop,
            dataset.livetime,
            response.kind,
            table.astype(np.float32),
            dataset.background_variance,
            dataset.airmass_seconds,
            flaring,
        )

    def __add__(self, other: Block) -> Block:
        return structs.replace(
            self,
            start=min(self.start, other.start),
            stop=max(self.stop, other.stop),
            livetime=self.livetime + other.livetime,
            table=self.table + other.table,
            background_variance=self.background_variance + other.background_variance,
            airmass_seconds=self.airmass_seconds + other.airmass_seconds,
        )

    def overlaps(self, start: float, stop: float) -> bool:
        return self.start < stop and start < self.stop


@dataclass(frozen=True, eq=False)
class BlockTable:
    """Blocks of one kind as arrays, one row for each."""

    kind: ResponseKind
    table: Floats
    livetime: Floats
    background_variance: Floats
    airmass_seconds: Floats

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> BlockTable:
        columns = np.array([(b.livetime, b.background_variance, b.airmass_seconds) for b in blocks])
        return cls(blocks[0].kind, np.array([b.table for b in blocks], dtype=float), *columns.T)

    def __getitem__(self, rows: Mask) -> BlockTable:
        columns = self.table, self.livetime, self.background_variance, self.airmass_seconds
        return BlockTable(self.kind, *(column[rows] for column in columns))

    def total(self, row: int) -> Floats:
        """Of each block, over its bands."""
        return self.table[:, row].sum(axis=1)

    @property
    def alpha(self) -> float:
        """0 without OFF events."""
        return float(self.background_variance.sum() / (self.total(BACKGROUND).sum() + TINY))

    def expected(self, flux: Floats) -> Floats:
        """The signal of each block from a flux per true bin, in units of the standard spectrum."""
        exposure, mean, spread = _moments(self.table)
        relative = sum(np.interp(mean + side * spread, grid.CENTERS, flux) for side in (-1, 1)) / 2
        return np.asarray((exposure * relative).sum(axis=1))

    def stacked(self, standard: Floats) -> tuple[Response, Counts]:
        """All blocks together, with a Gaussian in true energy as each band's response."""
        table = self.table.sum(axis=0)
        exposure, mean, spread = _moments(table)
        profile = np.exp(-0.5 * ((grid.CENTERS - mean[:, None]) / spread[:, None]) ** 2)
        matrix = profile * (exposure / profile.sum(axis=1))[:, None] / standard
        centers = (BAND_EDGES[1:] + BAND_EDGES[:-1]) / 2
        counts = Counts(table[ON], table[BACKGROUND], self.alpha * table[BACKGROUND])
        return Response(matrix, self.kind, centers, np.zeros(BANDS)), counts


def _moments(table: Floats) -> tuple[Floats, Floats, Floats]:
    """Each band's exposure, and the mean and spread of its true energies."""
    exposure = table[..., EXPOSURE, :]
    mean, square = (table[..., row, :] / (exposure + TINY) for row in (FIRST_MOMENT, SECOND_MOMENT))
    return exposure, mean, np.sqrt(np.maximum(square - mean**2, grid.STEP**2))
