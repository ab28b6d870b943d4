"""`train`."""

from collections.abc import Sequence
from pathlib import Path

import click

from flarewatch.cli import options


@click.command()
@options.inputs("tables", "TABLE...", "Simulated gamma rays.")
@click.option("--energy-column", metavar="NAME", required=True, help="That of the true energies.")
@options.output("MODEL")
@options.energy_unit
@options.features
@click.option(
    "--regressor", metavar="NAME", default="mlp", help="mlp (default), forest or mondrian."
)
@options.file("--observed", metavar="TABLE", help="Fit the regressor to these events' spectrum.")
@options.config("Gamma cut, columns and thrown numbers.")
def train(
    tables: Sequence[Path],
    energy_column: str,
    output: Path,
    energy_unit: str | None,
    features: list[str],
    regressor: str,
    observed: Path | None,
    config: Path | None,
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
    events = read_training_set(tables, energy_column, energy_unit, features, settings)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Training")

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and done < total:
                click.echo(f"Training: fit {done + 1} of {total}", err=True)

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
    if events.simulation.index is None:
        print(
            f"The simulation is taken to have a spectral index of {about.index}. If it has "
            "another, set `index` under [simulation]: measured indices are off by the difference."
        )
    for note in (*events.notes, *about.notes):
        print(note)
