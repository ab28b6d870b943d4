"""Spectra: windows, fluxes and the drift between windows."""

from flarewatch.engine.spectra.contributions import ContributionLog, Contributions
from flarewatch.engine.spectra.measurement import NO_COMPARISON, Comparison, Measurement
from flarewatch.engine.spectra.stage import Spectra
from flarewatch.engine.spectra.windows import SlidingWindows

__all__ = [
    "NO_COMPARISON",
    "Comparison",
    "ContributionLog",
    "Contributions",
    "Measurement",
    "SlidingWindows",
    "Spectra",
]
