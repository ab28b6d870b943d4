"""The stored state of the spectra stage."""

from typing import Any

from msgspec import field

from csea.shape import Shape
from flarewatch.engine.spectra import ShapeTest, Spectra
from flarewatch.engine.state.codec import (
    Codec,
    Dataset,
    Disposable,
    Stored,
    copy_as,
    disposable_of_format_1,
)

SHAPE_TEST = "hardening 1"


class Windows(Stored):
    length: float
    step: float
    blocks: dict[int, Dataset]
    filling: dict[str, float]
    pending: list[float]
    closed: list[float]
    published: list[tuple[float, float]]
    now: float


class PackedDataset(Stored):
    header: Dataset
    counts: bytes


class OpenRun(Stored):
    finished: list[PackedDataset]
    filling: Dataset | None


class EarlierData(Stored):
    settled: Dataset | None
    settling: Dataset | None
    newest: Dataset | None
    shapes: list[tuple[float, Shape]]


class State(Stored):
    windows: Windows
    runs: dict[str, OpenRun]
    priors: dict[int, Shape | None]
    earlier: EarlierData
    last: dict[str, Dataset]
    test: Disposable
    # The first states of format 2 lack these two.
    ended: tuple[float, float] | None = None
    disowned: list[tuple[float, float]] = field(default_factory=list)


def save(spectra: Spectra, codec: Codec) -> State:
    spectra.earlier.fit_shapes()
    return copy_as(State, spectra, test=codec.disposable(SHAPE_TEST, spectra.test))


def load(state: State, codec: Codec) -> Spectra:
    return copy_as(Spectra, state, test=codec.revive(state.test, SHAPE_TEST, ShapeTest))


def from_format_1(watch: dict[str, Any], observation: str) -> dict[str, Any]:
    windows = dict(watch["windows"])
    due, published = windows.pop("due"), windows["published"]
    windows |= {
        "filling": {},
        "pending": [] if due is None else [due],
        "published": [(min(windows["closed"], default=published), published)],
        "now": published,
    }
    run = watch["run"]
    return {
        "windows": windows,
        "runs": {} if run is None else {observation: {"finished": [], "filling": run}},
        "priors": {},
        "earlier": {"settled": None, "settling": None, "newest": None, "shapes": []},
        "last": {},
        "test": disposable_of_format_1("none", {}),
    }
