"""The stored state: its schema, and the migrations from earlier formats."""

from flarewatch.engine.state.snapshot import pack, unpack

__all__ = ["pack", "unpack"]
