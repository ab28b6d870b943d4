"""The stored state of one stream's analysis."""

from typing import Any

from flarewatch.engine.nights import Nights as WorkingNights
from flarewatch.engine.state import detection, reference, spectra
from flarewatch.engine.state.codec import Codec, Dataset, Stored, copy_as
from flarewatch.engine.state.detection import State as DetectionState
from flarewatch.engine.state.reference import State as ReferenceState
from flarewatch.engine.state.spectra import State as SpectraState
from flarewatch.engine.stream import StreamAnalysis

_OWN_FIELDS = ("alpha", "has_off_events", "n_on", "position", "last_live")


class NightSum(Stored):
    first: float
    start: float
    stop: float
    runs: list[Dataset]
    observations: list[str]
    dropped: dict[str, int]
    quality: list[str]
    published: bool


class Nights(Stored):
    nights: list[NightSum]


class State(Stored):
    spectra: SpectraState
    reference: ReferenceState
    detection: DetectionState
    nights: Nights
    alpha: float
    has_off_events: bool
    n_on: float
    position: tuple[float, float] | None
    last_live: float | None


def save(analysis: StreamAnalysis, codec: Codec) -> State:
    return State(
        spectra.save(analysis.spectra, codec),
        reference.save(analysis.reference, codec),
        detection.save(analysis.detection, codec),
        copy_as(Nights, analysis.nights),
        **{name: getattr(analysis, name) for name in _OWN_FIELDS},
    )


def load(state: State, codec: Codec) -> StreamAnalysis:
    return StreamAnalysis(
        spectra.load(state.spectra, codec),
        reference.load(state.reference, codec),
        detection.load(state.detection, codec),
        copy_as(WorkingNights, state.nights),
        **{name: getattr(state, name) for name in _OWN_FIELDS},
    )


def from_format_1(watch: dict[str, Any], observation: str) -> dict[str, Any]:
    """`observation` is the name that the open run now has."""
    detector, last_live = watch["detector"], watch["last_live"]
    # The runs before the upgrade have no night's record. This only tells when they ended.
    night = dict.fromkeys(("first", "start", "stop"), last_live) | {"published": True}
    night |= {"runs": [], "observations": [], "dropped": {}, "quality": []}
    return {
        "spectra": spectra.from_format_1(watch, observation),
        "reference": reference.from_format_1(detector),
        "detection": detection.from_format_1(detector),
        **{name: detector[name] for name in ("alpha", "has_off_events", "n_on", "position")},
        "nights": {"nights": [night] if last_live else []},
        "last_live": last_live,
    }
