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
        **_localisation(alert),
        "additional_info": describe(alert),
        "data_archive_page": link,
    }
    if alert.type != "retraction":
        notice |= _statistics(alert) | _spectrum(alert)
    return {key: value for key, value in notice.items() if value is not None}


def _localisation(alert: Alert) -> dict[str, Any]:
    fields: dict[str, Any] = {"ra": alert.ra, "dec": alert.dec}
    if alert.position_error is not None:
        fields |= {
            "ra_dec_error": alert.position_error,
            "containment_probability": 0.68,  # GCN would assume 0.9
            "systematic_included": False,
        }
    return fields


def _statistics(alert: Alert) -> dict[str, Any]:
    per_year = alert.false_alarms_per_year
    return {
        "observation_livetime": alert.livetime,
        "trigger_type": "image" if "field" in alert.triggers else "rate",
        "far": None if per_year is None else per_year / HOURS_PER_YEAR / 3600,
        "rate_snr": alert.significance,
        "rate_duration": alert.livetime,
    }


def _spectrum(alert: Alert) -> dict[str, Any]:
    """The flux follows `threshold_energy`. GCN has no way to mark a limit, so that is left out."""
    if alert.flux is None or alert.flux_upper_limit is not None:
        return {}
    energy, flux, error = 1.0, alert.flux, alert.flux_error
    if alert.threshold_energy is not None and alert.integral_flux is not None:
        energy, flux, error = alert.threshold_energy, alert.integral_flux, alert.integral_flux_error
    fields: dict[str, Any] = {
        "flux": flux,
        "flux_error": error,
        "flux_unit": "ph/cm2/s",
        "flux_spectral_band": [KEV_PER_TEV * energy, KEV_PER_TEV * 10 ** float(grid.EDGES[-1])],
        "flux_spectral_unit": "keV",
    }
    if alert.index is not None:
        above_one_tev = alert.flux if alert.power_law_flux is None else alert.power_law_flux
        fields["best_fit_model"] = "PowerLaw"
        fields["power_law"] = {
            "amplitude": above_one_tev / grid.integral_above(alert.index) / KEV_PER_TEV,
            "pivot_energy": KEV_PER_TEV,
            "alpha": alert.index,
        }
    return fields
