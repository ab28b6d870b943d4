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
    tables: Annotated[list[Path], Argument(metavar="FILE...", help="Event tables or DL3 runs.")],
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
    energy_unit: Annotated[
        str | None, Option(metavar="UNIT", help="Default: the heading's, or TeV.")
    ] = None,
    features: Annotated[
        str | None, Option(metavar="A,B", help="Default: their image parameters.")
    ] = None,
    method: Annotated[Method, Option(help="csea and dsea need --train.")] = Method.likelihood,
    target: Annotated[
        str | None, Option(metavar="NAME", help="Which source, where the runs show several.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Also draw it, as PNG, PDF or SVG.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="TOML", help="Gamma cut, alpha and columns.")
    ] = None,
) -> None:
    """Unfold the energy spectrum of a table of events, or of one source in DL3 runs."""
    import msgspec

    from flarewatch.config import load_config
    from flarewatch.io.files import replacing
    from flarewatch.workflows.unfold_files import Simulated, unfold_files

    settings = load_config(config)
    _check_files([*tables, model or settings.model, train, config], output, plot)
    names = [name.strip() for name in (features or "").split(",") if name.strip()]
    if model and train:
        raise InputError("give either --model MODEL, or --train TABLE with --energy-column NAME.")
    if names and not train:
        raise InputError("a model's features are fixed. Leave out --features, or give --train.")
    if train and not energy_column:
        raise InputError(f"{train}: name its column of true energies with --energy-column.")
    simulated = Simulated(train, energy_column or "", energy_unit, names) if train else None
    spectrum, notes = unfold_files(tables, method.value, model or simulated, target, settings)

    with replacing(output) as draft:
        draft.write_bytes(msgspec.json.encode(spectrum) + b"\n")
        if plot:
            from flarewatch.workflows.spectrum_plot import plot_spectrum

            with replacing(plot) as figure:
                plot_spectrum(spectrum, figure)

    summary = spectrum.note or f"unfolded by {method}"
    print(f"Wrote {output}: {spectrum.n_on} ON and {spectrum.n_off} OFF events, {summary}.")
    for note in (*notes, *(f"Warning: {flaw}." for flaw in spectrum.quality)):
        print(note)


def _check_files(inputs: list[Path | None], output: Path, plot: Path | None) -> None:
    if plot and plot.suffix.lower() not in PLOT_FORMATS:
        raise InputError(f"{plot}: is no kind of figure. End it in {', '.join(PLOT_FORMATS)}.")
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, (output, plot)):
        if path.resolve() in taken:
            raise InputError(f"{path}: is named twice, and would be overwritten. Choose another.")
        taken.add(path.resolve())
