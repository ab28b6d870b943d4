"""The stored state of the spectra stage."""

from typing import Any

from flarewatch.engine.spectra import Spectra
from flarewatch.engine.state.codec import Codec, Dataset, Stored, copy_as


class Windows(Stored):
    length: float
    step: float
    blocks: dict[int, Dataset]
    due: float | None
    closed: list[float]
    published: float


class State(Stored):
    windows: Windows
    runs: dict[str, Dataset]


def save(spectra: Spectra, codec: Codec) -> State:
    return copy_as(State, spectra)


def load(state: State, codec: Codec) -> Spectra:
    return copy_as(Spectra, state)


def from_format_1(watch: dict[str, Any], observation: str) -> dict[str, Any]:
    runs = {} if watch["run"] is None else {observation: watch["run"]}
    return {"windows": watch["windows"], "runs": runs}
