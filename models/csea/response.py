"""How a telescope turns true energies into counts per cell."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from csea import grid
from csea.arrays import Floats, Integers, Mask

ResponseKind = Literal["area", "relative", "face value"]

CELL_EDGES: Floats = grid.EDGES[::2]
"""Cells of events that arrive with a reconstructed energy: 20 a decade, in log10(E / TeV)."""

RESPONSE_ERROR = 0.05
"""The share of the difference between two responses that may be mismodelled."""

SAFE_RATE = 0.5
"""Below its peak, a typical spectrum's detected rate is trusted down to this share of the peak."""

FAINTEST_BIN = 1e-7
"""True bins that give less than this share of the fullest one's events are not fitted."""


class Visible(NamedTuple):
    """The part of a response that a fit needs: the true bins that it sees, and their cells.

    Attributes:
        spans: For each row of `matrix`, the start and stop of the columns that are not zero.
            They are unsigned, so that compiled loops need not look for negative indices.
    """

    cells: Integers
    support: slice
    matrix: Floats
    spans: Integers


@dataclass(frozen=True, eq=False)
class Response:
    """`matrix @ flux` is the expected rate in each cell, for a flux per bin of `csea.grid`.

    A *cell* is a class of events that look alike: a range of reconstructed energy, and for a
    trained model also of its uncertainty. Cells are ordered by energy. A row of zeros marks a cell
    outside the safe range, whose events are not used.

    Attributes:
        matrix: Shape (cells, true bins). In cm2 for kind "area". For "relative" the scale is
            arbitrary, and `grid.power_law(index)` reproduces the training spectrum.
        kind: "face value" stands for no knowledge at all: measured energies are taken as true.
        cell_energy: Typical reconstructed log10(E / TeV) of each cell.
        cell_spread: Typical uncertainty of that energy; zero where none is predicted.
        index: Spectral index of the training simulation, or the nominal one if that is unknown.
        simulated: Simulated events behind each true bin (smoothed), which set the response's own
            sampling error. None where that error is unknown or negligible.
    """

    matrix: Floats
    kind: ResponseKind
    cell_energy: Floats
    cell_spread: Floats
    index: float = grid.TYPICAL_INDEX
    simulated: Floats | None = None

    @cached_property
    def acceptance(self) -> Floats:
        """Rate of detected events per unit flux in each true bin."""
        return self.matrix.sum(axis=0)

    @cached_property
    def usable(self) -> Mask:
        """The cells whose events are used."""
        return np.asarray(self.matrix.any(axis=1))

    @cached_property
    def visible(self) -> Visible:
        detected = self.acceptance * grid.power_law(self.index)
        seen = (detected > FAINTEST_BIN * detected.max()).nonzero()[0]
        support = slice(int(seen[0]), int(seen[-1]) + 1)
        filled = self.matrix[:, support] > 0
        cells = filled.any(axis=1).nonzero()[0]
        first, last = filled.argmax(axis=1), filled[:, ::-1].argmax(axis=1)
        spans = np.column_stack([first, filled.shape[1] - last])[cells].astype(np.uint64)
        return Visible(cells, support, np.ascontiguousarray(self.matrix[cells, support]), spans)

    @cached_property
    def safe_energy(self) -> float:
        """In TeV: where the usable cells begin, or higher if the acceptance still rises there."""
        detected = self.acceptance * grid.TYPICAL_FLUX
        risen = grid.EDGES[np.argmax(detected >= SAFE_RATE * detected.max())]
        return max(float(10**risen), self.cell_start(int(self.usable.argmax())))

    def cell_start(self, cell: int) -> float:
        """The reconstructed energy in TeV at which a cell begins."""
        return float(10 ** (self.cell_energy[cell] - grid.STEP))

    @classmethod
    def from_area(cls, matrix: Floats) -> Response:
        """Effective area times energy migration, in cm2, with rows on `CELL_EDGES`."""
        centers = (CELL_EDGES[1:] + CELL_EDGES[:-1]) / 2
        # One memory order, or sums would differ in the last digit between a replay and a live run.
        return cls(
            np.ascontiguousarray(matrix, dtype=float), "area", centers, np.zeros_like(centers)
        )


FACE_VALUE = Response(
    np.eye(len(grid.CENTERS)), "face value", grid.CENTERS, np.zeros_like(grid.CENTERS)
)


def exposure(parts: Iterable[tuple[Response, float]]) -> Response:
    """Sum responses with the same cells, each times its live seconds: flux to counts."""
    responses, seconds = zip(*parts, strict=True)
    matrix = responses[0].matrix * seconds[0]
    for response, livetime in zip(responses[1:], seconds[1:], strict=True):
        matrix += response.matrix * livetime
    last = responses[-1]
    return Response(
        matrix, last.kind, last.cell_energy, last.cell_spread, last.index, last.simulated
    )
