"""The retained model: a regressor, its cells and their response, kept in one file."""

from typing import TYPE_CHECKING, Any

from csea.model.file import ModelError
from csea.model.retained import DEFAULT_REGRESSOR, REGRESSORS, Model, Scores
from csea.model.thrown import Thrown

if TYPE_CHECKING:
    from csea.model.training import train_model

__all__ = [
    "DEFAULT_REGRESSOR",
    "REGRESSORS",
    "Model",
    "ModelError",
    "Scores",
    "Thrown",
    "train_model",
]


def __getattr__(name: str) -> Any:
    # Training needs scikit-learn, which takes a second to import.
    if name != "train_model":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from csea.model.training import train_model

    return train_model
