"""What the spectra stage is told about a stream, beside its data."""

from dataclasses import dataclass
from typing import NamedTuple

from csea.arrays import Floats
from flarewatch.config.windows import Windows

SEQUENTIAL_SHARE = 0.16
WINDOW_SHARE = 0.04
DRIFT_SHARE = SEQUENTIAL_SHARE + WINDOW_SHARE
"""Of a stream's false alarms: for the sequential test of shape, and for the p-values together."""


@dataclass(frozen=True, eq=False)
class ReferenceSpectrum:
    """The source's quiet spectrum per bin of `csea.grid`, in the units that the response takes.

    Attributes:
        tolerated: The brightest that raises no alert.
        index: None where the reference tells nothing of the shape.
    """

    flux: Floats
    tolerated: Floats
    index: float | None
    index_error: float


class Assumptions(NamedTuple):
    """The settings and the reference in force.

    Attributes:
        alpha: For data that have no OFF events to weigh; None if the stream never has any.
    """

    settings: Windows
    alpha: float | None
    reference: ReferenceSpectrum | None
    seconds_per_false_alarm: float
