"""Regressors that take sample weights and give an uncertainty with each prediction.

All have `fit(X, y, sample_weight)`, `predict(X, return_std)` and `predict_interval(X, coverage)`.
They are imported on first use, so that a retained model can score without scikit-learn.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "CompositeRegressor": "composite",
    "GaussianProcessRegressor": "kernel",
    "KernelRidgeRegressor": "kernel",
    "LinearRegressor": "linear",
    "MLPRegressor": "network",
    "MondrianForestRegressor": "mondrian",
    "MondrianTreeRegressor": "mondrian",
    "QuantileBoostingRegressor": "boosting",
    "RandomForestRegressor": "forest",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
