"""What the engine publishes. Files and Kafka carry each record as one JSON object.

What cannot be known is None. Fluxes are in cm-2 s-1 above 1 TeV unless named otherwise.
"""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

State = Literal["not observing", "learning", "quiet", "flaring", "degraded"]
AlertType = Literal["initial", "update", "end", "retraction"]
Trigger = Literal["emd", "ks", "likelihood"]


def iso_time(unix: float) -> str:
    """ISO 8601 in UTC, to the millisecond, so that the texts sort as the times do."""
    moment = datetime.fromtimestamp(round(unix, 3), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def unix_time(iso: str) -> float:
    return datetime.fromisoformat(iso).timestamp()


class SpectrumRecord(Struct, kw_only=True):
    """Density of the detected gamma rays' true log10(E / TeV), with its 68% band."""

    log10_energy: list[float] | None = None
    density: list[float] | None = None
    density_low: list[float] | None = None
    density_high: list[float] | None = None
    method: str = "likelihood"
    unfolded: bool = True
    note: str | None = None  # why there is no density


class BaselineRecord(Struct, kw_only=True):
    """The quiet level in force."""

    origin: Literal["configured", "stored", "learned"]
    flux: float | None
    index: float | None
    rate: float | None  # excess events/s that it predicts under the current response


class Window(SpectrumRecord, kw_only=True):
    id: str
    telescope: str
    target: str
    start: str
    stop: str
    livetime: float
    livetime_estimated: bool
    n_on: int
    n_off: int
    alpha: float
    excess: float
    significance: float | None  # None for a stream without OFF events
    flux: float | None = None
    flux_error: float | None = None
    index: float | None = None
    index_error: float | None = None
    flux_crab: float | None = None
    flux_upper_limit: float | None = None  # 95%, where nothing is detected
    threshold_energy: float = 1.0  # TeV; the configured lower end of the next three
    integral_flux: float | None = None
    integral_flux_error: float | None = None
    integral_flux_upper_limit: float | None = None
    dnde: list[float | None] | None = None  # cm-2 s-1 TeV-1 on `log10_energy`
    dnde_low: list[float | None] | None = None
    dnde_high: list[float | None] | None = None
    emd: float | None = None
    ks: float | None = None
    emd_p: float | None = None
    ks_p: float | None = None
    drift: bool = False  # the shape changed significantly, flare or not
    evidence: float | None = None  # of the sequential test, in nats
    evidence_threshold: float | None = None
    baseline: BaselineRecord | None = None
    model: str | None = None
    state: State = "learning"
    quality: list[str] = []
    episode: str | None = None


class Run(Window, kw_only=True):
    """One whole run; without run messages, one unbroken stretch of events, with no number."""

    run: int | None
    dropped: dict[str, int] = {}


class Kernels(Struct):
    """A density of log10(E / TeV) as a few Gaussians of one width."""

    centers: list[float]
    weights: list[float]
    width: float


class Alert(Struct, kw_only=True):
    """Its measurements cover the data from `since` to `time`."""

    id: str
    episode: str
    type: AlertType
    telescope: str
    target: str
    time: str
    onset: str
    since: str | None = None  # the onset, or on a brightening the start of the latest window
    triggers: list[Trigger]
    reason: str
    false_alarms_per_year: float | None  # per year of live time
    significance: float | None  # Li & Ma; without OFF events, the same as the next
    significance_over_baseline: float | None = None  # of the best flare template, before trials
    n_on: int
    n_off: int
    excess: float
    livetime: float
    flux: float | None
    flux_error: float | None
    flux_crab: float | None
    baseline_multiple: float | None
    index: float | None
    index_change: float | None  # negative is harder than the baseline
    index_change_error: float | None
    spectrum: Kernels | None
    emd: float | None  # these four are of the latest window
    ks: float | None
    emd_p: float | None
    ks_p: float | None
    ra: float | None
    dec: float | None
    baseline: BaselineRecord | None
    background_proof: bool  # False without OFF events: more background could fake this alert
    quality: list[str]


Record = Window | Run | Alert

RECORD_KINDS: dict[type[Record], str] = {Window: "windows", Run: "runs", Alert: "alerts"}
"""The name of each record's file and topic."""


class Status(Struct, kw_only=True):
    """One stream at a glance, for metrics and summaries."""

    state: State
    reason: str | None
    clock: float | None  # newest event time that was believed
    in_run: bool
    episode: str | None = None  # an open one outlasts the observation
    evidence: float | None
    evidence_threshold: float
    accepted: int  # the rest are dropped
    dropped: dict[str, int]
