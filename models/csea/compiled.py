"""The decorator behind every compiled loop."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "nogil": True,
    "no_cfunc_wrapper": True,  # No loop is handed to C, and that entry takes time to compile.
}


class _Loop:
    """A function that numba takes over when it is first called, since numba is slow to import."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        update_wrapper(self, function)

    @cached_property
    def dispatcher(self) -> Any:
        import numba

        try:
            return numba.njit(cache=True, **_OPTIONS)(self._function)
        except RuntimeError:
            return numba.njit(**_OPTIONS)(self._function)

    @property
    def _numba_type_(self) -> Any:
        """What numba asks for where one compiled function calls another."""
        return self.dispatcher._numba_type_

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.dispatcher(*arguments, **named)


def compiled(function: Callable[..., Any]) -> Any:
    """Compile with numba, keeping the result on disk where some cache folder is writable."""
    return _Loop(function)
