"""Stored baselines: measuring them from quiet data, and their JSON file."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from csea import grid
from csea.model import Model
from csea.response import ResponseKind
from flarewatch.config.analysis import Analysis
from flarewatch.data.errors import InputError
from flarewatch.data.messages import Message, StreamKey
from flarewatch.engine import Engine
from flarewatch.engine.accumulation import Accumulation, LeftOut
from flarewatch.engine.reference import Baseline
from flarewatch.io.files import replacing

FORMAT_VERSION = 2

_BINS = len(grid.CENTERS)
_OnGrid = Annotated[
    list[Annotated[float, msgspec.Meta(ge=0)]], msgspec.Meta(min_length=_BINS, max_length=_BINS)
]


class _Entry(msgspec.Struct):
    telescope: str
    target: str
    kind: ResponseKind
    livetime: float | None
    flux: float | None
    index: float | None
    index_error: float
    log_airmass: float | None
    spectrum: _OnGrid
    upper: _OnGrid
    as_point: bool = True  # Format 1 has no such field, and knew only points.

    @classmethod
    def of(cls, key: StreamKey, baseline: Baseline) -> _Entry:
        curves = {"spectrum": baseline.spectrum.tolist(), "upper": baseline.upper.tolist()}
        return cls(*key, **msgspec.structs.asdict(baseline) | curves)

    def baseline(self) -> Baseline:
        fields = {name: getattr(self, name) for name in Baseline.__struct_fields__}
        fields.update(spectrum=np.array(self.spectrum), upper=np.array(self.upper))
        return Baseline(**fields)


class _Version(msgspec.Struct):
    format_version: int


class _File(_Version):
    log10_energy: list[float]
    baselines: list[_Entry]


def measure_baselines(
    messages: Iterable[Message],
    analysis: Analysis,
    model: Model | None,
    on_left_out: Callable[[StreamKey, LeftOut], None] = lambda key, run: None,
) -> dict[StreamKey, Baseline]:
    """From each stream's runs that agree with the rest. Streams without live time get none."""
    engine = Engine(analysis, model, sum_only=True)
    for message in messages:
        engine.process(message)
    engine.finish()
    baselines = {}
    for key, stream in engine.analyses.items():
        if isinstance(stream, Accumulation) and (found := stream.baseline()):
            baselines[key], left_out = found
            for run in left_out:
                on_left_out(key, run)
    return baselines


def write_baselines(path: Path, baselines: Mapping[StreamKey, Baseline]) -> None:
    entries = [_Entry.of(key, baseline) for key, baseline in baselines.items()]
    text = msgspec.json.encode(_File(FORMAT_VERSION, grid.CENTERS.round(4).tolist(), entries))
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.format(text, indent=1) + b"\n")


def read_baselines(path: Path) -> dict[StreamKey, Baseline]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if msgspec.json.decode(text, type=_Version).format_version > FORMAT_VERSION:
            raise InputError(f"{path}: these baselines are of a later release. Upgrade Flarewatch.")
        entries = msgspec.json.decode(text, type=_File).baselines
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path to the baselines.") from error
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(
            f"{path}: not a file of baselines ({error}). Write it again with `flarewatch baseline`."
        ) from error
    return {StreamKey(entry.telescope, entry.target): entry.baseline() for entry in entries}
