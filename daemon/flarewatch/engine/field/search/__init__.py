"""The blind search of a field, with the background model that it and the known sources share."""

from flarewatch.engine.field.search.find import Find
from flarewatch.engine.field.search.recent import RecalledSlice
from flarewatch.engine.field.search.stage import FieldSearch

__all__ = ["FieldSearch", "Find", "RecalledSlice"]
