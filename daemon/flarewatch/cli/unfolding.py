"""`unfold`."""

from collections.abc import Sequence
from pathlib import Path

import click

from flarewatch.cli import options
from flarewatch.data.errors import InputError

METHODS = ("likelihood", "contributions", "csea", "dsea", "ibu", "run")
PLOT_FORMATS = (".png", ".pdf", ".svg")


@click.command()
@options.inputs("tables", "FILE...", "Event tables or DL3 runs.")
@options.output("SPECTRUM.json")
@options.file("--model", metavar="MODEL", help="From `flarewatch train`.")
@options.file("--train", metavar="TABLE", help="Simulated gamma rays, instead of a model.")
@click.option("--energy-column", metavar="NAME", help="Their column of true energies.")
@options.energy_unit
@options.features
@click.option(
    "--method",
    type=click.Choice(METHODS),
    default=METHODS[0],
    show_default=True,
    help="csea and dsea need --train.",
)
@click.option("--target", metavar="NAME", help="Which source, where the runs show several.")
@options.file("--plot", metavar="FILE", help="Also draw it, as PNG, PDF or SVG.")
@options.config("Gamma cut, alpha and columns.")
def unfold(
    tables: Sequence[Path],
    output: Path,
    model: Path | None,
    train: Path | None,
    energy_column: str | None,
    energy_unit: str | None,
    features: list[str],
    method: str,
    target: str | None,
    plot: Path | None,
    config: Path | None,
) -> None:
    """Unfold the spectrum of a table, or of a source in DL3 runs."""
    import msgspec

    from flarewatch.config import load_config
    from flarewatch.io.files import replacing
    from flarewatch.workflows.unfold_files import Simulated, unfold_files

    settings = load_config(config)
    _check_files([*tables, model or settings.model, train, config], output, plot)
    if model and train:
        raise InputError("give either --model MODEL, or --train TABLE with --energy-column NAME.")
    if features and not train:
        raise InputError("a model's features are fixed. Leave out --features, or give --train.")
    if train and not energy_column:
        raise InputError(f"{train}: name its column of true energies with --energy-column.")
    simulated = Simulated(train, energy_column or "", energy_unit, features) if train else None
    spectrum, notes = unfold_files(tables, method, model or simulated, target, settings)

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
