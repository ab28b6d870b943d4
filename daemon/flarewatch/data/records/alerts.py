"""The alert, and the quiet level that it refers to."""

from typing import Literal

from msgspec import Struct

from flarewatch.data.records.fluxes import ChangedEnergies

State = Literal["not observing", "learning", "quiet", "flaring", "degraded"]
AlertType = Literal["initial", "update", "end", "retraction"]
Trigger = Literal["emd", "field", "ks", "likelihood"]
Origin = Literal["configured", "stored", "learned", "catalogue"]

News = Literal[
    # initial
    "flare",
    "new source",
    # update
    "confirmed",
    "brighter",
    "fainter",
    "shape",
    "night",
    # end
    "quiet",
    "unobserved",
    "new level",
    # retraction
    "bad data",
]
"""What an alert has to tell, for programs. Its `reason` says the same in words."""


class BaselineRecord(Struct, kw_only=True):
    """The quiet level in force."""

    origin: Origin
    flux: float | None
    index: float | None
    rate: float | None  # excess events/s that it predicts under the current response
    nights: int | None = None  # earlier nights behind a learned level; 0 if it is only tonight's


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
    since: str | None = None  # the onset, or the start of the change or night that it tells of
    triggers: list[Trigger]
    news: News | None = None  # None in alerts of release 0.1.0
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
    flux_upper_limit: float | None = None  # from here to `baseline_multiple`, as in a window
    power_law_flux: float | None = None
    threshold_energy: float | None = None
    integral_flux: float | None = None
    integral_flux_error: float | None = None
    integral_flux_upper_limit: float | None = None
    safe_energy: float | None = None
    extrapolated: bool = False
    covered_energy: float | None = None
    covered_flux: float | None = None
    covered_flux_error: float | None = None
    covered_flux_upper_limit: float | None = None
    baseline_multiple: float | None
    index: float | None
    index_change: float | None  # negative is harder than the baseline
    index_change_error: float | None
    changed_energies: ChangedEnergies | None = None  # where a test of the shape has fired
    spectrum: Kernels | None
    emd: float | None  # these four are of the latest window
    ks: float | None
    emd_p: float | None
    ks_p: float | None
    ra: float | None
    dec: float | None
    position_error: float | None = None  # deg, 68%; where the blind search measured the position
    counterpart: str | None = None  # a catalogued source at that position
    baseline: BaselineRecord | None
    background_proof: bool  # False without OFF events: more background could fake this alert
    quality: list[str]
