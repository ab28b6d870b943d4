"""A page under construction, and the parts that several pages have."""

from collections.abc import Callable, Iterable, Sequence
from xml.etree.ElementTree import Element

from flarewatch.data.crab import CRAB_FLUX, CRAB_INDEX
from flarewatch.data.records import Window, iso_time
from flarewatch.io.observations import Episode, Observations
from flarewatch.notices import wording
from flarewatch.report import summary
from flarewatch.report.markup import document, table, tag
from flarewatch.report.site import Picture, Site, night_path, source_path
from flarewatch.report.sources import NightTotal
from flarewatch.report.summary import Colour, Verdict

HOME = "home"
"""Stands for the first page in a link, until `Page.html` knows where that lies."""

FOOTER = (
    "Written by Flarewatch. Times are UTC. Errors are statistical and 68%, and upper limits 95%. "
    f"One Crab is {CRAB_FLUX:.3g} cm-2 s-1 above 1 TeV, the H.E.S.S. 2006 power law of index "
    f"{CRAB_INDEX}. In light curves, triangles are limits, hollow points are extrapolated below "
    "the safe energy, a red diamond is what the first alert measured, and episodes are shaded."
)


class Page:
    """The elements of a page, and the pictures among them."""

    def __init__(self, top: Verdict, *trail: Element) -> None:
        self.title = top.headline
        self.pictures: dict[str, Picture] = {}
        self.body = [tag("nav", *(p for link in trail for p in (link, " / ")))] if trail else []
        remarks = (tag("p", remark) for remark in top.remarks)
        self.add(tag("header", tag("h1", top.headline), *remarks, kind=top.kind))

    def add(self, *elements: Element) -> None:
        self.body += elements

    def show(self, pictures: Sequence[Picture]) -> Element:
        """A row of pictures, for the caller to place."""
        self.pictures |= {picture.name: picture for picture in pictures}
        images = (
            tag("div", tag("img", src=p.name, alt=p.description), kind=p.size) for p in pictures
        )
        return tag("div", *images, kind="pictures")

    def html(
        self,
        home: str,
        folder: str = "",
        address: Callable[[Picture], str] = lambda picture: picture.name,
        served: bool = False,
    ) -> str:
        """Call it once.

        Args:
            home, folder: The way from this page to the first one, and to all the others.
            address: Where a picture is found.
            served: Whether the daemon serves the page, and so sets its security policy.
        """
        for element in self.body:
            for link in element.iter("a"):
                path = link.attrib["href"]
                link.set("href", home if path == HOME else folder + path)
            for image in element.iter("img"):
                image.set("src", address(self.pictures[image.attrib["src"]]))
        body = [*self.body, tag("footer", FOOTER)]
        return document(f"{self.title} - Flarewatch", body, policy=not served)


def home_link() -> Element:
    return tag("a", "Overview", href=HOME)


def source_link(stream: Observations, text: str | None = None) -> Element:
    return tag("a", text or stream.target_name, href=source_path(stream.stream.target))


def episode_link(episode: Episode, text: str) -> Element:
    return tag("a", text, href=wording.episode_path(episode.id))


def night_link(site: Site, night: Observations, text: str | None = None) -> Element | str:
    text = text or night.date
    return tag("a", text, href=night_path(night)) if site.is_drawn(night) else text


def badge(state: tuple[Colour, str]) -> Element:
    return tag("span", state[1], kind=f"state {state[0]}")


def note(text: str) -> Element:
    return tag("p", text, kind="note")


def measurement_cells(record: Window) -> list[str]:
    """Under `MEASUREMENT_HEADS`."""
    index = "" if record.index is None else f"{record.index:.2f}"
    return [
        wording.live_time(record.livetime),
        summary.sigma_text(record),
        wording.level(record),
        wording.covered_flux(record),
        f"{index} +- {record.index_error:.2f}" if index and record.index_error else index,
    ]


MEASUREMENT_HEADS = ["Live", "Sigma", "Brightness", "Covered", "Index"]


def nights_table(site: Site, nights: Sequence[NightTotal]) -> Element:
    """The latest first."""
    several = len({entry.night.stream for entry in nights}) > 1
    rows = (
        [
            night_link(site, entry.night),
            entry.night.stream.telescope if several else "",
            badge(summary.night_state(entry)),
            *measurement_cells(entry.total),
        ]
        for entry in reversed(nights)
    )
    return table(["Night", "Telescope", "State", *MEASUREMENT_HEADS], rows)


def episodes_table(episodes: Iterable[tuple[Episode, Observations]]) -> Element:
    def row(episode: Episode, stream: Observations) -> list[Element | str]:
        peak = None if episode.retracted else summary.brightest(episode.records)
        return [
            episode_link(episode, wording.moment(iso_time(episode.start))),
            stream.name,
            badge(summary.episode_state(episode)),
            wording.duration(max(episode.stop - episode.start, 0)),
            wording.level(peak) if peak else "",
            str(len(episode.alerts)),
        ]

    heads = ["Began", "Source", "State", "Seen for", "Peak", "Alerts"]
    return table(heads, (row(*pair) for pair in episodes))
