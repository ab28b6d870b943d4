"""The stored state of one telescope's fields of view."""

import msgspec

from csea.arrays import Floats
from flarewatch.engine.field import FieldAnalysis
from flarewatch.engine.field.search import FieldSearch
from flarewatch.engine.state import search
from flarewatch.engine.state.codec import Codec, Stored, copy_as
from flarewatch.engine.state.search import State as SearchState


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


class RecentCounts(Stored):
    on: float
    background: float


class Measured(Stored):
    """The first states of format 2 end with `unsafe`."""

    radius: float
    outside: int
    unsafe: int
    recent: RecentCounts = msgspec.field(default_factory=lambda: RecentCounts(0.0, 0.0))
    problem: str | None = None
    notes: tuple[str, ...] = ()


class Observation(Stored):
    name: str
    target: str
    source: str
    start: float
    estimate: PointingEstimate
    acceptance: RadialAcceptance
    measured: dict[str, Measured]
    has_directions: bool
    scored_by_model: bool
    mispointed: bool
    problem: str | None
    quality: list[str]


class Regions(Stored):
    observations: list[Observation]
    fed: dict[str, list[str]]
    found: list[Source]


class State(Stored):
    regions: Regions
    search: SearchState


def save(field: FieldAnalysis, codec: Codec) -> State:
    return State(copy_as(Regions, field), search.save(field.search, codec))


def load(state: State, codec: Codec) -> FieldAnalysis:
    field = copy_as(FieldAnalysis, state.regions, search=FieldSearch())
    field.search = search.load(state.search, codec)
    return field
