"""`stack`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from flarewatch.cli.analysis import Since, Targets, Until

commands = typer.Typer()


class Grouping(StrEnum):
    ALL = "all"
    RUN = "run"
    NIGHT = "night"
    EPISODE = "episode"


@commands.command()
def stack(
    folder: Annotated[Path, Argument(metavar="DIR", help="Results of `replay` or `run`.")],
    by: Annotated[Grouping, Option(help="Make one spectrum of each of these.")] = Grouping.ALL,
    target: Targets = None,
    since: Since = None,
    until: Until = None,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="DIR", help="By default, `stacked` in DIR.")
    ] = None,
) -> None:
    """Stack spectra, and export their points, counts and responses for gammapy."""
    from flarewatch.workflows.stacking import stack_results

    stack_results(folder, out or folder / "stacked", by, target or (), since, until, typer.echo)
