"""How numba compiles the loops and keeps them on disk. `csea.compiled` imports this when needed."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "nogil": True,
    "no_cfunc_wrapper": True,  # No loop is handed to C, and that entry takes time to compile.
}


class _Cache(FunctionCache):
    """numba's store of one function's machine code, quicker to load and slower to go stale."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba would first import all that it can compile, which takes a quarter of a second."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        """numba watches only a function's own file, but the code holds those that it calls."""
        sources = b"".join(Path(file).read_bytes() for file in sorted(_files_of(self._py_func)))
        return super()._index_key(sig, codegen), hashlib.sha256(sources).digest()


def _files_of(function: Callable[..., Any]) -> set[str]:
    """Its own, and those of the loops that it calls by name."""
    named = (function.__globals__.get(name, "") for name in function.__code__.co_names)
    called = {inspect.unwrap(loop) for loop in named if hasattr(type(loop), "dispatcher")}
    return {function.__code__.co_filename}.union(*map(_files_of, called - {function}))


def dispatcher_of(function: Callable[..., Any]) -> Any:
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No cache folder is writable.
        dispatcher._cache = _Cache(function)
    return dispatcher
