"""`replay`, `baseline` and `sources`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flarewatch.cli import options
from flarewatch.data.errors import InputError

if TYPE_CHECKING:
    from flarewatch.config import Config

model_file = options.file("--model", metavar="MODEL", help="Scores events by image parameters.")
config_file = options.config("Every setting has a default.")


@click.command()
@options.event_files
@options.output("JSON")
@model_file
@config_file
@options.targets
@options.since
@options.until
def baseline(
    files: Sequence[Path],
    output: Path,
    model: Path | None,
    config: Path | None,
    target: Sequence[str],
    since: str | None,
    until: str | None,
) -> None:
    """Measure each target's baseline from quiet data."""
    from flarewatch.workflows.archive import Inputs, measure_files

    settings = _settings(config, model=model)
    if output.resolve() in [path.resolve() for path in (*files, settings.model, config) if path]:
        raise InputError(f"{output}: is an input, and would be overwritten. Choose another -o.")
    measure_files(Inputs(files, settings, bool(model), target, since, until), output)


@click.command()
@options.event_files
@options.file("--out", "-o", metavar="DIR", help="The results folder.")
@options.file(
    "--resume", metavar="DIR", help="Carry on from these results; without --out, in them."
)
@options.targets
@options.since
@options.until
@model_file
@config_file
@options.file("--baseline", metavar="JSON", help="Baselines that `baseline` or `replay` wrote.")
@click.option("--contributions", is_flag=True, help="Also write each event's, as Parquet.")
@click.option("--notify", is_flag=True, help="Send the alerts to the webhook, marked as archival.")
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Processes; default: one a core.")
def replay(
    files: Sequence[Path],
    out: Path | None,
    resume: Path | None,
    target: Sequence[str],
    since: str | None,
    until: str | None,
    model: Path | None,
    config: Path | None,
    baseline: Path | None,
    contributions: bool,
    notify: bool,
    jobs: int | None,
) -> None:
    """Search recorded events for flares, as the daemon would have."""
    if (out := out or resume) is None:
        raise InputError("there is no folder for the results. Give --out DIR.")
    from flarewatch.workflows.archive import Inputs, replay_files
    from flarewatch.workflows.replay_workers import usable_cores

    settings = _settings(config, model=model, baseline=baseline)
    inputs = Inputs(files, settings, bool(model), target, since, until)
    jobs = jobs or usable_cores()
    replay_files(inputs, out, resume, contributions=contributions, notify=notify, jobs=jobs)


@click.command()
@click.argument("name", nargs=-1, metavar="[NAME]", help="In any spelling; without it, a list.")
@config_file
def sources(name: Sequence[str], config: Path | None) -> None:
    """Show a source's position, names and assumed quiet spectrum."""
    from flarewatch.workflows.sources import describe_source, list_sources

    settings = _settings(config)
    print(describe_source(" ".join(name), settings) if name else list_sources(settings))


def _settings(config: Path | None, **given: Path | None) -> Config:
    """Options override the configuration file."""
    from msgspec.structs import replace

    from flarewatch.config import load_config

    return replace(load_config(config), **{key: path for key, path in given.items() if path})
