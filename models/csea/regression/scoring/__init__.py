"""Fitted regressors as plain arrays, and the compiled loops that evaluate them.

Each module here has a `Scorer`: a named tuple of arrays, which is all that a model file keeps.
Its `predict(columns)` takes one float32 row a feature and returns mean and standard deviation.
An event's result does not depend on the events beside it, to the last bit.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from csea.arrays import Floats


def compiled(function: Callable[..., Any]) -> Any:
    """Compile with numba, keeping the result on disk where some cache folder is writable."""
    options: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        return numba.njit(**options)(function)


def as_columns(X: Floats) -> Floats:
    """From scikit-learn's layout to the scorers'."""
    return np.array(X.T, dtype=np.float32, order="C")
