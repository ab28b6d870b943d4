"""`unfold`."""

from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from flarewatch.data.errors import InputError

commands = typer.Typer()

PLOT_FORMATS = (".png", ".pdf", ".svg")


class Method(StrEnum):
    likelihood = auto()
    contributions = auto()
    csea = auto()
    dsea = auto()
    ibu = auto()
    run = auto()


@commands.command()
def unfold(
    tables: Annotated[list[Path], Argument(metavar="TABLE...", help="Observed events.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="SPECTRUM.json", help="The file to write.")
    ],
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="From `flarewatch train`.")
    ] = None,
    train: Annotated[
        Path | None, Option(metavar="TABLE", help="Simulated gamma rays, instead of a model.")
    ] = None,
    energy_column: Annotated[
        str | None, Option(metavar="NAME", help="Their column of true energies.")
    ] = None,
    energy_unit: Annotated[str, Option(metavar="UNIT", help="Such as GeV.")] = "TeV",
    features: Annotated[
        str | None, Option(metavar="A,B", help="Default: their image parameters.")
    ] = None,
    method: Annotated[Method, Option(help="csea and dsea need --train.")] = Method.likelihood,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Also draw it, as PNG, PDF or SVG.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="TOML", help="Gamma cut, alpha and columns.")
    ] = None,
) -> None:
    """Unfold the energy spectrum of a table of events."""
    import msgspec

    from csea.model import DEFAULT_REGRESSOR
    from flarewatch.config import load_config
    from flarewatch.io.files import replacing
    from flarewatch.workflows import training, unfolding
    from flarewatch.workflows.observed import read_observed

    settings = load_config(config)
    model = model or (None if train else settings.model)
    _check_files([*tables, model, train, config], output, plot)
    retrains, alpha = method in (Method.csea, Method.dsea), settings.selection.alpha

    notes = []
    if train and not model:
        if not energy_column:
            raise InputError(f"{train}: name its column of true energies with --energy-column.")
        names = [name.strip() for name in (features or "").split(",") if name.strip()]
        simulated = training.read_training_set([train], energy_column, energy_unit, names, settings)
        events = read_observed(tables, list(simulated.features), settings)
        notes = [f"{train}: {note}" for note in simulated.notes]
        if retrains:
            spectrum = unfolding.unfold_by_retraining(method.value, simulated, train, events, alpha)
        else:
            trained = training.train(simulated, [train], DEFAULT_REGRESSOR, settings)
            spectrum = unfolding.unfold_with_model(method.value, trained, events, alpha)
    elif model and not train:
        if retrains:
            raise InputError(
                f"{model}: --method {method} retrains on the simulated events, which a model does "
                "not hold. Give --train TABLE --energy-column NAME instead, or another method."
            )
        if features:
            raise InputError(f"{model}: a model's features are fixed. Leave out --features.")
        retained = training.load_model(model)
        events = read_observed(tables, retained.features, settings)
        spectrum = unfolding.unfold_with_model(method.value, retained, events, alpha)
    else:
        raise InputError("give either --model MODEL, or --train TABLE with --energy-column NAME.")

    with replacing(output) as draft:
        draft.write_bytes(msgspec.json.encode(spectrum) + b"\n")
        if plot:
            from flarewatch.workflows.spectrum_plot import plot_spectrum

            with replacing(plot) as figure:
                plot_spectrum(spectrum, figure)

    summary = spectrum.note or f"unfolded by {method}"
    print(f"Wrote {output}: {spectrum.n_on} ON and {spectrum.n_off} OFF events, {summary}.")
    for note in (*notes, *events.notes, *(f"Warning: {flaw}." for flaw in spectrum.quality)):
        print(note)


def _check_files(inputs: list[Path | None], output: Path, plot: Path | None) -> None:
    if plot and plot.suffix.lower() not in PLOT_FORMATS:
        raise InputError(f"{plot}: is no kind of figure. End it in {', '.join(PLOT_FORMATS)}.")
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, (output, plot)):
        if path.resolve() in taken:
            raise InputError(f"{path}: is named twice, and would be overwritten. Choose another.")
        taken.add(path.resolve())
