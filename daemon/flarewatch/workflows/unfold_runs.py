"""One source's counts and exposure, summed over runs by the engine, for `unfold`."""

from collections.abc import Sequence
from pathlib import Path

from csea.model import Model
from flarewatch.config import Config
from flarewatch.config.targets import catalogue_for
from flarewatch.data.errors import InputError
from flarewatch.engine import Engine
from flarewatch.engine.accumulation import Accumulation
from flarewatch.engine.dataset import OnOffDataset, total
from flarewatch.io.readers import read_messages


def sum_runs(
    files: Sequence[Path], config: Config, model: Model | None, target: str | None
) -> tuple[str, OnOffDataset]:
    """The source's name and its data.

    Without a `target` it is the one that the runs name, or else the one known source in the field.
    """
    engine, catalogue = Engine(config, model, sum_only=True), catalogue_for(config.targets)
    identity = catalogue.identity
    named = set()
    for message in read_messages(files, config, model.features if model else ()):
        engine.process(message)
        named.add(identity(message.stream.target))
    engine.finish()
    sources: dict[str, list[OnOffDataset]] = {}
    for key, analysis in engine.analyses.items():
        if isinstance(analysis, Accumulation) and analysis.everything is not None:
            sources.setdefault(key.target, []).append(analysis.everything)
    if not sources:
        raise InputError(f"{files[0]}: no run has usable live time. See why with `replay`.")
    chosen = [
        name for name in sources if identity(name) in ({identity(target)} if target else named)
    ]
    if not chosen and not target:
        chosen = [name for name in sources if catalogue.named(name)] or list(sources)
    if len(chosen) != 1:
        raise InputError(
            f"{files[0]}: the runs show {', '.join(sorted(sources))}. Name one with --target."
        )
    datasets = sources[chosen[0]]
    if len({dataset.conditions.cells for dataset in datasets}) > 1:
        raise InputError(f"{files[0]}: only some runs have a response of their own. Give one kind.")
    return chosen[0], total(datasets)
