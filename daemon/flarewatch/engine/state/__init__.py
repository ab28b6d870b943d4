"""The stored state: its schema, and the migrations from earlier formats."""

from flarewatch.engine.state import history
from flarewatch.engine.state.snapshot import Stages, pack, unpack

__all__ = ["Stages", "history", "pack", "unpack"]
