"""Events with directions: the regions of every source in a field, and the search for new ones."""

from flarewatch.engine.field.stage import FieldAnalysis, FieldUpdate
from flarewatch.engine.field.view import LARGEST_FIELD, FieldSettings

__all__ = ["LARGEST_FIELD", "FieldAnalysis", "FieldSettings", "FieldUpdate"]
