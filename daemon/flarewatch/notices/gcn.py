"""An alert in the fields of GCN's core schemas (github.com/nasa-gcn/gcn-schema)."""

from typing import Any, Literal

from csea import grid
from flarewatch.data.records import Alert
from flarewatch.notices.wording import HOURS_PER_YEAR, describe

Tense = Literal["current", "archival", "test"]

KEV_PER_TEV = 1e9


def gcn_notice(alert: Alert, tense: Tense, created: str, link: str | None = None) -> dict[str, Any]:
    """GCN allows no null, so what is not known is left out. `created` is an ISO time."""
    notice = {
        "alert_datetime": created,
        "alert_tense": tense,
        "alert_type": "update" if alert.type == "end" else alert.type,  # GCN has no "end"
        "mission": alert.telescope,
        "instrument": "Flarewatch",
        "messenger": "EM",
        "event_name": alert.target,
        "id": [alert.episode, alert.id],
        "trigger_time": alert.time,
        "observation_start": alert.since or alert.onset,
        "observation_stop": alert.time,
        "ra": alert.ra,
        "dec": alert.dec,
        "additional_info": describe(alert),
        "data_archive_page": link,
    }
    if alert.type != "retraction":
        notice |= _statistics(alert) | _spectrum(alert)
    return {key: value for key, value in notice.items() if value is not None}


def _statistics(alert: Alert) -> dict[str, Any]:
    per_year = alert.false_alarms_per_year
    return {
        "observation_livetime": alert.livetime,
        "trigger_type": "rate",
        "far": None if per_year is None else per_year / HOURS_PER_YEAR / 3600,
        "rate_snr": alert.significance,
        "rate_duration": alert.livetime,
    }


def _spectrum(alert: Alert) -> dict[str, Any]:
    if alert.flux is None:
        return {}
    fields: dict[str, Any] = {
        "flux": alert.flux,
        "flux_error": alert.flux_error,
        "flux_unit": "ph/cm2/s",
        "flux_spectral_band": [KEV_PER_TEV, KEV_PER_TEV * 10 ** float(grid.EDGES[-1])],
        "flux_spectral_unit": "keV",
    }
    if alert.index is not None:
        fields["best_fit_model"] = "PowerLaw"
        fields["power_law"] = {
            "amplitude": alert.flux / grid.integral_above(alert.index) / KEV_PER_TEV,
            "pivot_energy": KEV_PER_TEV,
            "alpha": alert.index,
        }
    return fields
