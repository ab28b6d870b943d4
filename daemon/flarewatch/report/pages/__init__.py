"""The report's pages, each built from a `Site` and rendered to HTML."""

from collections.abc import Callable
from functools import partial

from flarewatch.notices.wording import episode_path
from flarewatch.report.pages.episode import episode_page
from flarewatch.report.pages.index import ALL_SOURCES, index_page, sources_page, tonight_page
from flarewatch.report.pages.night import night_page
from flarewatch.report.pages.page import Page
from flarewatch.report.pages.source import source_page
from flarewatch.report.site import Site, night_path, source_path
from flarewatch.report.sources import Source

__all__ = ["LIVE_PAGES", "Page", "index_page", "pages_of"]

LIVE_PAGES = {"index.html": tonight_page, ALL_SOURCES: sources_page}


def pages_of(site: Site, source: Source) -> dict[str, Callable[[], Page]]:
    """The pages of a source, its episodes and its nights, by their paths and not yet built."""
    pages: dict[str, Callable[[], Page]] = {
        source_path(source.streams[0].stream.target): partial(source_page, site, source)
    }
    for episode, stream in source.episodes:
        pages[episode_path(episode.id)] = partial(episode_page, site, episode, stream)
    for entry in source.nights:
        if site.is_drawn(entry.night):
            pages[night_path(entry.night)] = partial(night_page, site, entry)
    return pages
