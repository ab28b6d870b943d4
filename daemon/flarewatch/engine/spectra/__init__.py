"""Spectra: windows, fluxes, and the tests for a change of shape."""

from flarewatch.engine.spectra.assumptions import DRIFT_SHARE, Assumptions, ReferenceSpectrum
from flarewatch.engine.spectra.comparison import NO_COMPARISON, Comparison
from flarewatch.engine.spectra.contributions import ContributionLog, Contributions
from flarewatch.engine.spectra.measurement import Measurement
from flarewatch.engine.spectra.run_counts import decode_counts, without_bad_data
from flarewatch.engine.spectra.shape_test import ShapeChange, ShapeTest
from flarewatch.engine.spectra.stage import Spectra
from flarewatch.engine.spectra.windows import SlidingWindows

__all__ = [
    "DRIFT_SHARE",
    "NO_COMPARISON",
    "Assumptions",
    "Comparison",
    "ContributionLog",
    "Contributions",
    "Measurement",
    "ReferenceSpectrum",
    "ShapeChange",
    "ShapeTest",
    "SlidingWindows",
    "Spectra",
    "decode_counts",
    "without_bad_data",
]
