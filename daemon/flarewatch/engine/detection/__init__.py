"""Detection: the sequential test, episodes and alerts."""

from flarewatch.engine.detection.alerts import Circumstances
from flarewatch.engine.detection.episode import UNOBSERVED, Episode
from flarewatch.engine.detection.null_hypothesis import NullHypothesis
from flarewatch.engine.detection.stage import Detection

__all__ = ["UNOBSERVED", "Circumstances", "Detection", "Episode", "NullHypothesis"]
