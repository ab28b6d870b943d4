"""A run's instrument response over its whole field of view, on the project's own energy grids.

Offsets are distances from the pointing, in degrees. Cells are those of `csea.response.CELL_EDGES`,
and true energies those of `csea.grid`.
"""

import hashlib
import zlib
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from csea import grid
from csea.arrays import Floats, Mask
from csea.response import CELL_EDGES
from csea.sphere import project

PSF_RADII: Floats = np.geomspace(0.005, 2.5, 64)
"""Degrees from the true direction."""

PSF_ENERGIES: Floats = grid.EDGES[::4]
"""True log10(E / TeV)."""

ON_RADIUS = 0.11
"""Degrees, where nothing else is said. It holds three quarters of a point source in an array."""

OFFSET_MARGIN = 0.25
"""Degrees beyond its offset axis that a response is still trusted, as one-bin axes need."""

THRESHOLD_AREA = 0.001
"""Without a stated safe range, it starts where the area reaches this part of its peak."""

MOST_BYTES = 32_000_000
"""Of a response once unpacked: enough for several hundred offsets."""


class Position(NamedTuple):
    """A direction in the ICRS, in degrees."""

    ra: float
    dec: float

    def separation(self, ra: Floats | float, dec: Floats | float) -> Floats:
        return np.hypot(*project(ra, dec, *self))


def interpolation_weights(points: Floats, nodes: Floats) -> Floats:
    """`weights @ values` interpolates linearly, and holds the end values beyond the nodes."""
    place = np.interp(points, nodes, np.arange(len(nodes)))
    return np.maximum(0, 1 - abs(place[:, None] - np.arange(len(nodes))))


def _containment_weights(radius: float, extent: float) -> Floats:
    """Turn a point source's containment at `PSF_RADII` into a Gaussian one's at `radius`."""
    if not extent:
        return interpolation_weights(np.log([radius]), np.log(PSF_RADII))[0]
    from scipy.special import chndtr

    sigma = extent / np.sqrt(-2 * np.log(1 - 0.68))
    shells = np.append(0, np.sqrt(PSF_RADII[1:] * PSF_RADII[:-1]))
    kept = chndtr((radius / sigma) ** 2, 2, (shells / sigma) ** 2)  # of the events in each shell
    return -np.diff(kept, append=0)


@dataclass(frozen=True, eq=False)
class OffsetTable:
    """Values at some offsets, which run along the first axis. They may be in low precision."""

    offsets: Floats
    values: Any

    def at(self, offset: float) -> Floats:
        """Interpolated linearly."""
        lower, part = divmod(float(np.interp(offset, self.offsets, range(len(self.offsets)))), 1)
        values = self.values[int(lower)].astype(float)
        if part:
            values = (1 - part) * values + part * self.values[int(lower) + 1].astype(float)
        return np.asarray(values)

    def nearest(self, offset: float) -> Floats:
        return np.asarray(self.values[np.argmin(abs(self.offsets - offset))], float)


@dataclass(frozen=True, eq=False)
class FieldResponse:
    """What a telescope makes of a gamma ray anywhere in its field, during one run.

    It is either full-enclosure, and has a `psf`, or point-like, and has a `rad_max`.

    Attributes:
        area: Effective area in cm2, by true energy.
        migration: Probability of each cell, for each true energy.
        offset_range: The least and the greatest offset that were simulated.
        safe_range: The trusted reconstructed energies in TeV; 0 for an end that is not stated.
        psf: The part of a point source's events within `PSF_RADII`, at `PSF_ENERGIES`.
        rad_max: The directional cut that `area` includes, in the bins of reconstructed
            log10(E / TeV) between which `rad_max_edges` lie.
        background: Events per second and square degree in each cell, averaged around the pointing.
    """

    area: OffsetTable
    migration: OffsetTable
    offset_range: tuple[float, float]
    safe_range: tuple[float, float] = (0.0, 0.0)
    psf: OffsetTable | None = None
    rad_max: OffsetTable | None = None
    rad_max_edges: tuple[float, ...] = ()
    background: OffsetTable | None = None

    def covers(self, offset: float) -> bool:
        nearest, farthest = self.offset_range
        within = nearest - OFFSET_MARGIN <= offset <= farthest + OFFSET_MARGIN
        return within and bool(self.safe_cells(offset).any())

    def matrix(self, offset: float, radius: float | None = None, extent: float = 0.0) -> Floats:
        """Area times migration in cm2, shape (cells, true bins), also outside the safe range.

        With a `radius`, a full-enclosure response counts only the events within it, of a Gaussian
        source that has 68% of its emission within `extent`.
        """
        area = self.area.at(offset)
        if radius is not None and self.psf is not None:
            within = _containment_weights(radius, extent) @ self.psf.at(offset)
            area = area * np.interp(grid.CENTERS, PSF_ENERGIES, within)
        return self.migration.at(offset) * area

    def containment(self, offset: float, index: float = grid.TYPICAL_INDEX) -> Floats | None:
        """The part of each cell's gamma rays within `PSF_RADII`, for a power law.

        Shape (cells, radii), and zero in cells that no gamma ray reaches.
        """
        if self.psf is None:
            return None
        rates = self.matrix(offset) * grid.power_law(index)
        within = rates @ interpolation_weights(grid.CENTERS, PSF_ENERGIES) @ self.psf.at(offset).T
        total = rates.sum(axis=1, keepdims=True)
        return within / np.where(total > 0, total, 1)

    def cut_radius(self, offset: float, log10_energy: Floats) -> Floats:
        """The directional cut of a point-like response, which is constant within its bins."""
        assert self.rad_max is not None
        bins = np.searchsorted(self.rad_max_edges, log10_energy, side="right")
        return self.rad_max.nearest(offset)[bins]

    def safe_cells(self, offset: float) -> Mask:
        """The cells that lie wholly inside the safe range and the simulated energies."""
        area = self.area.at(offset)
        simulated = grid.CENTERS[area > 0]
        if not len(simulated):
            return np.zeros(len(CELL_EDGES) - 1, bool)
        low, high = self.safe_range
        sensitive = grid.EDGES[np.argmax(area >= THRESHOLD_AREA * area.max())]
        low = max(np.log10(low) if low > 0 else sensitive, simulated[0] - grid.STEP / 2)
        high = min(np.log10(high) if high > 0 else np.inf, simulated[-1] + grid.STEP / 2)
        rounding = 1e-6
        return (CELL_EDGES[:-1] >= low - rounding) & (CELL_EDGES[1:] <= high + rounding)

    @cached_property
    def packed(self) -> bytes:
        """For the stored state and for Kafka. `unpack` gives back exactly the same values."""
        return zlib.compress(self._encoded(), 1)

    def _encoded(self) -> bytes:
        def plain(value: Any) -> Any:
            if not isinstance(value, OffsetTable):
                return value
            table = value.values
            return value.offsets.tolist(), table.dtype.str, table.tobytes()

        parts = {part.name: plain(getattr(self, part.name)) for part in fields(self)}
        return msgspec.msgpack.encode(parts)

    @classmethod
    def unpack(cls, packed: bytes) -> FieldResponse:
        """Raises `ValueError` for bytes that `packed` did not give."""
        try:
            plain = zlib.decompressobj().decompress(packed, MOST_BYTES)
            parts = msgspec.structs.asdict(msgspec.msgpack.decode(plain, type=_Packed))
        except (zlib.error, msgspec.DecodeError) as error:
            raise ValueError(f"not a field response ({error})") from error
        cells, true = len(CELL_EDGES) - 1, len(grid.CENTERS)
        shapes = {
            "area": (true,),
            "migration": (cells, true),
            "psf": (len(PSF_RADII), len(PSF_ENERGIES)),
            "rad_max": (len(parts["rad_max_edges"]) + 1,),
            "background": (cells,),
        }
        for name, shape in shapes.items():
            if (part := parts[name]) is not None:
                values = np.frombuffer(part.data, part.dtype).reshape(len(part.offsets), *shape)
                parts[name] = OffsetTable(np.array(part.offsets), values)
        return cls(**parts)

    @cached_property
    def id(self) -> str:
        """The same for responses of the same values."""
        return hashlib.sha256(self._encoded()).hexdigest()[:12]


class _PackedTable(msgspec.Struct, array_like=True):
    offsets: Annotated[list[float], msgspec.Meta(min_length=1)]
    dtype: Literal["<f2", "<f4", "<f8"]
    data: bytes


class _Packed(msgspec.Struct, forbid_unknown_fields=True):
    area: _PackedTable
    migration: _PackedTable
    offset_range: tuple[float, float]
    safe_range: tuple[float, float]
    psf: _PackedTable | None
    rad_max: _PackedTable | None
    rad_max_edges: tuple[float, ...]
    background: _PackedTable | None
