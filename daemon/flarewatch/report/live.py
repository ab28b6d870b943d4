"""The pages that the daemon serves, each made when it is asked for."""

from collections.abc import Callable, Mapping
from pathlib import Path
from weakref import WeakKeyDictionary

from flarewatch.data.messages import StreamKey
from flarewatch.data.records import Status
from flarewatch.report.figures import png
from flarewatch.report.pages import LIVE_PAGES, Page, pages_of
from flarewatch.report.site import Picture, Site
from flarewatch.report.sources import Source

HTML, PNG = "text/html; charset=utf-8", "image/png"

PICTURES_KEPT = 200
"""Drawn ones, at about 50 kB each."""


class LivePages:
    """Pages and pictures of the daemon's output folder, which may be empty and may grow.

    A path is only ever looked up among the names of the pages, and never opened as a file.
    """

    def __init__(self, output: Path) -> None:
        self._site = Site(output)
        self._pages: WeakKeyDictionary[Source, frozenset[str]] = WeakKeyDictionary()
        self._drawn: dict[str, bytes] = {}

    def get(
        self, path: str, statuses: Mapping[StreamKey, Status] | None = None
    ) -> tuple[bytes, str] | None:
        """The content and its type, or None if there is no such path. "" is the first page.

        Args:
            statuses: The engine's, which are newer than those in the folder.
        """
        page_name, _, picture_name = path.partition("_")
        if picture_name in self._drawn:
            return self._drawn[picture_name], PNG
        self._site.update(statuses)
        build = self._find(f"{page_name}.html" if picture_name else path or "index.html")
        if build is None:
            return None
        page = build()
        if picture_name:
            picture = _closest(picture_name, page)
            return (self._draw(picture), PNG) if picture else None
        # A picture's path names its page, so that any process can tell what it shows.
        stem = path.removesuffix(".html") or "index"
        return page.html("./", address=lambda p: f"{stem}_{p.name}", served=True).encode(), HTML

    def _find(self, path: str) -> Callable[[], Page] | None:
        site = self._site
        if path in LIVE_PAGES:
            return lambda: LIVE_PAGES[path](site)
        for source in site.sources:
            if source not in self._pages:
                self._pages[source] = frozenset(pages_of(site, source))
            if path in self._pages[source]:
                return pages_of(site, source)[path]
        return None

    def _draw(self, picture: Picture) -> bytes:
        if picture.name not in self._drawn:
            if len(self._drawn) >= PICTURES_KEPT:
                del self._drawn[next(iter(self._drawn))]
            self._drawn[picture.name] = png(picture.draw())
        return self._drawn[picture.name]


def _closest(name: str, page: Page) -> Picture | None:
    """That picture, or its successor if new data have come since the page was sent."""
    subject = name.rpartition("-")[0]
    newer = (picture for picture in page.pictures.values() if picture.subject == subject)
    return page.pictures.get(name) or next(newer, None)
