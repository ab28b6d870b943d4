"""The settings that decide the engine's results."""

import math
from typing import Annotated, Literal

from msgspec import Meta, field

from flarewatch.config.section import NonNegative, Positive, Section

MAX_STEPS_PER_WINDOW = 1440


class Windows(Section, frozen=True):
    length: Annotated[float, Meta(ge=1, le=86400)] = 600
    step: Annotated[float, Meta(ge=1, le=86400)] = 60
    method: Literal["likelihood", "contributions"] = "likelihood"
    lateness: Annotated[float, Meta(ge=0, le=600)] = 5
    threshold_energy: Annotated[float, Meta(ge=0.01, le=300)] = 1.0

    def __post_init__(self) -> None:
        if self.step > self.length:
            raise ValueError("step must not exceed length, or events would fall between windows")
        if self.step != int(self.step) or self.length != int(self.length):
            raise ValueError("length and step must be whole seconds")
        if self.length / math.gcd(int(self.length), int(self.step)) > MAX_STEPS_PER_WINDOW:
            raise ValueError(
                f"a window holds at most {MAX_STEPS_PER_WINDOW} steps: "
                "choose a longer step that divides the length"
            )


class Selection(Section, frozen=True):
    alpha: Annotated[float, Meta(gt=0, le=100)] = 0.2
    min_gammaness: Annotated[float, Meta(ge=0, le=1)] = 0.8
    on_radius: Annotated[float, Meta(gt=0, le=2)] | None = None  # deg; None: the format's own


class Detection(Section, frozen=True):
    hours_per_false_alarm: Positive = 1000
    tolerance: Annotated[float, Meta(ge=1, le=1000)] = 1.2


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


def plain_name(target: str) -> str:
    """The form in which target names are compared: "Mrk 421" and "mrk421" are one source."""
    return "".join(target.casefold().replace("_", " ").split())


class Analysis(Section, frozen=True):
    windows: Windows = Windows()
    selection: Selection = Selection()
    detection: Detection = Detection()
    targets: dict[str, Target] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len({plain_name(name) for name in self.targets}) < len(self.targets):
            raise ValueError("two [targets] tables name the same target")

    def target(self, name: str) -> Target:
        matches = (t for key, t in self.targets.items() if plain_name(key) == plain_name(name))
        return next(matches, Target())
