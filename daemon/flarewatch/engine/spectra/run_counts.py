"""A run's counts and response as its record holds them, so that any part can be stacked."""

import math
import zlib
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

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
    return _packed(stretches)


def _stretch(parts: Sequence[OnOffDataset]) -> _Stretch:
    whole = total(parts)
    response = whole.sample().per_second
    cell = np.clip(CELL_EDGES.searchsorted(response.cell_energy) - 1, 0, CELLS - 1)
    merging = (cell == np.arange(CELLS)[:, None]).astype(float)
    matrix = merging.dot(response.matrix)
    counts = np.concatenate([part.counts for part in parts]).dot(merging.T).astype("<f4")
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
                on_off.tobytes(),
            )
            for part, on_off in zip(parts, counts.reshape(len(parts), -1), strict=True)
        ],
    )


def decode_counts(run: Run, start: float, stop: float) -> Iterator[OnOffDataset]:
    """The run's minutes whose middle lies in the interval, summed for each of its responses."""
    if unix_time(run.start) >= stop or unix_time(run.stop) <= start:
        return
    for number, stretch in enumerate(_unpacked(run)):
        parts = [part for part in stretch.parts if start <= (part.start + part.stop) / 2 < stop]
        if not (livetime := sum(part.livetime for part in parts)):
            continue
        migration = _floats(stretch.migration, "<f2").reshape(-1, CELLS).T
        scale = sum(part.exposure for part in parts) / livetime
        response = Response.from_area(migration * _floats(stretch.area, "<f4") * scale)
        conditions = Conditions(f"{run.id}, part {number}", response)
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


def without_bad_data(runs: Sequence[Run]) -> list[Run]:
    """One stream's runs, whose counts lose each minute that touches a `disowned` record's time."""
    measured = [run for run in runs if not run.disowned]
    for bad in (run for run in runs if run.disowned):
        measured = [
            _without(run, bad) if run.start < bad.stop and bad.start < run.stop else run
            for run in measured
        ]
    return measured


def _without(run: Run, bad: Run) -> Run:
    start, stop, stretches = unix_time(bad.start), unix_time(bad.stop), _unpacked(run)
    for stretch in stretches:
        stretch.parts = [p for p in stretch.parts if p.stop <= start or p.start >= stop]
    counts = _packed(stretches) if any(stretch.parts for stretch in stretches) else None
    return msgspec.structs.replace(run, counts=counts, quality=[*run.quality, f"holds {bad.note}"])


def _packed(stretches: list[_Stretch]) -> bytes:
    return bytes([FORMAT]) + zlib.compress(msgspec.msgpack.encode(stretches), 3)


def _unpacked(run: Run) -> list[_Stretch]:
    if run.counts is None:
        return []
    if run.counts[:1] != bytes([FORMAT]):
        raise InputError(f"run {run.id} was written by a newer Flarewatch. Upgrade to stack it.")
    try:
        return msgspec.msgpack.decode(zlib.decompress(run.counts[1:]), type=list[_Stretch])
    except (zlib.error, msgspec.DecodeError) as error:
        raise InputError(f"the counts of run {run.id} are damaged. Run `replay` again.") from error


def _floats(data: bytes, dtype: str) -> Floats:
    return np.frombuffer(data, dtype).astype(float)
