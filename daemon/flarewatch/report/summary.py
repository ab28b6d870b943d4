"""The top of the page, in words: did anything flare, when, how bright, how sure."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from flarewatch.data.records import Window, iso_time, unix_time
from flarewatch.io.observations import Episode, Observations
from flarewatch.notices import wording
from flarewatch.notices.wording import duration, moment, rounded

MOST_NAMES = 3
WELL_WATCHED = 0.9


class Verdict(NamedTuple):
    kind: Literal["flare", "quiet", "unsure"]
    headline: str
    remarks: list[str]


def verdict(targets: Sequence[Observations]) -> Verdict:
    """Never "no flare" alone where nothing could have been noticed."""
    observed = [target for target in targets if target.windows]
    blind = [target for target in targets if watched_share(target) < WELL_WATCHED]
    remarks = []
    if observed:
        start, stop = min(t.start for t in observed), max(t.stop for t in observed)
        live = duration(sum(livetime(target) for target in observed))
        span = f"from {moment(iso_time(start))} to {moment(iso_time(stop))}"
        remarks.append(f"{live} of live time on {counted(len(observed), 'target')}, {span}.")
    if blind:
        remarks.append(f"A flare could have been missed on {_names(blind)}: see the table below.")
    if learned := [t for t in observed if not t.flares and _judged_by_its_own_past(t)]:
        remarks.append(
            f"The quiet level of {_names(learned)} was learned from the data, "
            "so a source that was bright from the start would pass for quiet."
        )
    if retracted := sum(episode.retracted for target in targets for episode in target.episodes):
        remarks.append(f"{counted(retracted, 'alert')} rested on bad data: retracted.")

    if flaring := [target for target in targets if target.flares]:
        still = any(episode.open for target in flaring for episode in target.flares)
        tense = ", and it was not over when the data ended" if still else ""
        return Verdict("flare", f"{_names(flaring)} flared{tense}", remarks)
    if not observed:
        return Verdict("unsure", "No observations: there is nothing to judge", remarks)
    if blind:
        return Verdict("unsure", "No flare was found, but not all data were watched", remarks)
    return Verdict("quiet", "No flare", remarks)


def episode_facts(episode: Episode, target: Observations) -> dict[str, str]:
    """Its whole course, which its alerts tell only up to their own time."""
    facts = {"Began": moment(iso_time(episode.start))}
    if any(abs(episode.start - night.start) < 60 for night in target.nights):
        facts["Began"] += " or before, since that is where the night's data start"
    if not episode.alerts:
        why = "the target is muted or below its min_flux, or they went out on an earlier night"
        facts["Alerts"] = f"none here: {why}"
    elif (first := episode.alerts[0]).type == "initial":
        delay = duration(unix_time(first.time) - episode.start)
        facts["First alert"] = f"{moment(first.time)}, {delay} later"
    if episode.alerts and not episode.open:
        last = episode.alerts[-1]
        label = "Retracted" if episode.retracted else "Declared over"
        facts[label] = f"{moment(last.time)}: {last.reason}"
    elif episode.windows:
        latest = episode.windows[-1]
        label = "Still on" if episode.open else "Declared over"
        facts[label] = f"{moment(latest.stop)}, at {level(latest)}"
    if not episode.retracted and (peak := _peak(episode.windows)):
        facts["Peak"] = f"{level(peak)}, in the window to {peak.stop[11:19]}"
        if peak.significance is not None:
            facts["Peak"] += f"; {peak.significance:.1f} sigma above the background"
    return facts


def level(record: Window) -> str:
    """How bright, in the best unit that is known."""
    if record.flux_upper_limit is not None:
        return f"below {record.flux_upper_limit:.1e} cm-2 s-1"
    if record.flux is not None:
        flux = f"{wording.with_error(record.flux, record.flux_error)} cm-2 s-1"
        return flux if record.flux_crab is None else f"{rounded(record.flux_crab)} Crab, {flux}"
    if record.livetime:
        return f"{rounded(60 * record.excess / record.livetime)} excess events a minute"
    return "no live time"


def livetime(target: Observations) -> float:
    return sum(window.livetime for window in target.independent_windows)


def watched_share(target: Observations) -> float:
    """Of the windows, those in which the flare search was running."""
    watched = sum(window.evidence is not None for window in target.windows)
    return watched / max(len(target.windows), 1)


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def _judged_by_its_own_past(target: Observations) -> bool:
    return any(w.baseline and w.baseline.origin == "learned" for w in target.windows)


def _peak(windows: Sequence[Window]) -> Window | None:
    """By the lower end of the error bar, or a short and noisy window would win."""

    def surely_reached(window: Window) -> tuple[float, float]:
        flux = (window.flux or 0) - (window.flux_error or 0)
        return flux, (window.excess - window.n_on**0.5) / window.livetime

    return max((w for w in windows if w.livetime), key=surely_reached, default=None)


def _names(targets: Sequence[Observations]) -> str:
    names = [target.name for target in targets[:MOST_NAMES]]
    if len(targets) > MOST_NAMES:
        names.append(f"{len(targets) - MOST_NAMES:,} more")
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
