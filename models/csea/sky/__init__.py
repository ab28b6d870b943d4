"""Statistics of events with directions: the background of a field, and sources above it.

The modules with compiled loops are imported on first use, as `sky.scan`, since they load numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["events", "known_source", "scan", "sudden_halo"]

if TYPE_CHECKING:
    from csea.sky import events, known_source, scan, sudden_halo
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
