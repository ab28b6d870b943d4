"""The first page: of all results in a written report, and of tonight while the daemon runs."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from flarewatch.data.nights import NIGHT_GAP
from flarewatch.io.observations import Episode, Observations
from flarewatch.notices import wording
from flarewatch.report import summary
from flarewatch.report.markup import definitions, table, tag
from flarewatch.report.pages.episode import episode_at_a_glance, episode_headline
from flarewatch.report.pages.page import (
    Page,
    badge,
    episode_link,
    episodes_table,
    home_link,
    night_link,
    note,
    source_link,
)
from flarewatch.report.site import Site
from flarewatch.report.sources import NightTotal, Source, combined
from flarewatch.report.summary import Selection, Verdict, counted

ALL_SOURCES = "sources.html"

MOST_CARDS = 4
"""Episodes shown with their plots. The others are listed."""

MOST_SECTIONS = 6
"""Sources shown with their plots. The others are listed."""


def index_page(site: Site) -> Page:
    """Flares, then detections, then the rest."""
    sources = site.sources
    selection = {source: source.nights for source in sources}
    verdict = summary.verdict(selection, [source for source in sources if source.flares])
    runs = (run for source in sources for stream in source.streams for run in stream.runs)
    if unused := sum(not run.livetime for run in runs):
        verdict.remarks.append(f"{counted(unused, 'run')} could not be analysed.")
        if verdict.kind == "quiet":
            verdict = verdict._replace(kind="unsure", headline=summary.NOT_ALL_WATCHED)
    page = Page(verdict)
    _add_episodes(page, site, [pair for source in sources for pair in source.episodes])
    if sources:
        page.add(tag("h2", "Sources"), _overview(selection))
    if undrawn := sum(not site.is_drawn(e.night) for source in sources for e in source.nights):
        more = "`flarewatch report --figures N` draws more"
        page.add(note(f"{counted(undrawn, 'night')} not drawn: {more}."))
    for source in sources[:MOST_SECTIONS]:
        page.add(tag("h2", source_link(source.streams[0], source.name)))
        pictures = site.long_term(source)
        if drawn := [e.night for e in reversed(source.nights) if site.is_drawn(e.night)]:
            night = next((night for night in drawn if night.flares), drawn[0])
            pictures = [site.night_picture(night), *pictures]
            pictures += [] if source.flares else site.sky(night)
        page.add(page.show(pictures))
        for stream in source.streams:
            facts = summary.quality_facts(stream, site.statuses.get(stream.stream))
            page.add(tag("h3", f"Data quality: {stream.name}"), definitions(facts))
    return page


def tonight_page(site: Site) -> Page:
    """The open episodes and the latest night. Earlier nights are a click away."""
    tonight = _latest_night(site.sources)
    episodes = [
        (episode, stream)
        for source in site.sources
        for episode, stream in source.episodes
        if episode.open or any(episode in e.night.episodes for e in tonight.get(source, ()))
    ]
    page = Page(_tonights_verdict(site, tonight))
    _add_episodes(page, site, episodes)
    if tonight:
        date = max(entry.night.date for nights in tonight.values() for entry in nights)
        page.add(tag("h2", f"Night of {date}"), _overview(tonight, site))
    latest_first = sorted(tonight, key=lambda source: -max(e.night.stop for e in tonight[source]))
    for source in latest_first[:MOST_SECTIONS]:
        night = tonight[source][-1].night
        page.add(tag("h3", night_link(site, night, f"{night.name}: all plots of the night")))
        shown = [site.light_curve(night), *site.sky(night)] if not night.episodes else []
        page.add(page.show([*shown, *site.long_term(source)]))
    if site.sources:
        everything = f"All nights: {counted(len(site.sources), 'source')}"
        page.add(tag("h2", tag("a", everything, href=ALL_SOURCES)))
    return page


def sources_page(site: Site) -> Page:
    """Every source and episode that the daemon has results of."""
    page = Page(Verdict("idle", "All nights", []), home_link())
    page.add(_overview({source: source.nights for source in site.sources}))
    if episodes := [pair for source in site.sources for pair in source.episodes]:
        episodes.sort(key=lambda pair: -pair[0].start)
        page.add(tag("h2", "Episodes"), episodes_table(episodes))
    return page


def _latest_night(sources: Sequence[Source]) -> dict[Source, list[NightTotal]]:
    """Back from the newest data, to the last gap in which no source was observed."""
    nights = [
        (entry, source) for source in sources for entry in source.nights[-len(source.streams) :]
    ]
    nights.sort(key=lambda pair: -pair[0].night.stop)
    found: dict[Source, list[NightTotal]] = {}
    began = nights[0][0].night.start if nights else 0
    for entry, source in nights:
        if entry.night.stop < max(began - NIGHT_GAP, nights[0][0].night.stop - 86400):
            break
        began = min(began, entry.night.start)
        found.setdefault(source, []).insert(0, entry)
    return {source: found[source] for source in sources if source in found}


def _tonights_verdict(site: Site, tonight: Selection) -> Verdict:
    """Quiet, not observing and degraded must not look alike."""
    flared = [source for source, nights in tonight.items() if any(e.night.flares for e in nights)]
    past = summary.verdict(tonight, flared)
    now = {key: s for key, s in site.statuses.items() if s.state != "not observing"}
    remarks = past.remarks if now else ["No source is being observed now.", *past.remarks]
    if still := [s for s in site.sources if any(episode.open for episode in s.flares)]:
        verb = "is" if len(still) == 1 else "are"
        return Verdict("flare", f"{summary.names(still)} {verb} in a flare", remarks)
    if not now:
        latest = [f"The latest night: {past.headline}.", *past.remarks] if tonight else []
        return Verdict("idle", "Not observing", latest)
    if past.kind != "flare" and any(status.state != "quiet" for status in now.values()):
        states = sorted({status.state for status in now.values()} - {"quiet"})
        return Verdict("unsure", f"No alert, but some sources are {' or '.join(states)}", remarks)
    return past


def _add_episodes(page: Page, site: Site, found: list[tuple[Episode, Observations]]) -> None:
    found = sorted(found, key=lambda pair: (pair[0].retracted, not pair[0].open, -pair[0].start))
    for episode, stream in found[:MOST_CARDS]:
        title = tag("h3", episode_link(episode, episode_headline(episode, stream)))
        glance = episode_at_a_glance(page, site, episode, stream)
        page.add(tag("article", title, *glance, kind=summary.episode_state(episode)[0]))
    if more := found[MOST_CARDS:]:
        page.add(tag("h2", counted(len(more), "more episode")), episodes_table(more))


def _overview(selection: Selection, live: Site | None = None) -> Element:
    """With `live`, also what each source is doing now."""

    def row(source: Source, nights: Sequence[NightTotal]) -> list[Element | str]:
        everything = len(nights) == len(source.nights)
        flares = source.flares if everything else [e for n in nights for e in n.night.flares]
        cells: list[Element | str] = [
            source_link(source.streams[0], source.name),
            badge(summary.state(nights, flares)),
            _now(live, source) if live else "",
        ]
        if not nights:
            return [*cells, *[""] * 5]
        total = source.total if everything and source.total else combined([e.total for e in nights])
        dates = sorted({entry.night.date for entry in nights})
        return [
            *cells,
            wording.level(total),
            summary.sigma_text(total),
            wording.live_time(total.livetime),
            *(["", ""] if live else [str(len(dates)), dates[-1]]),
        ]

    heads = ["Source", "State", "Now", "Average", "Sigma", "Live", "Nights", "Latest"]
    return table(heads, (row(*pair) for pair in selection.items()))


def _now(site: Site, source: Source) -> str:
    statuses = [site.statuses.get(stream.stream) for stream in source.streams]
    return "; ".join(f"{s.state}: {s.reason}" if s.reason else s.state for s in statuses if s)
