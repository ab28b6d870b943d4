"""`train`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

commands = typer.Typer()


@commands.command()
def train(
    tables: Annotated[list[Path], Argument(metavar="TABLE...", help="Simulated gamma rays.")],
    energy_column: Annotated[str, Option(metavar="NAME", help="The column of true energies.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    energy_unit: Annotated[
        str | None, Option(metavar="UNIT", help="Default: the heading's, or TeV.")
    ] = None,
    features: Annotated[
        str | None, Option(metavar="A,B", help="Default: the table's image parameters.")
    ] = None,
    regressor: Annotated[str, Option(metavar="NAME", help="mlp, forest or mondrian.")] = "mlp",
    observed: Annotated[
        Path | None, Option(metavar="TABLE", help="Fit the regressor to these events' spectrum.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="TOML", help="Gamma cut, columns and thrown numbers.")
    ] = None,
) -> None:
    """Train a model on simulated gamma rays."""
    from rich.console import Console
    from rich.progress import Progress

    from csea.model import REGRESSORS
    from flarewatch.config import load_config
    from flarewatch.data.errors import InputError
    from flarewatch.io.files import replacing
    from flarewatch.workflows import training
    from flarewatch.workflows.training_set import read_training_set

    if regressor not in REGRESSORS:
        raise InputError(
            f"--regressor {regressor} is unknown. Choose from {', '.join(REGRESSORS)}."
        )
    if output.resolve() in [path.resolve() for path in (*tables, observed, config) if path]:
        raise InputError(f"{output}: is an input, and would be overwritten. Choose another -o.")
    settings = load_config(config)
    names = [name.strip() for name in (features or "").split(",") if name.strip()]
    events = read_training_set(tables, energy_column, energy_unit, names, settings)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Training")

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and done < total:
                typer.echo(f"Training: fit {done + 1} of {total}", err=True)

        model = training.train(events, tables, regressor, settings, observed, show)
    with replacing(output) as draft:
        model.save(draft)

    about, zenith = model.description, model.zenith_range
    print(f"Wrote {output}: model {model.id}, {about.regressor}, from {about.events} events.")
    print(f"Features: {', '.join(model.features)}")
    print(f"Energy resolution: {about.resolution:.3f} (out-of-sample RMS error in log10 E)")
    if zenith:
        print(f"The response follows the zenith angle from {zenith[0]:.0f} to {zenith[1]:.0f} deg.")
    if about.kind != "area":
        print("No effective area, so no fluxes: that needs [simulation] in the configuration.")
    for note in (*events.notes, *about.notes):
        print(note)
