"""The stored state of the reference stage."""

from typing import Any

from csea.arrays import Floats
from csea.response import ResponseKind
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.reference import Reference
from flarewatch.engine.reference.quality import Quality
from flarewatch.engine.state.codec import (
    Codec,
    Dataset,
    Disposable,
    Stored,
    copy_as,
    disposable_of_format_1,
)

QUALITY_ALGORITHM = "ADWIN 1"


class Baseline(Stored):
    kind: ResponseKind
    spectrum: Floats
    upper: Floats
    flux: float | None
    index: float | None
    index_error: float
    livetime: float | None
    log_airmass: float | None


class Learner(Stored):
    baseline: Baseline | None
    past: Dataset | None
    dim: Dataset | None
    steady_sky: bool
    moonlit: bool
    waiting: Dataset | None
    current: Dataset | None
    unfitted: float
    last: Dataset | None


class State(Stored):
    conditions: Conditions | None
    log_airmass: float
    learner: Learner
    quality: Disposable


def save(reference: Reference, codec: Codec) -> State:
    return copy_as(State, reference, quality=codec.disposable(QUALITY_ALGORITHM, reference.quality))


def load(state: State, codec: Codec) -> Reference:
    quality = codec.revive(state.quality, QUALITY_ALGORITHM, Quality)
    return copy_as(Reference, state, quality=quality)


def from_format_1(detector: dict[str, Any]) -> dict[str, Any]:
    quality = disposable_of_format_1("ADWIN 1", detector["quality"])
    kept = {name: detector[name] for name in ("conditions", "log_airmass")}
    return kept | {"learner": {"last": None} | detector["learner"], "quality": quality}
