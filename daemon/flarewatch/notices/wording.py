"""An alert in words: which source, since when, how bright, how sure. Always plain text."""

import hashlib
import math

from flarewatch.data.names import one_line, stream_name
from flarewatch.data.records import Alert, AlertType, unix_time

HOURS_PER_YEAR = 365.25 * 24
HEADINGS: dict[AlertType, str] = {
    "initial": "FLARE",
    "update": "FLARE UPDATE",
    "end": "EPISODE ENDED",
    "retraction": "RETRACTED",
}
TESTS = {"likelihood": "likelihood test", "emd": "EMD", "ks": "KS"}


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
    return f"{HEADINGS[alert.type]}: {name}, {moment(alert.time)}"


def facts(alert: Alert) -> dict[str, str]:
    """What a shifter needs to decide, by label. What is not known is left out."""
    elapsed = duration(unix_time(alert.time) - unix_time(alert.onset))
    found = {"Since": f"{moment(alert.onset)}, {elapsed} before this alert", "Why": alert.reason}
    if alert.type in ("initial", "update") and alert.triggers:
        found["Why"] += f" (fired: {', '.join(TESTS[test] for test in alert.triggers)})"
    if alert.type != "retraction":  # Its numbers rest on bad data.
        found |= {
            "Average" if alert.type == "end" else "Brightness": brightness(alert),
            "Spectrum": hardness(alert),
            "How sure": confidence(alert),
            "Data": data(alert),
        }
        if alert.ra is not None and alert.dec is not None:
            found["Position"] = f"RA {alert.ra:.4f}, Dec {alert.dec:+.4f} deg"
        found["Caveats"] = "; ".join(caveats(alert))
    return {label: one_line(text) for label, text in found.items() if text}


def brightness(alert: Alert) -> str:
    parts = []
    if alert.baseline_multiple is not None:
        parts.append(f"{rounded(alert.baseline_multiple)} times its quiet rate")
    if alert.flux is not None:
        flux = f"{with_error(alert.flux, alert.flux_error)} cm-2 s-1 above 1 TeV"
        crab = alert.flux_crab
        parts.append(flux if crab is None else f"{rounded(crab)} Crab, or {flux}")
    elif alert.livetime > 0:
        parts.append(f"{rounded(60 * alert.excess / alert.livetime)} excess events a minute")
    return "; ".join(parts)


def hardness(alert: Alert) -> str:
    parts = [] if alert.index is None else [f"index {alert.index:.1f}"]
    change, error = alert.index_change, alert.index_change_error
    if change is not None and error is not None:
        verdict = "harder than" if change < 0 else "softer than"
        verdict = verdict if abs(change) > 2 * error else "no clear change from"
        parts.append(f"{verdict} the quiet spectrum ({change:+.2f} +- {error:.2f})")
    return ", ".join(parts)


def confidence(alert: Alert) -> str:
    parts = []
    if (rate := alert.false_alarms_per_year) is not None:
        if rate < 1e-6:
            often = "less than once in a million years"
        elif rate < 0.1:
            often = f"once in {rounded(1 / rate)} years"
        else:  # A source is observed for a hundred hours a year, so "twice a year" would mislead.
            often = f"once in {rounded(HOURS_PER_YEAR / rate)} hours"
        parts.append(f"chance fakes this {often} of observing")
    if alert.significance_over_baseline is not None:
        parts.append(f"{alert.significance_over_baseline:.1f} sigma above its quiet level")
    return "; ".join(parts)


def data(alert: Alert) -> str:
    since = (alert.since or alert.onset)[11:19]
    text = f"{alert.n_on:,} ON and {alert.n_off:,} OFF events in {duration(alert.livetime)}"
    text += f" from {since}"
    if alert.background_proof and alert.significance is not None:
        text += f", {alert.significance:.1f} sigma above the background"
    return text


def caveats(alert: Alert) -> list[str]:
    found = list(alert.quality)
    if not alert.background_proof:
        found.append("there are no OFF events, so more background could fake this")
    if alert.baseline is not None and alert.baseline.origin == "learned":
        found.append("the quiet level was learned from this stream's own past")
    return found


def moment(iso: str) -> str:
    return f"{iso[:10]} {iso[11:19]} UTC"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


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
