"""A source's page: all its nights from all telescopes, their variability, and its episodes."""

from flarewatch.data.names import one_line
from flarewatch.io.observations import Observations, without_overlap
from flarewatch.notices import wording
from flarewatch.report import summary
from flarewatch.report.brightness import Scale
from flarewatch.report.markup import definitions, tag
from flarewatch.report.pages.page import Page, episodes_table, home_link, nights_table
from flarewatch.report.site import Site
from flarewatch.report.sources import Source, Variability
from flarewatch.report.summary import Verdict, counted


def source_page(site: Site, source: Source) -> Page:
    colour, state = summary.state(source.nights, source.flares)
    page = Page(Verdict(colour, f"{source.name}: {state}", []), home_link())
    page.add(page.show(site.long_term(source, "large")), definitions(source_facts(source)))
    if source.episodes:
        page.add(tag("h2", "Episodes"), episodes_table(reversed(source.episodes)))
    if source.nights:
        page.add(tag("h2", "Nights"), nights_table(site, source.nights))
    for stream in source.streams:
        facts = summary.quality_facts(stream, site.statuses.get(stream.stream))
        page.add(tag("h2", f"Data quality: {stream.name}"), definitions(facts))
    return page


def source_facts(source: Source) -> dict[str, str]:
    if (total := source.total) is None:
        return {}
    nights = counted(len({entry.night.date for entry in source.nights}), "night")
    data = f"{wording.live_time(total.livetime)} in {nights}"
    if total.significance is not None:
        data += f", {total.significance:.1f} sigma above the background"
    facts = {
        "Average": wording.level(total),
        "Data": data,
        "Flare search": summary.search_text(source.nights),
    }
    for key, curve in source.variability.items():
        whose = f" ({one_line(key.telescope)})" if len(source.streams) > 1 else ""
        found = summary.variability_facts(curve, "night")
        facts |= {label + whose: text for label, text in found.items()}
    by_run = (_run_curve(stream, source.scale) for stream in source.streams)
    return facts | summary.doubling_facts([*source.variability.values(), *by_run])


def _run_curve(stream: Observations, scale: Scale) -> Variability:
    runs = [run for run in without_overlap(stream.runs) if not scale.extrapolated(run)]
    return Variability(runs, scale)
