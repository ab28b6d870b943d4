"""The configuration, and the files that it names."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from csea.model import Model
from flarewatch.config import Config, load_config
from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.engine.reference import Baseline
from flarewatch.io.baselines import read_baselines
from flarewatch.notices import webhook_url
from flarewatch.workflows.training import load_model


class Setup(NamedTuple):
    config: Config
    model: Model | None
    baselines: dict[StreamKey, Baseline] | None


def load_setup(path: Path) -> Setup:
    config = load_config(path)
    if config.output is None and config.watch is not None:
        raise InputError(f"{path}: `watch` needs a folder for results and state. Set `output`.")
    if webhook_url(config.notices) is not None and config.output is None:
        raise InputError(f"{path}: notices wait on disk until they are delivered. Set `output`.")
    if config.watch is not None and config.watch == config.output:
        raise InputError(f"{path}: results would be read as events. Part `output` from `watch`.")
    baselines = None if config.baseline is None else read_baselines(config.baseline)
    model = None if config.model is None else load_model(config.model)
    if model is not None:  # compile now, and not when the first event waits
        model.score({name: np.zeros(1) for name in model.features}, None)
    return Setup(config, model, baselines)
