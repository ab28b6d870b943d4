"""An alert in words: which source, since when, how bright, how sure. Always plain text."""

import hashlib
import math

from flarewatch.data.names import one_line, stream_name
from flarewatch.data.records import Alert, AlertType, BaselineRecord, Window, unix_time
from flarewatch.data.records.alerts import News, Trigger

HOURS_PER_YEAR = 365.25 * 24

HEADINGS: dict[AlertType, str] = {
    "initial": "FLARE",
    "update": "FLARE UPDATE",
    "end": "EPISODE ENDED",
    "retraction": "RETRACTED",
}
NEWS: dict[News | None, str] = {
    "new source": "new source",
    "confirmed": "confirmed",
    "brighter": "it has brightened",
    "fainter": "it has faded",
    "shape": "its spectrum has changed",
    "night": "summary of the night",
    "quiet": "it is quiet again",
    "unobserved": "not observed, so it may still be bright",
    "new level": "this is its usual level now",
}
"""Ends the headline, which may be all that a phone shows."""

TESTS: dict[Trigger, str] = {
    "likelihood": "likelihood test",
    "emd": "EMD",
    "ks": "KS",
    "field": "search of the field",
}

FROM_A_TEST = (None, "flare", "new source", "shape")

OF_A_PART = ("fainter", "night")
"""Such news measures a part of the episode, to which the evidence for all of it does not belong."""

FLUX_UNIT = "cm-2 s-1"


def describe(alert: Alert, link: str | None = None) -> str:
    """A headline and a few indented lines, for a terminal, a log or a chat."""
    found = facts(alert) | ({"Plots": link} if link else {})
    lines = [f"  {label + ':':<12}{text}" for label, text in found.items()]
    return "\n".join([headline(alert), *lines])


def episode_path(of: Alert | str) -> str:
    """The page of an alert's episode, or of an episode's id, among the report's pages."""
    episode = of if isinstance(of, str) else of.episode
    return f"episode-{hashlib.sha256(ascii(episode).encode()).hexdigest()[:16]}.html"


def headline(alert: Alert) -> str:
    name = stream_name(alert.telescope, alert.target)
    text = f"{HEADINGS[alert.type]}: {name}, {moment(alert.time)}"
    return f"{text}: {NEWS[alert.news]}" if alert.news in NEWS else text


def facts(alert: Alert) -> dict[str, str]:
    """What a shifter needs to decide, by label. What is not known is left out."""
    elapsed = duration(unix_time(alert.time) - unix_time(alert.onset))
    found = {"Since": f"{moment(alert.onset)}, {elapsed} before this alert", "Why": why(alert)}
    if alert.type != "retraction":  # Its numbers rest on bad data.
        averaged = alert.type == "end" or alert.news == "night"
        if alert.livetime > 0:
            found |= {
                "Average" if averaged else "Brightness": brightness(alert),
                "Covered": covered_flux(alert),
                "Spectrum": hardness(alert),
            }
        found |= {
            "How sure": confidence(alert),
            "Data": data(alert) if alert.livetime > 0 else "",
            "Position": position(alert),
            "Caveats": "; ".join(caveats(alert)),
        }
    return {label: one_line(text) for label, text in found.items() if text}


def why(alert: Alert) -> str:
    """Empty where the headline has said it."""
    if alert.type in ("initial", "update") and alert.triggers and alert.news in FROM_A_TEST:
        return f"{alert.reason} (fired: {', '.join(TESTS[test] for test in alert.triggers)})"
    return "" if alert.reason == NEWS.get(alert.news) else alert.reason


def brightness(alert: Alert) -> str:
    multiple = alert.baseline_multiple
    times = "" if multiple is None else f"{rounded(multiple)} times its quiet rate; "
    return times + level(alert)


def level(record: Window | Alert) -> str:
    """How bright, above `threshold_energy` and in the best unit that is known."""
    if record.flux is None and record.flux_upper_limit is None:
        if not record.livetime:
            return "no live time"
        return f"{rounded(60 * record.excess / record.livetime)} excess events a minute"
    if record.threshold_energy in (None, 1) or record.integral_flux is None:
        text = flux_text(record.flux, record.flux_error, record.flux_upper_limit, 1)
        if record.flux_crab is not None and record.flux_upper_limit is None:
            text = f"{rounded(record.flux_crab)} Crab, or {text}"
    else:
        measured = record.integral_flux, record.integral_flux_error
        text = flux_text(*measured, record.integral_flux_upper_limit, record.threshold_energy or 1)
    return f"{text} (extrapolated)" if record.extrapolated else text


def covered_flux(record: Window | Alert) -> str:
    """The flux above an energy that the data reach; empty where `level` gives just that."""
    if record.covered_flux is None or record.covered_energy in (None, record.threshold_energy):
        return ""
    measured = record.covered_flux, record.covered_flux_error, record.covered_flux_upper_limit
    return flux_text(*measured, record.covered_energy or 1)


def flux_text(flux: float | None, error: float | None, limit: float | None, energy: float) -> str:
    amount = with_error(flux or 0, error) if limit is None else f"below {limit:.1e}"
    return f"{amount} {FLUX_UNIT} above {energy_text(energy)}"


def hardness(alert: Alert) -> str:
    parts = [] if alert.index is None else [f"index {alert.index:.1f}"]
    change, error = alert.index_change, alert.index_change_error
    if change is not None and error is not None:
        verdict = "harder than" if change < 0 else "softer than"
        verdict = verdict if abs(change) > 2 * error else "no clear change from"
        parts.append(f"{verdict} the quiet spectrum ({change:+.2f} +- {error:.2f})")
    if (changed := alert.changed_energies) and alert.news not in OF_A_PART:
        span = f"above {energy_text(changed.e_min)}"
        if changed.e_max is not None:
            span = f"from {energy_text(changed.e_min)} to {energy_text(changed.e_max)}"
        parts.append(f"gamma rays {span} gained {rounded(changed.factor)} times on the rest")
    return ", ".join(parts)


def confidence(alert: Alert) -> str:
    parts = []
    if (rate := alert.false_alarms_per_year) is not None and alert.news not in OF_A_PART:
        if rate < 1e-6:
            often = "less than once in a million years"
        elif rate < 0.1:
            often = f"once in {rounded(1 / rate)} years"
        else:  # A source is observed for a hundred hours a year, so "twice a year" would mislead.
            often = f"once in {rounded(HOURS_PER_YEAR / rate)} hours"
        parts.append(f"chance fakes this {often} of observing")
    if alert.significance_over_baseline is not None and not unlisted(alert.baseline):
        parts.append(f"{alert.significance_over_baseline:.1f} sigma above its quiet level")
    return "; ".join(parts)


def data(alert: Alert) -> str:
    since = alert.since or alert.onset
    text = f"{alert.n_on:,} ON and {alert.n_off:,} OFF events in {live_time(alert.livetime)}"
    text += f" from {since[11:19] if since[:10] == alert.time[:10] else moment(since)[:-4]}"
    if alert.background_proof and alert.significance is not None:
        text += f", {alert.significance:.1f} sigma above the background"
    return text


def position(alert: Alert) -> str:
    if alert.ra is None or alert.dec is None:
        return ""
    if alert.position_error is None:
        return f"RA {alert.ra:.4f}, Dec {alert.dec:+.4f} deg"
    text = f"RA {alert.ra:.3f}, Dec {alert.dec:+.3f}, within {rounded(alert.position_error)} deg"
    known = f"{alert.counterpart} lies there" if alert.counterpart else "no listed TeV source there"
    return f"{text} (68%); {known}"


def caveats(alert: Alert) -> list[str]:
    found = list(alert.quality)
    if not alert.background_proof:
        found.append("there are no OFF events, so more background could fake this")
    if alert.baseline is not None and alert.baseline.origin == "learned":
        found.append("the quiet level was learned from this stream's own past")
    if alert.baseline and alert.baseline.origin == "catalogue" and not unlisted(alert.baseline):
        found.append("the quiet level is the catalogue's")
    return found


def unlisted(baseline: BaselineRecord | None) -> bool:
    """Is the reference that no source lies there at all?"""
    return baseline is not None and baseline.origin == "catalogue" and not baseline.rate


def moment(iso: str) -> str:
    return f"{iso[:10]} {iso[11:19]} UTC"


def duration(seconds: float) -> str:
    return live_time(seconds) if seconds < 2 * 86400 else f"{seconds / 86400:,.1f} days"


def live_time(seconds: float) -> str:
    """Counted in hours, however long it is."""
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def energy_text(tev: float) -> str:
    return f"{tev:.3g} TeV" if tev >= 0.9995 else f"{tev * 1000:.3g} GeV"


def rounded(value: float) -> str:
    """To two digits, without an exponent: 0.034, 7.0, 1,200."""
    value = float(f"{value:.2g}")
    decimals = 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(decimals, 0)}f}"


def with_error(value: float, error: float | None) -> str:
    """Both under one exponent: (7.2 +- 0.8)e-11."""
    if not error:
        return f"{value:.1e}"
    exponent = math.floor(math.log10(max(abs(value), error)))
    decimals = min(max(exponent - math.floor(math.log10(error)), 1), 3)
    scale = 10.0**exponent
    return f"({value / scale:.{decimals}f} +- {error / scale:.{decimals}f})e{exponent}"
