"""From simulated gamma rays to a model file, and back from the file."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from csea import grid
from csea.arrays import Floats
from csea.model import Model, ModelError, Thrown
from flarewatch.config import Config
from flarewatch.data.errors import InputError
from flarewatch.io.readers.paths import named

if TYPE_CHECKING:  # Loading a model needs no reader of tables.
    from flarewatch.workflows.training_set import TrainingSet

MIN_OBSERVED_EXCESS = 30
MIN_WEIGHT = 0.05
"""However CSEA re-weights, the regressor must still know the energies at which a flare may come."""


def load_model(path: Path) -> Model:
    try:
        return Model.load(path)
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. Check the model's path, or make it with `flarewatch train`."
        ) from error
    except ModelError as error:
        raise InputError(f"{path}: {error}.") from error


def train(
    events: TrainingSet,
    source: Sequence[Path],
    regressor: str,
    config: Config,
    observed: Path | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Model:
    """With an `observed` table, the regressor is weighted to that table's spectrum by CSEA."""
    from csea.model import train_model

    simulation = events.simulation
    thrown = {field.name: getattr(simulation, field.name) for field in dataclasses.fields(Thrown)}
    try:
        return train_model(
            events.features,
            events.log10_energy,
            zenith=events.zenith,
            thrown=Thrown(**thrown) if simulation.events else None,
            index=grid.TYPICAL_INDEX if simulation.index is None else simulation.index,
            regressor=regressor,
            event_weight=events.weight,
            on_radius=events.on_radius,
            sample_weight=_csea_weights(events, observed, regressor, config) if observed else None,
            read_zenith=events.read_zenith,
            zenith_distribution=simulation.zenith_distribution,
            progress=progress,
        )
    except ModelError as error:
        raise InputError(f"{named(source)}: {error}.") from error


def _csea_weights(events: TrainingSet, observed: Path, regressor: str, config: Config) -> Floats:
    """The weights that give the training events the spectrum of the `observed` ones."""
    from csea import CSEA
    from csea.model.folds import MAX_FITTED_EVENTS
    from csea.model.training import make_regressor, usable_events
    from csea.unfolding import NoSignal
    from flarewatch.workflows.observed import read_observed

    sample = read_observed([observed], list(events.features), config)
    usable = usable_events(events.features, events.log10_energy, events.zenith, events.weight)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(usable))[:MAX_FITTED_EVENTS]
    simulated, true = (
        np.column_stack(list(events.features.values()))[rows],
        events.log10_energy[rows],
    )
    seen = np.column_stack(list(sample.features.values()))
    if events.read_zenith and events.zenith is not None and sample.zenith is not None:
        simulated = np.column_stack([simulated, events.zenith[rows]])
        seen = np.column_stack(
            [seen, np.nan_to_num(sample.zenith, nan=float(np.nanmedian(sample.zenith)))]
        )
    no_signal = InputError(
        f"{observed}: too few events stand above the background for a spectrum. "
        "Give more data, or leave out --observed."
    )
    if sample.on.sum() - config.selection.alpha * np.sum(~sample.on) < MIN_OBSERVED_EXCESS:
        raise no_signal
    unfolder = CSEA(make_regressor(regressor), prior="training", random_state=0)
    given = np.ones(len(rows)) if events.weight is None else events.weight[rows]
    unfolder.fit(simulated, true, given)
    try:
        result = unfolder.unfold(
            seen[sample.on], background=seen[~sample.on], alpha=config.selection.alpha
        )
    except NoSignal as error:
        raise no_signal from error
    assert result.training_weights is not None
    # CSEA's factor on the given weights depends on the true energy alone.
    factor = result.training_weights / given * given.mean()
    order = np.argsort(true)
    weights = np.interp(events.log10_energy, true[order], factor[order])
    return np.maximum(weights, MIN_WEIGHT)
