"""The page: the verdict and each flare first, then one section for each target."""

import base64
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

from flarewatch.data.crab import CRAB_FLUX, CRAB_INDEX
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import BaselineRecord, Run, Status
from flarewatch.io.observations import Observations
from flarewatch.notices.wording import brightness, duration, facts, moment, rounded
from flarewatch.report import summary
from flarewatch.report.markup import definitions, document, table, tag
from flarewatch.report.summary import counted

MOST_CARDS = 10

Pictures = Mapping[StreamKey, Sequence[bytes]]


def page(
    targets: Sequence[Observations],
    statuses: Mapping[StreamKey, Status],
    pictures: Pictures,
    undrawn: int,
) -> str:
    """`pictures` are PNG; `undrawn` counts the nights that have none."""
    verdict = summary.verdict(targets)
    targets = sorted(targets, key=lambda target: (not target.flares, not target.windows))
    top = [tag("h1", verdict.headline), *(tag("p", remark) for remark in verdict.remarks)]
    body = [tag("header", *top, kind=verdict.kind), *_cards(targets)]
    if len(targets) > 1 or any(summary.watched_share(t) < summary.WELL_WATCHED for t in targets):
        body.append(_overview(targets, statuses))
    if undrawn:
        note = f"{counted(undrawn, 'night')} not drawn: `flarewatch report --figures N` draws more."
        body.append(tag("p", note, kind="note"))
    for number, target in enumerate(targets):
        content = _section(target, statuses.get(target.stream), pictures.get(target.stream, ()))
        body.append(tag("section", *content, id=f"target-{number}"))
    footer = (
        "Written by Flarewatch. Times are UTC. Fluxes are above 1 TeV, errors are statistical and "
        f"68%, and upper limits 95%. One Crab is {CRAB_FLUX:.3g} cm-2 s-1, the H.E.S.S. 2006 power "
        f"law of index {CRAB_INDEX}. The detected energies also move with the zenith angle; the "
        "spectrum, EMD and KS are corrected for that where the response follows it."
    )
    return document(f"{verdict.headline} - Flarewatch", *body, tag("footer", footer))


def _cards(targets: Sequence[Observations]) -> Iterator[Element]:
    found = [(episode, n, t) for n, t in enumerate(targets) for episode in t.episodes]
    found.sort(key=lambda entry: (entry[0].retracted, not entry[0].open, -entry[0].start))
    for episode, number, target in found[:MOST_CARDS]:
        card = [
            tag("h3", target.name, " ", tag("small", tag("a", "plots", href=f"#target-{number}"))),
            definitions(summary.episode_facts(episode, target)),
        ]
        if episode.alerts and not episode.retracted:
            last = episode.alerts[-1]
            said = {k: text for k, text in facts(last).items() if k not in ("Since", "Why")}
            card += [tag("h4", f"As of its latest alert, {last.time[11:19]}"), definitions(said)]
        yield tag("article", *card, kind="unsure" if episode.retracted else "flare")
    if len(found) > MOST_CARDS:
        more = counted(len(found) - MOST_CARDS, "more episode")
        yield tag("p", f"{more}: see the alerts of each target.", kind="note")


def _overview(targets: Sequence[Observations], statuses: Mapping[StreamKey, Status]) -> Element:
    return table(
        ["Target", "Flares", "Live time", "Watched", "Last state", "Latest brightness"],
        (
            [
                tag("a", target.name, href=f"#target-{number}"),
                str(len(target.flares)),
                duration(summary.livetime(target)),
                f"{summary.watched_share(target):.0%}",
                _state(target, statuses.get(target.stream)),
                summary.level(target.windows[-1]) if target.windows else "",
            ]
            for number, target in enumerate(targets)
        ),
    )


def _section(
    target: Observations, status: Status | None, pictures: Sequence[bytes]
) -> Iterator[Element]:
    yield tag("h2", target.name)
    for png in pictures:
        source = "data:image/png;base64," + base64.b64encode(png).decode()
        yield tag("img", src=source, alt=f"Light curve and spectra of {target.name}")
    yield tag("h3", "Data quality")
    yield definitions(_quality(target, status))
    if alerts := [alert for episode in target.episodes for alert in episode.alerts]:
        yield tag("h3", "Alerts")
        yield table(
            ["Time", "Type", "Why", "Brightness"],
            (
                [moment(a.time), a.type, a.reason, "" if a.type == "retraction" else brightness(a)]
                for a in alerts
            ),
        )
    if target.runs:
        heads = ["Run", "Start", "Live", "ON", "OFF", "Sigma", "Brightness", "Index", "Remarks"]
        runs = table(heads, map(_run_row, target.runs))
        yield tag("details", tag("summary", counted(len(target.runs), "run")), runs)


def _quality(target: Observations, status: Status | None) -> dict[str, str]:
    windows = target.windows
    live = duration(summary.livetime(target))
    if any(window.livetime_estimated for window in windows):
        live += ", estimated from the events because there were no run messages"
    flags = Counter(flag for window in windows for flag in window.quality).most_common()
    unused = Counter(run.note for run in target.runs if not run.livetime).most_common()
    warnings = [f"{flag} in {counted(n, 'window')}" for flag, n in flags]
    warnings += [f"{counted(n, 'run')} not analysed: {note}" for note, n in unused]
    if any(not window.unfolded for window in windows):
        warnings.append("energies are taken at face value, not unfolded")
    return {
        "Last state": _state(target, status),
        "Live time": live,
        "Flare search": f"running in {summary.watched_share(target):.0%} of the windows",
        "Quiet level": _baseline(windows[-1].baseline if windows else None),
        "Warnings": "; ".join(warnings) or "none",
        "Dropped events": _dropped(target, status),
    }


def _dropped(target: Observations, status: Status | None) -> str:
    dropped = sum((Counter(run.dropped) for run in target.runs), Counter[str]())
    if status is not None:  # It also knows of the events outside every run.
        dropped = +Counter(status.dropped)
    text = "; ".join(f"{why}: {n:,}" for why, n in dropped.most_common()) or "none"
    return text if status is None else f"{text} ({status.accepted:,} used since the stream began)"


def _state(target: Observations, status: Status | None) -> str:
    """After the last file every status is "not observing", so the last window says more."""
    state = target.windows[-1].state if target.windows else "not analysed"
    return f"{state}: {status.reason}" if status and status.reason else state


def _baseline(baseline: BaselineRecord | None) -> str:
    if baseline is None:
        return "not known"
    parts: list[str] = [baseline.origin]
    if baseline.flux is not None:
        parts.append(f"{rounded(baseline.flux / CRAB_FLUX)} Crab, {baseline.flux:.1e} cm-2 s-1")
    elif baseline.rate is not None:
        parts.append(f"{rounded(60 * baseline.rate)} excess events a minute")
    if baseline.index is not None:
        parts.append(f"index {baseline.index:.1f}")
    return "; ".join(parts)


def _run_row(run: Run) -> list[str]:
    index = "" if run.index is None else f"{run.index:.2f}"
    return [
        "" if run.run is None else str(run.run),
        moment(run.start),
        duration(run.livetime),
        f"{run.n_on:,}",
        f"{run.n_off:,}",
        "" if run.significance is None else f"{run.significance:.1f}",
        summary.level(run),
        f"{index} +- {run.index_error:.2f}" if index and run.index_error else index,
        "; ".join(filter(None, [*run.quality, run.note])),
    ]
