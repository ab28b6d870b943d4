"""The stored state of the reference stage."""

from typing import Any

from csea.arrays import Floats
from csea.response import ResponseKind
from flarewatch.data.nights import evening
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.reference import Baseline as WorkingBaseline
from flarewatch.engine.reference import Reference
from flarewatch.engine.reference.history import History as WorkingHistory
from flarewatch.engine.reference.quality import Quality
from flarewatch.engine.state.codec import (
    Codec,
    Dataset,
    Disposable,
    Stored,
    copy_as,
    disposable_of_format_1,
)
from flarewatch.engine.state.history import Block, load_block, pack, save_block, unpack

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
    as_point: bool


class History(Stored):
    """Only what has not been given out as a chunk. A night that is None has been deleted."""

    changed: dict[str, bytes | None]
    tonight: str | None
    slices: Dataset | None
    growing: Block | None
    flaring: bool


class State(Stored):
    conditions: Conditions | None
    log_airmass: float
    history: History
    inherited: Baseline | None
    quality: Disposable
    as_point_until: float | None
    unsorted: list[Dataset]  # what release 0.1.0 learned from, until it has become blocks


def save(reference: Reference, codec: Codec) -> State:
    kept = reference.history
    nights = {name: kept.nights.get(name) for name in kept.changed}
    stored = History(
        {name: pack(night) if night else None for name, night in nights.items()},
        kept.tonight,
        copy_as(Dataset, kept.slices) if kept.slices else None,
        save_block(kept.growing) if kept.growing else None,
        kept.flaring,
    )
    inherited = copy_as(Baseline, reference.inherited) if reference.inherited else None
    quality = codec.disposable(QUALITY_ALGORITHM, reference.quality)
    return State(
        reference.conditions,
        reference.log_airmass,
        stored,
        inherited,
        quality,
        reference.as_point_until,
        [],
    )


def load(state: State, codec: Codec) -> Reference:
    stored = state.history
    kept = WorkingHistory(
        {name: unpack(chunk) for name, chunk in stored.changed.items() if chunk},
        stored.tonight,
        copy_as(OnOffDataset, stored.slices) if stored.slices else None,
        load_block(stored.growing) if stored.growing else None,
        changed=list(stored.changed),
    )
    if not codec.other_model:
        for dataset in state.unsorted:
            if (night := evening(dataset.stop)) != kept.tonight:
                kept.begin_night(night)
            kept.add(copy_as(OnOffDataset, dataset))
    kept.flaring = stored.flaring
    inherited = copy_as(WorkingBaseline, state.inherited) if state.inherited else None
    quality = codec.revive(state.quality, QUALITY_ALGORITHM, Quality)
    return Reference(
        state.conditions, state.log_airmass, kept, inherited, quality, state.as_point_until
    )


def from_format_1(detector: dict[str, Any]) -> dict[str, Any]:
    learner = detector["learner"]
    datasets = [learner[name] for name in ("past", "waiting", "current") if learner[name]]
    nothing = dict.fromkeys(("tonight", "slices", "growing"))
    return {
        **{name: detector[name] for name in ("conditions", "log_airmass")},
        "history": {"changed": {}, "flaring": detector["episode"] is not None, **nothing},
        "inherited": learner["baseline"] and learner["baseline"] | {"as_point": True},
        "as_point_until": max((dataset["stop"] for dataset in datasets), default=None),
        "quality": disposable_of_format_1("ADWIN 1", detector["quality"]),
        "unsorted": datasets,
    }
