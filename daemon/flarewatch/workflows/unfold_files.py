"""What the `unfold` command does: it chooses the response and the way to read the events."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from csea.model import DEFAULT_REGRESSOR
from flarewatch.config import Config
from flarewatch.data.errors import InputError
from flarewatch.io.readers.paths import find_files, is_fits
from flarewatch.io.readers.tables import EventTable
from flarewatch.workflows import training, unfolding
from flarewatch.workflows.observed import read_observed
from flarewatch.workflows.training_set import read_training_set
from flarewatch.workflows.unfold_runs import sum_runs

RETRAINING_METHODS = ("csea", "dsea")


class Simulated(NamedTuple):
    """A table of simulated gamma rays, and how to read it."""

    path: Path
    energy_column: str
    energy_unit: str | None
    features: list[str]


def unfold_files(
    paths: Sequence[Path],
    method: str,
    response: Path | Simulated | None,
    target: str | None,
    config: Config,
) -> tuple[unfolding.SampleSpectrum, list[str]]:
    """The spectrum, and notes on what was left out.

    The `response` is a model's path or a simulation. Without one, DL3 runs bring their own, and
    tables take the configured model.
    """
    files, alpha = find_files(paths), config.selection.alpha
    if any(map(is_fits, files)):
        if response or method in RETRAINING_METHODS:
            raise InputError(
                f"{paths[0]}: DL3 runs have no image parameters, and bring their own response. "
                "Leave out --model and --train, and take a method other than csea and dsea."
            )
        return unfolding.unfold_runs(method, *sum_runs(files, config, None, target), None), []

    response, notes = response or config.model, []
    if isinstance(response, Simulated):
        source = response.path
        simulated = read_training_set([source], *response[1:], config)
        notes = [f"{source}: {note}" for note in simulated.notes]
        if method in RETRAINING_METHODS:
            events = read_observed(paths, list(simulated.features), config, target)
            spectrum = unfolding.unfold_by_retraining(method, simulated, source, events, alpha)
            return spectrum, notes + events.notes
        model = training.train(simulated, [source], DEFAULT_REGRESSOR, config)
    elif response is None:
        raise InputError("give either --model MODEL, or --train TABLE with --energy-column NAME.")
    elif method in RETRAINING_METHODS:
        raise InputError(
            f"{response}: --method {method} retrains on the simulated events, which a model does "
            "not hold. Give --train TABLE --energy-column NAME instead, or another method."
        )
    else:
        model = training.load_model(response)

    if any(EventTable(path, config).has_directions for path in files):
        return unfolding.unfold_runs(method, *sum_runs(files, config, model, target), model), notes
    events = read_observed(paths, model.features, config, target)
    return unfolding.unfold_with_model(method, model, events, alpha), notes + events.notes
