"""The stored state of the intake."""

from typing import Any

from csea.arrays import Floats, Integers
from flarewatch.data.messages import Events
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.intake import Intake
from flarewatch.engine.intake.observation import observation_name
from flarewatch.engine.state.codec import Codec, Stored, copy_as


class Spacing(Stored):
    usual_gap: float


class Observation(Stored):
    start: float
    run: int | None
    live_fraction: float
    alpha: float | None
    conditions: Conditions | None
    gaps: tuple[tuple[float, float], ...]
    unusable: str | None


class Images(Stored):
    zenith_millidegrees: int
    n_zenith: int
    n_outside: int
    of_background: Floats | None


class OpenSlice(Stored):
    on_off: Integers
    images: Images


class Dropped(Stored):
    total: dict[str, int]
    since_last_run: dict[str, int]


class Slicer(Stored):
    spacing: Spacing
    observation: Observation | None
    conditions: Conditions | None
    zenith: float | None
    open: dict[int, OpenSlice]
    closed_until: float
    sliced_until: float
    accepted: int
    dropped: Dropped
    has_livetime: bool


class Clock(Stored):
    now: float | None
    held: Events | None


class RecentIds(Stored):
    ids: Integers
    times: Floats


class State(Stored):
    slicer: Slicer
    clock: Clock
    recent_ids: RecentIds
    run_stopped: float
    problem: str | None


def save(intake: Intake, codec: Codec) -> State:
    return copy_as(State, intake)


def load(state: State, codec: Codec) -> Intake:
    return copy_as(Intake, state)


def from_format_1(stream: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Also gives the name of the open observation."""
    slicer = dict(stream["timeline"])
    slicer["has_livetime"] = slicer.pop("watch")["run"] is not None
    kept = {name: stream[name] for name in ("clock", "recent_ids", "run_stopped")}
    observation = slicer["observation"] or {"run": None, "start": 0.0}
    state = kept | {"slicer": slicer, "problem": stream["last_unusable"]}
    return state, observation_name(observation["run"], observation["start"])
