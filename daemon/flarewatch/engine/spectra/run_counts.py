"""A run's counts and response as its record holds them, so that any part can be stacked."""

import math
import zlib
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from csea import grid
from csea.arrays import Floats
from csea.response import CELL_EDGES, Response
from flarewatch.data.errors import InputError
from flarewatch.data.records import Run, unix_time
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.dataset import OnOffDataset, total

FORMAT = 1
CELLS = len(CELL_EDGES) - 1
MOST_RESPONSES = 6
RESPONSE_LASTS = 600.0  # s; where it changes within a run, its mean over so long is kept


class _Part(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """About a minute. `counts` are float32: the ON events, then the OFF events times alpha."""

    start: float
    stop: float
    livetime: float
    exposure: float  # live seconds under its stretch's response that would detect as much
    n_off: float
    background_variance: float
    counts: bytes


class _Stretch(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """Parts with one response: its float32 area in each true bin, and float16 migration."""

    area: bytes
    migration: bytes
    parts: list[_Part]


def encode_counts(parts: Sequence[OnOffDataset]) -> bytes | None:
    """A run's parts on `CELL_EDGES`, whatever its cells were. None without an effective area."""
    if parts[0].conditions.response.kind != "area":
        return None
    whole = total(parts)
    count = min(math.ceil(whole.livetime / RESPONSE_LASTS), MOST_RESPONSES, len(whole.livetimes))
    size = math.ceil(len(parts) / count)
    stretches = [_stretch(parts[first : first + size]) for first in range(0, len(parts), size)]
    return bytes([FORMAT]) + zlib.compress(msgspec.msgpack.encode(stretches), 3)


def _stretch(parts: Sequence[OnOffDataset]) -> _Stretch:
    whole = total(parts)
    response = whole.sample().response
    cell = np.clip(CELL_EDGES.searchsorted(response.cell_energy) - 1, 0, CELLS - 1)
    matrix = np.zeros((CELLS, len(grid.CENTERS)))
    np.add.at(matrix, cell, response.matrix / whole.livetime)
    area = matrix.sum(axis=0)
    return _Stretch(
        area.astype("<f4").tobytes(),
        (matrix / np.where(area > 0, area, 1)).T.astype("<f2").tobytes(),
        [
            _Part(
                float(part.start),
                float(part.stop),
                float(part.livetime),
                float(part.cosmic_rays / whole.cosmic_rays * whole.livetime),
                float(part.n_off),
                float(part.background_variance),
                np.array([np.bincount(cell, row, CELLS) for row in part.counts], "<f4").tobytes(),
            )
            for part in parts
        ],
    )


def decode_counts(run: Run, start: float, stop: float) -> Iterator[OnOffDataset]:
    """The run's minutes whose middle lies in the interval, summed for each of its responses."""
    name, encoded = run.id, run.counts
    if encoded is None or unix_time(run.start) >= stop or unix_time(run.stop) <= start:
        return
    if encoded[:1] != bytes([FORMAT]):
        raise InputError(f"run {name} was written by a newer Flarewatch. Upgrade to stack it.")
    try:
        stretches = msgspec.msgpack.decode(zlib.decompress(encoded[1:]), type=list[_Stretch])
    except (zlib.error, msgspec.DecodeError) as error:
        raise InputError(f"the counts of run {name} are damaged. Run `replay` again.") from error
    for number, stretch in enumerate(stretches):
        parts = [part for part in stretch.parts if start <= (part.start + part.stop) / 2 < stop]
        if not (livetime := sum(part.livetime for part in parts)):
            continue
        migration = _floats(stretch.migration, "<f2").reshape(-1, CELLS).T
        scale = sum(part.exposure for part in parts) / livetime
        response = Response.from_area(migration * _floats(stretch.area, "<f4") * scale)
        conditions = Conditions(f"{name}, part {number}", response)
        yield OnOffDataset(
            min(part.start for part in parts),
            max(part.stop for part in parts),
            np.sum([_floats(part.counts, "<f4") for part in parts], axis=0).reshape(2, CELLS),
            sum(part.n_off for part in parts),
            sum(part.background_variance for part in parts),
            livetime,
            {conditions: livetime},
            livetime * float(conditions.cosmic_rays.sum()),
        )


def _floats(data: bytes, dtype: str) -> Floats:
    return np.frombuffer(data, dtype).astype(float)
