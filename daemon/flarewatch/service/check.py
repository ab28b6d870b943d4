"""Finding out beforehand what would keep the daemon from working."""

import errno
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from flarewatch.data.errors import InputError
from flarewatch.engine import Engine
from flarewatch.service.http import serving
from flarewatch.service.kafka.probe import probe
from flarewatch.service.maintenance import count_saved
from flarewatch.service.metrics import Monitor
from flarewatch.service.setup import load_setup


def check(path: Path) -> Iterator[str]:
    """One line for each thing that is in order; InputError at the first that is not."""
    config, model, baselines = setup = load_setup(path)
    Engine(config, model, baselines)
    yield f"configuration: {path}"
    if model is None:
        yield "model: none, so events must carry an energy"
    else:
        yield f"model: {model.id}, with the features {', '.join(model.features)}"
    if model is not None and model.response(None).kind != "area":
        for name, target in config.targets.items():
            if target.baseline is not None and target.baseline.rate is None:
                yield (
                    f"baseline: that of {name} is a flux and the model has no effective area, "
                    "so its events will be refused unless their runs bring a response"
                )
    if baselines is not None:
        yield f"baselines: {len(baselines)} streams"
    if config.output is not None:
        check_writable(config.output)
        yield f"output: {config.output} is writable"
    try:
        with serving(config.metrics, Monitor(), None):
            yield f"metrics: {config.metrics.listen} is free"
    except InputError as error:
        if getattr(error.__cause__, "errno", None) != errno.EADDRINUSE:
            raise
        yield f"metrics: {config.metrics.listen} is in use, as it is while the daemon runs"
    if config.watch is None:
        yield from probe(config.kafka)
    elif config.watch.is_dir() and os.access(config.watch, os.R_OK | os.X_OK):
        yield f"watch: {config.watch} is readable"
    else:
        raise InputError(f"{config.watch}: not a readable folder. Check `watch`.")
    yield f"state: {count_saved(setup)} saved stream(s) open"


def check_writable(folder: Path, may_be_full: bool = False) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
            trial.write(b"\n")
    except OSError as error:
        if may_be_full and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return
        raise InputError(
            f"{folder}: cannot be written: {error.strerror}. "
            "Check `output`, its permissions and the free space."
        ) from error
