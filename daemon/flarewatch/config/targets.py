"""The settings of each target, and how they change the catalogue."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated

from msgspec import Meta, structs

from flarewatch.config.section import NonNegative, Section
from flarewatch.data.catalogue import Catalogue, Source, known_sources
from flarewatch.data.names import source_key


class QuietLevel(Section, frozen=True):
    """A configured baseline."""

    flux: Annotated[float, Meta(ge=0, le=1e-6)] | None = None  # cm-2 s-1 above 1 TeV
    crab: NonNegative | None = None
    rate: NonNegative | None = None  # excess events/s
    index: Annotated[float, Meta(gt=1, le=8)] | None = None

    def __post_init__(self) -> None:
        if sum(level is not None for level in (self.flux, self.crab, self.rate)) != 1:
            raise ValueError("a baseline needs exactly one of flux, crab and rate")


class Target(Section, frozen=True):
    baseline: QuietLevel | None = None
    ra: Annotated[float, Meta(ge=0, le=360)] | None = None
    dec: Annotated[float, Meta(ge=-90, le=90)] | None = None
    extent: Annotated[float, Meta(ge=0, le=5)] | None = None  # deg; holds 68% of the emission
    aliases: tuple[str, ...] = ()
    mute: bool = False
    min_flux: Annotated[float, Meta(gt=0, le=1e-6)] | None = None  # cm-2 s-1 above 1 TeV

    def __post_init__(self) -> None:
        if (self.ra is None) != (self.dec is None):
            raise ValueError("give both ra and dec, or neither")


class ConfiguredCatalogue(Catalogue):
    """The known sources with the user's `[targets]`, which keep the names that the user gave.

    A target that is neither known nor has a position is no source, but still has one spelling.
    """

    def __init__(self, targets: Mapping[str, Target]) -> None:
        known = known_sources()
        own: list[Source] = []
        claimed: dict[Source, tuple[int, Target]] = {}
        self._settings: dict[str, tuple[str, Target]] = {}
        for name, target in targets.items():
            position = None if target.ra is None or target.dec is None else (target.ra, target.dec)
            match = known.identify(name, position)
            if match in claimed and claimed[match][1] == target:
                # One source, configured alike under two of its spellings.
                first = own[claimed[match][0]]
                own[claimed[match][0]] = structs.replace(first, aliases=(*first.aliases, name))
            elif source := _configured_source(name, target, match):
                if match is not None:
                    claimed.setdefault(match, (len(own), target))
                own.append(source)
            for alias in target.aliases:
                self._settings.setdefault(source_key(alias), (name, target))
            self._settings[source_key(name)] = name, target
        super().__init__([*own, *(source for source in known.sources if source not in claimed)])

    def identify(self, name: str, position: tuple[float, float] | None = None) -> Source | None:
        """A configured name also stays where only the data's position tells which source it is."""
        name, target = self._settings.get(source_key(name), (name, None))
        source = super().identify(name, position)
        if source is None or target is None or self.named(name) is not None:
            return source
        return _configured_source(name, target, source)

    def spelling(self, name: str, position: tuple[float, float] | None = None) -> str:
        return super().spelling(self._settings.get(source_key(name), (name,))[0], position)

    def settings(self, name: str) -> Target:
        """Those of a target in any of its spellings; the defaults if it has none."""
        return self._settings.get(self.identity(name), (name, Target()))[1]


def _configured_source(name: str, target: Target, match: Source | None) -> Source | None:
    if target.ra is not None and target.dec is not None:
        source = match or Source(name, target.ra, target.dec, listed=False)
        source = structs.replace(source, ra=target.ra, dec=target.dec, reference="configured")
    elif match is not None:
        source = match
    else:
        return None
    others = dict.fromkeys((*target.aliases, source.name, *source.aliases))
    extent = source.extent if target.extent is None else target.extent
    aliases = tuple(other for other in others if other != name)
    return structs.replace(source, name=name, aliases=aliases, extent=extent)


def catalogue_for(targets: Mapping[str, Target]) -> ConfiguredCatalogue:
    return _catalogue(tuple(targets.items()))


def target_settings(targets: Mapping[str, Target], name: str) -> Target:
    return catalogue_for(targets).settings(name)


@lru_cache(maxsize=8)
def _catalogue(targets: tuple[tuple[str, Target], ...]) -> ConfiguredCatalogue:
    return ConfiguredCatalogue(dict(targets))
