"""The stored state of the intake."""

from msgspec import structs

from csea.arrays import Floats, Integers
from flarewatch.data.messages import Events, RunStart, StreamKey
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.intake import Intake, observation
from flarewatch.engine.state.codec import Codec, Stored, copy_as


class Announcement(Stored):
    """What a `RunStart` says beyond its observation's settings. `field` names a response."""

    stream: StreamKey
    start: float
    ra: float | None
    dec: float | None
    pointing_ra: float | None
    pointing_dec: float | None
    on_radius: float | None
    field: str | None


class Observation(Stored):
    name: str
    start: float
    until: float
    stop: float
    run: int | None
    live_fraction: float
    alpha: float | None
    conditions: Conditions | None
    gaps: tuple[tuple[float, float], ...]
    unusable: str | None
    announcement: Announcement | None
    opened: bool
    has_livetime: bool
    not_live: dict[str, float]
    notes: list[str]
    borrows: bool = False


class Observations(Stored):
    open: dict[str, Observation]
    closed: list[Observation]
    reported: list[float]
    count: int


class Interval(Stored):
    start: float
    stop: float
    first_event: float
    forgotten_until: float


class Coverage(Stored):
    intervals: list[Interval]
    markers: list[float]


class EventRate(Stored):
    events: float
    seconds: float


class LiveTime(Stored):
    rates: list[EventRate]
    has_off: bool
    first_event: float
    latest: list[float]
    alpha: float
    energies: float
    implausible: float


class Delays(Stored):
    lag: list[float]
    disorder: float
    patience: float
    look_back: float = 0.0


class Dropped(Stored):
    total: dict[str, int]
    since_last_run: dict[str, int]


class Slicer(Stored):
    observations: Observations
    coverage: Coverage
    livetime: LiveTime
    delays: Delays
    dropped: Dropped
    accepted: int
    conditions: Conditions | None
    directions: bool
    zenith: float | None
    sliced_until: float
    problem: str | None


class OpenSlice(Stored):
    counts: Integers
    seen: list[int]
    first: list[float]
    last: list[float]
    implausible: int
    zenith_millidegrees: int
    n_zenith: int
    n_outside: int
    of_background: list[list[float]]
    kept: list[Floats]


class EventSequence(Stored):
    observation: str
    conditions: Conditions
    directions: bool
    sliced_until: float
    open: dict[int, OpenSlice]
    newest: list[float]
    handed: list[float]
    due: float
    confirmed: bool
    started: bool
    alone_since: float
    overtaken: float


class RecentEvents(Stored):
    times: list[Floats]
    keys: list[Integers]
    bins: list[Integers]
    size: int
    trim_at: int
    newest: float
    highest_key: int


class Sequences(Stored):
    slicer: Slicer
    recent: RecentEvents
    open: list[EventSequence]
    late: dict[int, OpenSlice]
    now: float | None


class Sorter(Stored):
    sequences: Sequences
    idle: float
    previous: float
    unmatched_since: float


class State(Stored):
    sorter: Sorter
    unread: Events | None


def save(intake: Intake, codec: Codec) -> State:
    def stored(working: observation.Observation) -> Observation:
        announcement = None
        if (run := working.announcement) is not None:
            name = None if run.field is None else codec.name_of(run.field)
            announcement = copy_as(Announcement, run, field=name)
        return copy_as(Observation, working, announcement=announcement)

    sequences, slicer = intake.sequences, intake.slicer
    sequences.recent.joined()
    observations = Observations(
        {name: stored(each) for name, each in slicer.observations.open.items()},
        [stored(each) for each in slicer.observations.closed],
        slicer.observations.reported,
        slicer.observations.count,
    )
    slicer = structs.replace(slicer, observations=observations)
    sorter = copy_as(Sorter, intake.sorter, sequences=structs.replace(sequences, slicer=slicer))
    return State(sorter, intake.unread)


def load(state: State, codec: Codec) -> Intake:
    stored = state.sorter.sequences.slicer.observations
    announcements = []
    for each in (*stored.open.values(), *stored.closed):
        announcements.append(_run_start(each, codec))
        each.announcement = None
    intake = copy_as(Intake, state, unread=None)
    intake.unread, working = state.unread, intake.slicer.observations
    for run, message in zip((*working.open.values(), *working.closed), announcements, strict=True):
        run.announcement = message
    return intake


def _run_start(run: Observation, codec: Codec) -> RunStart | None:
    if run.announcement is None or run.run is None:
        return None
    fields = structs.asdict(run.announcement)
    name = fields.pop("field")
    return RunStart(
        run=run.run,
        live_fraction=run.live_fraction,
        alpha=run.alpha,
        response=run.conditions.response if run.conditions and name is None else None,
        gaps=run.gaps,
        unusable=run.unusable,
        field=None if name is None else codec.field(name),
        **fields,
    )
