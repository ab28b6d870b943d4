"""The known TeV sources, found by position or by name.

`scripts/catalogue/compile.py` writes the table, `sources.jsonl`, from public catalogues.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from csea.arrays import Floats
from flarewatch.data.catalogue.source import KINDS, QuietSpectrum, Source
from flarewatch.data.names import source_key

__all__ = ["KINDS", "Catalogue", "QuietSpectrum", "Source", "known_sources"]

TABLE = Path(__file__).with_name("sources.jsonl")

MATCH_RADIUS = 0.1
"""Degrees within which two positions are one source to a Cherenkov telescope."""

CENTRE_SHARE = 0.25
"""Of its extent, by which the positions that are given for an extended source differ further."""


class Catalogue:
    """A set of sources. Where two claim one name, the earlier has it.

    >>> known_sources().spelling("mkn421")
    'Mrk 421'
    """

    def __init__(self, sources: Iterable[Source]) -> None:
        self.sources = tuple(sources)
        names = [(source.name, source) for source in self.sources]
        aliases = [(alias, source) for source in self.sources for alias in source.aliases]
        self._by_name = {source_key(name): source for name, source in reversed(names + aliases)}
        self._directions = _direction(*np.reshape([(s.ra, s.dec) for s in self.sources], (-1, 2)).T)
        self._match_radii = MATCH_RADIUS + CENTRE_SHARE * np.array([s.extent for s in self.sources])

    def named(self, name: str) -> Source | None:
        return self._by_name.get(source_key(name))

    def within(self, ra: float, dec: float, radius: float) -> list[Source]:
        """The sources whose centres lie within a radius of a position, the nearest first."""
        return self._nearest_first(ra, dec, radius)

    def at(self, ra: float, dec: float) -> Source | None:
        """The nearest source that is centred here, as far as its centre can be told."""
        near = self._nearest_first(ra, dec, self._match_radii)
        return near[0] if near else None

    def identify(self, name: str, position: tuple[float, float] | None = None) -> Source | None:
        """The source at the position, and else the one of that name.

        The name also decides between neighbours, and where the position lies on its source's
        extended emission.
        """
        named = self.named(name)
        if position is None or (named and named in self.within(*position, _reach(named))):
            return named
        return self.at(*position) or named

    def spelling(self, name: str, position: tuple[float, float] | None = None) -> str:
        """The one name that records give this target. An unknown one stays as it is."""
        source = self.identify(name, position)
        return name if source is None else source.name

    def identity(self, name: str) -> str:
        """A key that is equal for all spellings of one target, whether it is known or not."""
        return source_key(self.spelling(name))

    def _nearest_first(self, ra: float, dec: float, radius: Floats | float) -> list[Source]:
        cosine = _direction(ra, dec) @ self._directions
        near = np.flatnonzero(cosine >= np.cos(np.radians(radius)))
        return [self.sources[i] for i in near[np.argsort(-cosine[near], kind="stable")]]


@cache
def known_sources() -> Catalogue:
    return Catalogue(msgspec.json.Decoder(Source).decode_lines(TABLE.read_bytes()))


def _reach(source: Source) -> float:
    return MATCH_RADIUS + source.extent


def _direction(ra: Floats | float, dec: Floats | float) -> Floats:
    ra, dec = np.radians(ra), np.radians(dec)
    return np.array([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
