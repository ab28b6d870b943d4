"""Continuous deconvolution of gamma-ray energy spectra, in scikit-learn's manner.

Estimators are imported on first use, so that the light modules load without scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from csea.calibration import CombinedCalibration as CombinedCalibration
    from csea.calibration import MomentCalibration as MomentCalibration
    from csea.calibration import QuantileCalibration as QuantileCalibration
    from csea.density.histogram import Histogram as Histogram
    from csea.density.kernel import KernelDensity as KernelDensity
    from csea.density.sparse import SparseKDE as SparseKDE
    from csea.regression.boosting import QuantileBoostingRegressor as QuantileBoostingRegressor
    from csea.regression.composite import CompositeRegressor as CompositeRegressor
    from csea.regression.forest import RandomForestRegressor as RandomForestRegressor
    from csea.regression.kernel import GaussianProcessRegressor as GaussianProcessRegressor
    from csea.regression.kernel import KernelRidgeRegressor as KernelRidgeRegressor
    from csea.regression.linear import LinearRegressor as LinearRegressor
    from csea.regression.mondrian import MondrianForestRegressor as MondrianForestRegressor
    from csea.regression.mondrian import MondrianTreeRegressor as MondrianTreeRegressor
    from csea.regression.network import MLPRegressor as MLPRegressor
    from csea.unfolding.classical import IBU as IBU
    from csea.unfolding.classical import RUN as RUN
    from csea.unfolding.continuous import CSEA as CSEA
    from csea.unfolding.dsea import DSEA as DSEA

_MODULES = {
    "CombinedCalibration": "calibration",
    "MomentCalibration": "calibration",
    "QuantileCalibration": "calibration",
    "Histogram": "density.histogram",
    "KernelDensity": "density.kernel",
    "SparseKDE": "density.sparse",
    "QuantileBoostingRegressor": "regression.boosting",
    "CompositeRegressor": "regression.composite",
    "RandomForestRegressor": "regression.forest",
    "GaussianProcessRegressor": "regression.kernel",
    "KernelRidgeRegressor": "regression.kernel",
    "LinearRegressor": "regression.linear",
    "MondrianForestRegressor": "regression.mondrian",
    "MondrianTreeRegressor": "regression.mondrian",
    "MLPRegressor": "regression.network",
    "IBU": "unfolding.classical",
    "RUN": "unfolding.classical",
    "CSEA": "unfolding.continuous",
    "DSEA": "unfolding.dsea",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
