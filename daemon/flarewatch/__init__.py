"""Gamma-ray spectra in sliding windows, and flare alerts, for Cherenkov telescopes.

`replay` analyses files and `load` opens a results folder; see docs/python.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flarewatch.data.errors import InputError

if TYPE_CHECKING:
    from flarewatch.notebook import ResultTables, load, replay

__all__ = ["InputError", "ResultTables", "load", "replay"]


def __getattr__(name: str) -> Any:
    """The analysis takes a second to import, which the command line's --help must not pay."""
    if name in __all__:
        return getattr(import_module("flarewatch.notebook"), name)
    raise AttributeError(f"module 'flarewatch' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
