"""The reference: a source's quiet level, and the state of the sky."""

from flarewatch.engine.reference.baseline import (
    INDEX_SPREAD,
    Baseline,
    Origin,
    configured_baseline,
    measure_baseline,
)
from flarewatch.engine.reference.stage import Reference, ReferenceLevel

__all__ = [
    "INDEX_SPREAD",
    "Baseline",
    "Origin",
    "Reference",
    "ReferenceLevel",
    "configured_baseline",
    "measure_baseline",
]
