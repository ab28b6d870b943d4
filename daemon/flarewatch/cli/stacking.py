"""`stack`."""

from collections.abc import Sequence
from pathlib import Path

import click

from flarewatch.cli import options


@click.command()
@options.results
@click.option(
    "--by",
    type=click.Choice(("all", "run", "night", "episode")),
    default="all",
    show_default=True,
    help="Make one spectrum of each of these.",
)
@options.targets
@options.since
@options.until
@options.file("--out", "-o", metavar="DIR", help="By default, `stacked` in DIR.")
def stack(
    folder: Path,
    by: str,
    target: Sequence[str],
    since: str | None,
    until: str | None,
    out: Path | None,
) -> None:
    """Stack spectra, and export them for gammapy."""
    from flarewatch.workflows.stacking import stack_results

    stack_results(folder, out or folder / "stacked", by, target, since, until, click.echo)
