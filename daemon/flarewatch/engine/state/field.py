"""The stored state of one telescope's fields of view."""

from csea.arrays import Floats
from flarewatch.engine.field import FieldAnalysis
from flarewatch.engine.state.codec import Codec, Stored, copy_as


class Source(Stored):
    name: str
    ra: float
    dec: float
    extent: float
    found: bool


class PointingEstimate(Stored):
    sums: Floats
    position: tuple[float, float] | None
    n_events: float
    error: float


class RadialAcceptance(Stored):
    running: Floats
    profile: Floats


class Observation(Stored):
    name: str
    target: str
    source: str
    start: float
    estimate: PointingEstimate
    acceptance: RadialAcceptance
    dropped: dict[str, dict[str, int]]
    has_directions: bool
    mispointed: bool
    problem: str | None
    quality: list[str]


class State(Stored):
    observations: list[Observation]
    fed: dict[str, list[str]]
    found: list[Source]


def save(field: FieldAnalysis, codec: Codec) -> State:
    return copy_as(State, field)


def load(state: State, codec: Codec) -> FieldAnalysis:
    return copy_as(FieldAnalysis, state)
