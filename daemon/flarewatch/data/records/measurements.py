"""What was measured in a window, a run or a night."""

from msgspec import Struct

from flarewatch.data.records.alerts import BaselineRecord, State
from flarewatch.data.records.fluxes import Band, ChangedEnergies, Drift, Hardness, SpectralPoint


class SpectrumRecord(Struct, kw_only=True):
    """Density of the detected gamma rays' true log10(E / TeV), with its 68% band."""

    log10_energy: list[float] | None = None
    density: list[float] | None = None
    density_low: list[float] | None = None
    density_high: list[float] | None = None
    method: str = "likelihood"
    unfolded: bool = True
    note: str | None = None  # why there is no density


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
    zenith: float | None = None  # deg, the mean over the live time
    flux: float | None = None  # of the unfolded, curved spectrum
    flux_error: float | None = None
    power_law_flux: float | None = None
    power_law_flux_error: float | None = None
    index: float | None = None  # of that power law
    index_error: float | None = None
    flux_crab: float | None = None
    flux_upper_limit: float | None = None  # 95%, where nothing is detected
    threshold_energy: float = 1.0  # TeV; the configured lower end of the next three
    integral_flux: float | None = None
    integral_flux_error: float | None = None
    integral_flux_upper_limit: float | None = None
    safe_energy: float | None = None  # TeV; the lowest that is trusted
    extrapolated: bool = False  # `integral_flux` reaches below the safe energy
    covered_energy: float | None = None  # TeV; a round, safe energy, unless a threshold is set
    covered_flux: float | None = None  # above that energy
    covered_flux_error: float | None = None
    covered_flux_upper_limit: float | None = None
    bands: list[Band] = []
    hardness: list[Hardness] = []
    points: list[SpectralPoint] = []
    dnde: list[float | None] | None = None  # cm-2 s-1 TeV-1 on `log10_energy`
    dnde_low: list[float | None] | None = None
    dnde_high: list[float | None] | None = None
    emd: float | None = None
    ks: float | None = None
    emd_p: float | None = None
    ks_p: float | None = None
    drift: bool = False  # the shape changed significantly, flare or not
    drifts: list[Drift] = []
    drift_p_threshold: float | None = None  # a p-value below this counts as drift
    drift_evidence: float | None = None  # of the sequential test of shape, in nats
    drift_evidence_threshold: float | None = None
    changed_energies: ChangedEnergies | None = None  # where there is drift
    evidence: float | None = None  # of the sequential test, in nats
    evidence_threshold: float | None = None
    baseline: BaselineRecord | None = None
    model: str | None = None
    state: State = "learning"
    quality: list[str] = []
    episode: str | None = None


class Run(Window, kw_only=True):
    """One whole run; without run messages, one unbroken stretch of events, with no number.

    One that is `disowned` measures nothing. It says that the data of its time, which other
    records hold, have proved bad.
    """

    run: int | None
    dropped: dict[str, int] = {}
    counts: bytes | None = None  # with the response, for `flarewatch stack`
    disowned: bool = False


class Night(Run, kw_only=True):
    """All of one stream's runs in one night. `run` and `counts` are None."""

    night: str  # the evening's date
