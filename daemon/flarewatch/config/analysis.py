"""The settings that decide the engine's results."""

from typing import Annotated

from msgspec import Meta, field

from flarewatch.config.section import Positive, Section
from flarewatch.config.targets import Target, target_settings
from flarewatch.config.windows import Windows
from flarewatch.data.names import plain_name


class Selection(Section, frozen=True):
    alpha: Annotated[float, Meta(gt=0, le=100)] = 0.2
    min_gammaness: Annotated[float, Meta(ge=0, le=1)] = 0.8
    on_radius: Annotated[float, Meta(gt=0, le=2)] | None = None  # deg; None: the format's own


class Detection(Section, frozen=True):
    hours_per_false_alarm: Positive = 1000
    tolerance: Annotated[float, Meta(ge=1, le=1000)] = 1.2


class Analysis(Section, frozen=True):
    windows: Windows = Windows()
    selection: Selection = Selection()
    detection: Detection = Detection()
    targets: dict[str, Target] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len({plain_name(name) for name in self.targets}) < len(self.targets):
            raise ValueError("two [targets] tables name the same target")

    def target(self, name: str) -> Target:
        return target_settings(self.targets, name)
