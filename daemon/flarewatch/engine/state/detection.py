"""The stored state of the detection stage."""

from typing import Any

from csea import sequential
from csea.arrays import Floats
from flarewatch.data.records import Trigger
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

TEST_ALGORITHM = f"Shiryaev-Roberts 1, {len(sequential.PRIOR)} templates"


class Announced(Stored):
    indices: list[float]
    amplitudes: list[float]


class Episode(Stored):
    id: str
    onset: float
    opened: float
    dataset: Dataset | None
    triggers: list[Trigger]
    log_evidence: float
    log_statistic: Floats | None
    template: int | None
    calm_since: float
    calm_seconds: float
    calm_evidence: float
    confirmed_from: float
    announced: Announced | None
    alerts: int


class RecentSlices(Stored):
    levels: list[list[Dataset]]


class State(Stored):
    test: Disposable
    recent: RecentSlices
    episode: Episode | None
    ended: Episode | None


def save(detection: Detection, codec: Codec) -> State:
    return copy_as(State, detection, test=codec.disposable(TEST_ALGORITHM, detection.test))


def load(state: State, codec: Codec) -> Detection:
    test = codec.revive(state.test, TEST_ALGORITHM, SequentialTest)
    detection = copy_as(Detection, state, test=test)
    if detection.episode is not None and state.test.algorithm != TEST_ALGORITHM:
        detection.episode.log_statistic = detection.episode.template = None
    return detection


def from_format_1(detector: dict[str, Any]) -> dict[str, Any]:
    def renamed(fields: dict[str, Any] | None) -> dict[str, Any] | None:
        names = {"tally": "dataset", "wealth": "statistic", "log_wealth": "log_statistic"}
        return fields and {names.get(name, name): value for name, value in fields.items()}

    test = renamed(detector["search"])
    return {
        "test": disposable_of_format_1("Shiryaev-Roberts 1, 17 templates", test),
        "recent": detector["history"],
        "episode": renamed(detector["episode"]),
        "ended": renamed(detector["ended"]),
    }
