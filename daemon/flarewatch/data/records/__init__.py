"""What the engine publishes. Files and Kafka carry each record as one JSON object.

What cannot be known is None. Fluxes are in cm-2 s-1 above 1 TeV unless named otherwise.
"""

from flarewatch.data.records.alerts import Alert, AlertType, BaselineRecord, Kernels, State, Trigger
from flarewatch.data.records.fluxes import Band, ChangedEnergies, Drift, Hardness, SpectralPoint
from flarewatch.data.records.measurements import Night, Run, SpectrumRecord, Window
from flarewatch.data.records.sky import SkyMap, ThetaSquared
from flarewatch.data.records.status import Status
from flarewatch.data.records.times import iso_time, unix_time

__all__ = [
    "RECORD_KINDS",
    "Alert",
    "AlertType",
    "Band",
    "BaselineRecord",
    "ChangedEnergies",
    "Drift",
    "Hardness",
    "Kernels",
    "Night",
    "Record",
    "Run",
    "SkyMap",
    "SpectralPoint",
    "SpectrumRecord",
    "State",
    "Status",
    "ThetaSquared",
    "Trigger",
    "Window",
    "iso_time",
    "unix_time",
]

Record = Window | Run | Night | Alert | SkyMap

RECORD_KINDS: dict[type[Record], str] = {
    Window: "windows",
    Run: "runs",
    Night: "nights",
    Alert: "alerts",
    SkyMap: "maps",
}
"""The name of each record's file and topic."""
