"""The decorator behind every compiled loop."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from operator import attrgetter
from typing import Any


class _Loop:
    """A function that numba takes over when it is first called, since numba is slow to import."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        update_wrapper(self, function)

    @cached_property
    def dispatcher(self) -> Any:
        from csea.compiler import dispatcher_of

        return dispatcher_of(self._function)

    # Python looks these up and calls the result, so that no frame of ours lies in between.
    __call__ = property(attrgetter("dispatcher"))
    _numba_type_ = property(attrgetter("dispatcher._numba_type_"))  # for one loop to call another


def compiled(function: Callable[..., Any]) -> Any:
    """Compile with numba, keeping the result on disk where some cache folder is writable."""
    return _Loop(function)
