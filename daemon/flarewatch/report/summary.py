"""The top of each page, in words: did anything flare, when, how bright, how sure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from flarewatch.data.crab import CRAB_FLUX
from flarewatch.data.records import BaselineRecord, Status, Window, iso_time, unix_time
from flarewatch.io.observations import Episode, Observations
from flarewatch.notices.wording import duration, level, live_time, moment, rounded, unlisted
from flarewatch.report.sources import (
    DETECTION,
    WELL_WATCHED,
    NightTotal,
    Source,
    Variability,
    middle,
    watched_share,
)

MOST_NAMES = 3
NOT_ALL_WATCHED = "No flare was found, but not all data were watched"

AT_THE_START = 60.0
"""An onset within so many seconds of the night's first data says nothing of the true one."""

Colour = Literal["flare", "quiet", "unsure", "idle"]
Selection = Mapping[Source, Sequence[NightTotal]]
"""Sources, each with those of its nights that are judged."""


class Verdict(NamedTuple):
    """A headline with its colour, and the sentences that qualify it."""

    kind: Colour
    headline: str
    remarks: list[str]


def verdict(selection: Selection, flaring: Sequence[Source]) -> Verdict:
    """Never "no flare" alone where nothing could have been noticed."""
    observed = {source: nights for source, nights in selection.items() if nights}
    blind = [s for s, nights in selection.items() if watched_share(nights) < WELL_WATCHED]
    remarks = []
    if observed:
        nights = [entry.night for entries in observed.values() for entry in entries]
        start, stop = min(night.start for night in nights), max(night.stop for night in nights)
        span = f"from {moment(iso_time(start))} to {moment(iso_time(stop))}"
        remarks.append(f"{counted(len(observed), 'source')}, observed {span}.")
    if missed := [source for source in blind if source not in flaring]:
        why = "there was no reference, or the data were degraded or missing"
        remarks.append(f"A flare could have been missed on {names(missed)}: {why}.")
    episodes = {
        e.id: e for entries in selection.values() for n in entries for e in n.night.episodes
    }
    if retracted := sum(episode.retracted for episode in episodes.values()):
        remarks.append(f"{counted(retracted, 'alert')} rested on bad data: retracted.")

    if flaring:
        still = any(episode.open for source in flaring for episode in source.flares)
        tense = ", and it was not over when the data ended" if still else ""
        return Verdict("flare", f"{names(flaring)} flared{tense}", remarks)
    if not observed:
        return Verdict("unsure", "No observations: there is nothing to judge", remarks)
    if blind:
        return Verdict("unsure", NOT_ALL_WATCHED, remarks)
    return Verdict("quiet", "No flare", remarks)


def state(nights: Sequence[NightTotal], flares: Sequence[Episode]) -> tuple[Colour, str]:
    """Of these nights of one source, in a word or two."""
    if flares:
        return "flare", "flaring" if any(episode.open for episode in flares) else "flared"
    if not nights:
        return "unsure", "not analysed"
    share = watched_share(nights)
    if share >= WELL_WATCHED:
        return "quiet", "quiet"
    return "unsure", f"{share:.0%} watched" if share else "not watched"


def night_state(entry: NightTotal) -> tuple[Colour, str]:
    return ("flare", "flare") if entry.night.flares else state([entry], [])


def episode_state(episode: Episode) -> tuple[Colour, str]:
    if episode.retracted:
        return "unsure", "retracted"
    return "flare", "not over" if episode.open else "over"


def episode_facts(episode: Episode, target: Observations) -> dict[str, str]:
    """Its whole course, which its alerts tell only up to their own time."""
    facts = {"Began": moment(iso_time(episode.start))}
    if any(abs(episode.start - night.start) < AT_THE_START for night in target.nights):
        facts["Began"] += " or before, since that is where the night's data start"
    if not episode.alerts:
        why = "the target is muted or below its min_flux, or they are in other results"
        facts["Alerts"] = f"none here: {why}"
    elif (first := episode.alerts[0]).type == "initial":
        delay = duration(unix_time(first.time) - episode.start)
        facts["First alert"] = f"{moment(first.time)}, {delay} later"
    if not episode.retracted and (peak := brightest(episode.records)):
        facts["Peak"] = f"{level(peak)}, in the {span_text(peak)}"
        if peak.significance is not None:
            facts["Peak"] += f"; {peak.significance:.1f} sigma above the background"
    if episode.dropped:
        facts["Ended"] = (
            "without an alert: its stream was reset, forgotten or moved to another host"
        )
    elif episode.alerts and episode.ended:
        last = next(a for a in reversed(episode.alerts) if a.type in ("end", "retraction"))
        facts["Retracted" if episode.retracted else "Ended"] = f"{moment(last.time)}: {last.reason}"
    elif episode.records:
        latest = next(
            (r for r in reversed(episode.records) if type(r) is Window), episode.records[-1]
        )
        facts["Last seen" if episode.open else "Ended"] = (
            f"{level(latest)}, in the {span_text(latest)}"
        )
    return facts


def variability_facts(found: Variability, points: str) -> dict[str, str]:
    """`points` names what the light curve is made of, such as "night"."""
    if len(found.records) < 2:
        return {}
    facts = {"Bayesian blocks": f"{len(found.blocks)}, over {counted(len(found.records), points)}"}
    if len(found.blocks) == 1:
        facts["Bayesian blocks"] += ": no significant change"
    fractional = found.fractional
    facts["Fractional variability"] = (
        f"{fractional.value:.2f} +- {fractional.error:.2f}"
        if fractional and fractional.value > fractional.error
        else "none beyond the errors"
    )
    return facts


def doubling_facts(curves: Sequence[Variability]) -> dict[str, str]:
    """The fastest in any of these light curves."""
    found = [(curve.doubling, curve.records) for curve in curves if curve.doubling]
    if not found:
        compared = any(len(curve.records) > 1 for curve in curves)
        return {"Fastest doubling": "no significant step between points"} if compared else {}
    (first, time, rising), records = min(found, key=lambda pair: pair[0].time.value)
    ends = (
        iso_time(middle(record))[:16].replace("T", " ") for record in records[first : first + 2]
    )
    pace = f"{duration(time.value)} +- {time.error / time.value:.0%}"
    course = f"{'rising' if rising else 'falling'} from {' to '.join(ends)}"
    return {"Fastest doubling": f"{pace}, {course}"}


def quality_facts(target: Observations, status: Status | None) -> dict[str, str]:
    """Of one stream or night. The status also knows of the events outside every run."""
    records: Sequence[Window] = target.runs or target.windows or target.night_records
    flagged: Sequence[Window] = target.windows or target.runs
    flags = Counter(flag for record in flagged for flag in record.quality).most_common()
    unit = "window" if target.windows else "run"
    warnings = [f"{flag} in {counted(n, unit)}" for flag, n in flags]
    unused = Counter(run.note for run in target.runs if not run.livetime).most_common()
    warnings += [f"{counted(n, 'run')} not analysed: {note}" for note, n in unused]
    if any(not record.unfolded for record in records if record.livetime):
        warnings.append("energies are taken at face value, not unfolded")
    if any(record.livetime_estimated for record in records):
        warnings.append("the live time is estimated from the events, for want of run messages")
    if status and status.reason:
        warnings.append(status.reason)
    dropped = sum((Counter(run.dropped) for run in target.runs), Counter[str]())
    if status is not None:
        dropped = +Counter(status.dropped)
    lost = "; ".join(f"{why}: {n:,}" for why, n in dropped.most_common()) or "none"
    latest = max([*target.windows[-1:], *records[-1:]], key=lambda r: r.stop, default=None)
    return {
        "Quiet level": baseline_text(latest.baseline if latest else None),
        "Warnings": "; ".join(warnings) or "none",
        "Dropped events": f"{lost} ({status.accepted:,} used)" if status else lost,
    }


def baseline_text(baseline: BaselineRecord | None) -> str:
    if baseline is None:
        return "not known"
    if unlisted(baseline):
        return "no source is listed here, so any emission is news"
    history = f", with {counted(baseline.nights, 'earlier night')}" if baseline.nights else ""
    parts = [baseline.origin + history]
    if baseline.flux is not None:
        flux = f"{baseline.flux:.1e} cm-2 s-1 above 1 TeV"
        parts.append(f"{rounded(baseline.flux / CRAB_FLUX)} Crab, or {flux}")
    elif baseline.rate is not None:
        parts.append(f"{rounded(60 * baseline.rate)} excess events a minute")
    if baseline.index is not None:
        parts.append(f"index {baseline.index:.1f}")
    return "; ".join(parts)


def detections(sources: Sequence[Source]) -> list[Source]:
    return [s for s in sources if not s.flares and s.significance >= DETECTION]


def brightest(records: Sequence[Window]) -> Window | None:
    """By the lower end of the error bar, or a short and noisy window would win.

    An extrapolated flux wins only where there is no other.
    """

    def surely_reached(record: Window) -> tuple[bool, float, float]:
        flux = (record.flux or 0) - 2 * (record.flux_error or 0)
        rate = (record.excess - 2 * record.n_on**0.5) / record.livetime
        return not record.extrapolated, flux, rate

    return max((r for r in records if r.livetime), key=surely_reached, default=None)


def search_text(nights: Sequence[NightTotal]) -> str:
    return f"on sound data and against a reference in {watched_share(nights):.0%} of the live time"


def span_text(record: Window) -> str:
    return f"{live_time(record.livetime)} to {moment(record.stop)}"


def sigma_text(record: Window) -> str:
    return "" if record.significance is None else f"{record.significance:.1f}"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def names(sources: Sequence[Source]) -> str:
    shown = [source.name for source in sources[:MOST_NAMES]]
    if len(sources) > MOST_NAMES:
        shown.append(f"{len(sources) - MOST_NAMES:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
