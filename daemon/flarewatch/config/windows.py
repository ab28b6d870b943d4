"""The settings of the sliding windows."""

import math
from typing import Annotated, Literal

from msgspec import Meta

from flarewatch.config.section import Section

LONGEST_SLICE = 5.0  # s
MAX_STEPS_PER_WINDOW = 1440

Energy = Annotated[float, Meta(ge=0.01, le=300)]  # TeV


class Windows(Section, frozen=True):
    length: Annotated[float, Meta(ge=1, le=86400)] = 600
    step: Annotated[float, Meta(ge=1, le=86400)] = 60
    method: Literal["likelihood", "contributions"] = "likelihood"
    lateness: Annotated[float, Meta(ge=0, le=600)] = 5
    threshold_energy: Energy | None = None
    bands: Annotated[tuple[Energy, ...], Meta(max_length=21)] = (0.03, 0.1, 0.3, 1.0, 3.0, 100.0)

    def __post_init__(self) -> None:
        if len(self.bands) == 1 or list(self.bands) != sorted(set(self.bands)):
            raise ValueError("bands are given by their edges in TeV: two or more, in rising order")
        if self.step > self.length:
            raise ValueError("step must not exceed length, or events would fall between windows")
        if self.step != int(self.step) or self.length != int(self.length):
            raise ValueError("length and step must be whole seconds")
        if self.length / math.gcd(int(self.length), int(self.step)) > MAX_STEPS_PER_WINDOW:
            raise ValueError(
                f"a window holds at most {MAX_STEPS_PER_WINDOW} steps: "
                "choose a longer step that divides the length"
            )

    @property
    def slice_length(self) -> int:
        """The longest slice that no window's edge cuts."""
        block = math.gcd(int(self.length), int(self.step))
        return max(n for n in range(1, int(LONGEST_SLICE) + 1) if block % n == 0)
