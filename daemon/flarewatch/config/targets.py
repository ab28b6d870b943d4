"""The settings of one target."""

from typing import Annotated

from msgspec import Meta

from flarewatch.config.section import NonNegative, Section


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
    mute: bool = False
    min_flux: Annotated[float, Meta(gt=0, le=1e-6)] | None = None  # cm-2 s-1 above 1 TeV

    def __post_init__(self) -> None:
        if (self.ra is None) != (self.dec is None):
            raise ValueError("give both ra and dec, or neither")
