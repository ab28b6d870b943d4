"""What `train` is told about the simulation."""

from typing import Annotated, Literal

from msgspec import Meta

from flarewatch.config.section import Positive, Section


class Simulation(Section, frozen=True):
    """With all of the first five, the model's response is an effective area."""

    events: Positive | None = None  # thrown showers, each reuse counted
    index: Annotated[float, Meta(ge=0, le=8)] | None = None  # dN/dE ~ E**-index
    energy_min: Positive | None = None  # TeV
    energy_max: Positive | None = None
    scatter_radius: Annotated[float, Meta(ge=1, le=10_000)] | None = None  # m
    zenith_distribution: Literal["angle", "cosine"] | None = None
    use_weights: bool = True

    def __post_init__(self) -> None:
        thrown = ("events", "energy_min", "energy_max", "scatter_radius")
        missing = [key for key in (*thrown, "index") if getattr(self, key) is None]
        if missing and any(getattr(self, key) is not None for key in thrown):
            raise ValueError(f"an effective area also needs {', '.join(missing)}")
        if self.energy_min and self.energy_max and self.energy_min >= self.energy_max:
            raise ValueError("energy_min must be less than energy_max")
