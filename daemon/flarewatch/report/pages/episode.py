"""An episode's page, on which a shifter decides whether to alert other observatories."""

from xml.etree.ElementTree import Element

from msgspec.structs import replace

from flarewatch.data.records import Alert
from flarewatch.io.observations import Episode, Observations
from flarewatch.notices import wording
from flarewatch.report import summary
from flarewatch.report.markup import definitions, table, tag
from flarewatch.report.pages.page import Page, home_link, nights_table, note, source_link
from flarewatch.report.site import Site
from flarewatch.report.sources import NightTotal
from flarewatch.report.summary import Verdict

DECISIVE = ("Began", "Retracted", "Alerts", "Brightness", "How sure", "Position", "Caveats")


def episode_page(site: Site, episode: Episode, stream: Observations) -> Page:
    colour, _ = summary.episode_state(episode)
    top = Verdict(colour, episode_headline(episode, stream), [])
    page = Page(top, home_link(), source_link(stream))
    # An open episode gets plots that suit a phone. One that is over reuses its night's figure.
    page.add(*episode_at_a_glance(page, site, episode, stream, whole_night=not episode.open))

    night = leading_night(site, episode, stream)
    more = site.long_term(site.source_of(stream.stream))
    if night is None:
        page.add(note("The light curve follows when its first window is complete."))
    elif not site.is_drawn(night):
        page.add(note("Its night was not drawn: `flarewatch report --figures N` draws more."))
    elif episode.open:
        more += site.spectrum(night)
    page.add(page.show(more))
    if episode.alerts:
        heads = ["Time", "Type", "Why", "Brightness", "Sigma"]
        page.add(tag("h2", "Alerts"), table(heads, map(_alert_row, reversed(episode.alerts))))
    if nights := nights_of(site, episode, stream):
        page.add(tag("h2", "Nights"), nights_table(site, nights))
    return page


def episode_headline(episode: Episode, stream: Observations) -> str:
    if episode.retracted:
        return f"{stream.name}: the alert was retracted"
    if episode.alerts and episode.alerts[0].news == "new source":
        return f"{stream.name}: a new source{'' if episode.open else ', and its episode is over'}"
    return f"{stream.name} flared{', and it is not over' if episode.open else ''}"


def episode_at_a_glance(
    page: Page, site: Site, episode: Episode, stream: Observations, whole_night: bool = False
) -> list[Element]:
    """The facts to decide on, the plots, and the other facts: on a phone, in that order."""
    facts = _facts(episode, stream)
    wanted = (*DECISIVE, "Last seen" if episode.open else "Peak")
    first = {label: facts.pop(label) for label in list(facts) if label in wanted}
    night, pictures = leading_night(site, episode, stream), []
    if night is None:
        pictures = site.first_sky(stream, episode)
    elif site.is_drawn(night):
        course = site.night_picture(night) if whole_night else site.light_curve(night)
        pictures = [course, *site.sky(night, episode)]
    return [definitions(first), page.show(pictures), definitions(facts)]


def _facts(episode: Episode, stream: Observations) -> dict[str, str]:
    """Its course, and what its latest alert with a measurement said."""
    facts = summary.episode_facts(episode, stream)
    measured = [alert for alert in episode.alerts if alert.livetime > 0]
    if measured and not episode.retracted:
        last = measured[-1]
        if last.type == "update":
            news = wording.NEWS.get(last.news, last.reason)
            facts["Latest alert"] = f"{wording.moment(last.time)}: {news}"
        said = wording.facts(last)
        facts |= {label: text for label, text in said.items() if label not in ("Since", "Why")}
        if "Brightness" in facts:
            facts["Brightness"] += f", at the alert of {wording.moment(last.time)}"
        surest = max(measured, key=lambda alert: alert.significance_over_baseline or 0)
        facts["How sure"] = wording.confidence(replace(surest, news=None))
    return facts


def leading_night(site: Site, episode: Episode, stream: Observations) -> Observations | None:
    """The latest of an open episode, and the brightest of one that is over."""
    nights = nights_of(site, episode, stream)
    if not nights:
        return None
    peak = None if episode.open else summary.brightest([entry.total for entry in nights])
    return next((entry for entry in nights if entry.total is peak), nights[-1]).night


def nights_of(site: Site, episode: Episode, stream: Observations) -> list[NightTotal]:
    nights = site.source_of(stream.stream).nights
    return [entry for entry in nights if any(e is episode for e in entry.night.episodes)]


def _alert_row(alert: Alert) -> list[str]:
    measured = alert.type != "retraction" and alert.livetime > 0
    return [
        wording.moment(alert.time),
        ": ".join(filter(None, [alert.type, alert.news])),
        alert.reason,
        wording.brightness(alert) if measured else "",
        f"{alert.significance:.1f}" if measured and alert.significance is not None else "",
    ]
