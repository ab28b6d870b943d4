"""The intake: time, runs, live time, selection and slices."""

from flarewatch.engine.intake.stage import Intake

__all__ = ["Intake"]
