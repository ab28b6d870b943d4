"""Detection: the sequential test, episodes and alerts."""

from flarewatch.engine.detection.alerts import Circumstances
from flarewatch.engine.detection.null_hypothesis import NullHypothesis
from flarewatch.engine.detection.stage import Detection, shape_tests_fired

__all__ = ["Circumstances", "Detection", "NullHypothesis", "shape_tests_fired"]
