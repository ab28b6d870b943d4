"""Fitted regressors as plain arrays, and the compiled loops that evaluate them.

Each module here has a `Scorer`: a named tuple of arrays, which is all that a model file keeps.
Its `predict(columns)` takes one float32 row a feature and returns mean and standard deviation.
An event's result does not depend on the events beside it, to the last bit.
"""

import numpy as np

from csea.arrays import Floats


def as_columns(X: Floats) -> Floats:
    """From scikit-learn's layout to the scorers'."""
    return np.array(X.T, dtype=np.float32, order="C")
