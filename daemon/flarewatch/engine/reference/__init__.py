"""The reference: a source's history and quiet level, and the state of the sky."""

from flarewatch.engine.reference.baseline import Baseline, configured_baseline, measure_baseline
from flarewatch.engine.reference.blocks import bands_of, in_bands
from flarewatch.engine.reference.consistency import inconsistent_runs
from flarewatch.engine.reference.level import Knowledge, ReferenceLevel
from flarewatch.engine.reference.stage import Reference

__all__ = [
    "Baseline",
    "Knowledge",
    "Reference",
    "ReferenceLevel",
    "bands_of",
    "configured_baseline",
    "in_bands",
    "inconsistent_runs",
    "measure_baseline",
]
