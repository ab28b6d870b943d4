"""What is known of a field of view: where the telescope points, and which sources lie there."""

from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from csea.arrays import Floats
from csea.sphere import project, unproject
from flarewatch.config.analysis import Analysis
from flarewatch.config.targets import ConfiguredCatalogue, catalogue_for
from flarewatch.data.catalogue import MATCH_RADIUS, Source, known_sources
from flarewatch.data.field import FieldResponse, Position
from flarewatch.data.messages import UNKNOWN, RunStart
from flarewatch.data.names import position_name

LARGEST_FIELD = 6.0
"""Degrees from the pointing beyond which no Cherenkov camera reconstructs many events."""

SOURCE_CLEARANCE = 0.3
"""Degrees from a point source beyond which only a few percent of its events fall."""

SMALLEST_EXTENT = 0.05
"""Degrees. A smaller source, such as the Crab Nebula, is lost in any point spread."""


@dataclass(frozen=True, eq=False)
class FieldSettings:
    """What one telescope's fields are given from outside.

    Attributes:
        keep_events: Also hand on each region's single events.
    """

    telescope: str
    analysis: Analysis
    keep_events: bool = False

    @cached_property
    def catalogue(self) -> ConfiguredCatalogue:
        return catalogue_for(self.analysis.targets)

    def counterpart(self, position: Position, error: float) -> str | None:
        """The nearest catalogued source that may lie at a position with this 68% error."""
        reach = MATCH_RADIUS + 3 * error
        # A source that is configured at a wrong position is found at its catalogued one.
        catalogues = self.catalogue, known_sources()
        near = (s for catalogue in catalogues for s in catalogue.within(*position, LARGEST_FIELD))
        matches = (s for s in near if position.separation(s.ra, s.dec) < reach + s.extent)
        return next((source.name for source in matches), None)


class FieldSource(Struct, frozen=True):
    """A position whose gamma rays are counted, and kept out of the background of others.

    Attributes:
        extent: Degrees that hold 68% of the emission; 0 for a point source.
        found: Whether only the blind search knows of it.
    """

    name: str
    ra: float
    dec: float
    extent: float = 0.0
    found: bool = False

    @classmethod
    def of(cls, known: Source) -> FieldSource:
        return cls(
            known.name, known.ra, known.dec, known.extent * (known.extent >= SMALLEST_EXTENT)
        )

    @property
    def exclusion(self) -> float:
        """The radius within which events are no sample of the background."""
        return SOURCE_CLEARANCE + self.extent


@dataclass(frozen=True, eq=False)
class FieldView:
    """One observation's geometry. A new one is made whenever any of it changes.

    Attributes:
        sources: All near the field, also those too far out to be measured.
        target: The one of them that the observation is meant for, if any.
    """

    observation: str
    pointing: Position
    response: FieldResponse | None
    sources: tuple[FieldSource, ...]
    target: FieldSource | None = None

    def project(self, ra: Floats | float, dec: Floats | float) -> tuple[Floats, Floats]:
        """Degrees east and north of the pointing."""
        return project(ra, dec, *self.pointing)

    def unproject(self, x: Floats | float, y: Floats | float) -> tuple[Floats, Floats]:
        return unproject(x, y, *self.pointing)

    def place(self, source: FieldSource) -> complex:
        """East + i north, so that a turn about the pointing is a product."""
        return complex(*map(float, self.project(source.ra, source.dec)))


def announced_pointing(run: RunStart | None) -> Position | None:
    if run is None or run.pointing_ra is None or run.pointing_dec is None:
        return None
    return Position(float(run.pointing_ra), float(run.pointing_dec))


def target_source(settings: FieldSettings, name: str, run: RunStart | None) -> FieldSource | None:
    """The source that an input is meant for, if anything tells where it is.

    A configured position goes first. The run's own goes before the catalogue's, except where it
    only roughly marks the catalogued source.
    """
    catalogue, stated = settings.catalogue, None
    if run and run.ra is not None and run.dec is not None and catalogue.settings(name).ra is None:
        stated = Position(run.ra, run.dec)
    known = catalogue.identify(name, stated)
    if known is None:
        if stated is None:
            return None
        return FieldSource(position_name(*stated) if name == UNKNOWN else name, *stated)
    source = FieldSource.of(known)
    if stated is None or catalogue.settings(known.name).ra is not None:
        return source
    distance = stated.separation(known.ra, known.dec)
    if distance > LARGEST_FIELD or (distance < MATCH_RADIUS and not source.extent):
        return FieldSource(source.name, *stated, source.extent)
    return source


def sources_near(
    settings: FieldSettings,
    pointing: Position,
    target: FieldSource | None,
    found: list[FieldSource],
) -> tuple[FieldSource, ...]:
    """The target first. A find gives way to a source that has since been named at its place."""
    sources = {} if target is None else {target.name: target}
    catalogue, renamed = settings.catalogue, None
    if target is not None and catalogue.named(target.name) is None:
        renamed = catalogue.at(target.ra, target.dec)
    for known in catalogue.within(*pointing, LARGEST_FIELD):
        if known is not renamed:
            sources.setdefault(known.name, FieldSource.of(known))
    named = [Position(source.ra, source.dec) for source in sources.values() if not source.extent]
    for source in found:
        is_named = any(at.separation(source.ra, source.dec) < MATCH_RADIUS for at in named)
        if not is_named and pointing.separation(source.ra, source.dec) < LARGEST_FIELD:
            sources.setdefault(source.name, source)
    return tuple(sources.values())
