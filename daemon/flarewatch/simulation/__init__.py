"""A toy Cherenkov telescope, for the demo, tests and benchmarks. Seeded, and numpy only."""

from flarewatch.simulation.camera import Camera
from flarewatch.simulation.field import Cloud, Field, RateJump, Star, simulate_field
from flarewatch.simulation.night import Flare, Night, Source, night_table, simulate_night
from flarewatch.simulation.samples import (
    Thrown,
    detected_density,
    detected_rate,
    sample_events,
    thrown_numbers,
    training_table,
)
from flarewatch.simulation.spectra import Spectrum, power_law, with_bump, with_cutoff
from flarewatch.simulation.telescope import FEATURES, effective_area, response

__all__ = [
    "FEATURES",
    "Camera",
    "Cloud",
    "Field",
    "Flare",
    "Night",
    "RateJump",
    "Source",
    "Spectrum",
    "Star",
    "Thrown",
    "detected_density",
    "detected_rate",
    "effective_area",
    "night_table",
    "power_law",
    "response",
    "sample_events",
    "simulate_field",
    "simulate_night",
    "thrown_numbers",
    "training_table",
    "with_bump",
    "with_cutoff",
]
