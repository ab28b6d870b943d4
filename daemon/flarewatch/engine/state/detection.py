"""The stored state of the detection stage."""

from itertools import chain
from typing import Any

import numpy as np

from csea import sequential
from csea.arrays import Floats
from flarewatch.data.records import Trigger
from flarewatch.data.records.alerts import News
from flarewatch.engine.detection import Detection
from flarewatch.engine.detection.sequential_test import SequentialTest
from flarewatch.engine.state.codec import (
    Codec,
    Dataset,
    Disposable,
    Stored,
    copy_as,
    disposable_of_format_1,
)

TEST_ALGORITHM = f"Shiryaev-Roberts 2, {len(sequential.PRIOR)} templates"


class ToldLevel(Stored):
    counts: Floats
    exposure: Floats
    livetime: float
    log_airmass: float
    alpha: float
    evidence: list[float]
    since: list[float]


class ChangedEnergies(Stored):
    e_min: float
    e_max: float | None
    factor: float


class Episode(Stored):
    id: str
    onset: float
    opened: float
    triggers: list[Trigger]
    log_evidence: float
    log_statistic: Floats | None
    template: int | None
    calm_since: float
    calm_seconds: float
    calm_nights: int
    calm_evidence: float
    confirmed_from: float
    alerts: int
    told_at: float
    told: list[News]
    level: ToldLevel | None
    nights: int
    summarised: tuple[float, float] | None
    position_error: float | None
    counterpart: str | None
    changed_energies: ChangedEnergies | None
    ending: News | None


class Piece(Stored):
    dataset: Dataset
    gain: Floats | None  # None where other templates gained it


class RecentSlices(Stored):
    levels: list[list[Piece]]
    earlier: Piece | None


class State(Stored):
    test: Disposable
    recent: RecentSlices
    episode: Episode | None
    ended: Episode | None


def save(detection: Detection, codec: Codec) -> State:
    return copy_as(State, detection, test=codec.disposable(TEST_ALGORITHM, detection.test))


def load(state: State, codec: Codec) -> Detection:
    if state.test.algorithm != TEST_ALGORITHM:
        earlier = [state.recent.earlier] if state.recent.earlier else []
        for piece in chain(earlier, *state.recent.levels):
            piece.gain = np.zeros_like(sequential.PRIOR)
        if state.episode is not None:
            state.episode.log_statistic = state.episode.template = None
    return copy_as(Detection, state, test=codec.revive(state.test, TEST_ALGORITHM, SequentialTest))


def from_format_1(detector: dict[str, Any]) -> dict[str, Any]:
    """An open episode's data take the place of the recent slices."""
    episode = detector["episode"]
    levels = [[episode["tally"]]] if episode else detector["history"]["levels"]
    pieces = [[{"dataset": d, "gain": None} for d in level if d] for level in levels]
    return {
        "test": disposable_of_format_1("Shiryaev-Roberts 1", {}),
        "recent": {"levels": pieces, "earlier": None},
        "episode": _episode_of_format_1(episode),
        "ended": _episode_of_format_1(detector["ended"]),
    }


def _episode_of_format_1(old: dict[str, Any] | None) -> dict[str, Any] | None:
    if old is None:
        return None
    told = ["confirmed", *(["shape"] if set(old["triggers"]) & {"emd", "ks"} else [])]
    new = {"calm_nights": -1, "told_at": old["opened"], "told": told, "nights": 0}
    return {name: (old | new).get(name) for name in Episode.__struct_fields__}
