"""`replay`, `baseline` and `sources`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from flarewatch.data.errors import InputError

if TYPE_CHECKING:
    from flarewatch.config import Config

commands = typer.Typer()

Files = Annotated[
    list[Path], Argument(metavar="FILE...", help="DL3 FITS files, event tables, or their folders.")
]
ModelFile = Annotated[
    Path | None, Option("--model", metavar="MODEL", help="Scores events by image parameters.")
]
ConfigFile = Annotated[
    Path | None, Option("--config", metavar="TOML", help="Every setting has a default.")
]
Targets = Annotated[
    list[str] | None,
    Option("--target", metavar="NAME", help="Only this source, in any spelling. May be repeated."),
]
Since = Annotated[
    str | None, Option(metavar="TIME", help="Only data from then on: ISO 8601 (UTC) or an MJD.")
]
Until = Annotated[str | None, Option(metavar="TIME", help="Only data before then.")]


@commands.command()
def baseline(
    files: Files,
    output: Annotated[Path, Option("--output", "-o", metavar="JSON", help="The file to write.")],
    model: ModelFile = None,
    config: ConfigFile = None,
    target: Targets = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Measure each target's baseline from quiet data."""
    from flarewatch.workflows.archive import Inputs, measure_files

    settings = _settings(config, model=model)
    if output.resolve() in [path.resolve() for path in (*files, settings.model, config) if path]:
        raise InputError(f"{output}: is an input, and would be overwritten. Choose another -o.")
    measure_files(Inputs(files, settings, bool(model), target or (), since, until), output)


@commands.command()
def replay(
    files: Files,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="DIR", help="The results folder.")
    ] = None,
    resume: Annotated[
        Path | None,
        Option(metavar="DIR", help="Carry on from these results; without --out, add to them."),
    ] = None,
    target: Targets = None,
    since: Since = None,
    until: Until = None,
    model: ModelFile = None,
    config: ConfigFile = None,
    baseline: Annotated[
        Path | None, Option(metavar="JSON", help="Baselines that `baseline` or `replay` wrote.")
    ] = None,
    contributions: Annotated[
        bool, Option("--contributions", help="Also write each event's contribution, as Parquet.")
    ] = False,
    notify: Annotated[
        bool, Option("--notify", help="Send the alerts to the webhook, marked as archival.")
    ] = False,
    jobs: Annotated[
        int | None, Option(min=1, metavar="N", help="Processes to use; by default, one a core.")
    ] = None,
) -> None:
    """Search recorded events for flares, as the daemon would have."""
    if (out := out or resume) is None:
        raise InputError("there is no folder for the results. Give --out DIR.")
    from flarewatch.workflows.archive import Inputs, replay_files
    from flarewatch.workflows.replay_workers import usable_cores

    settings = _settings(config, model=model, baseline=baseline)
    inputs = Inputs(files, settings, bool(model), target or (), since, until)
    jobs = jobs or usable_cores()
    replay_files(inputs, out, resume, contributions=contributions, notify=notify, jobs=jobs)


@commands.command()
def sources(
    name: Annotated[
        list[str] | None, Argument(metavar="[NAME]", help="In any spelling; without it, a list.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Show what is assumed of a source: its position, names and quiet spectrum."""
    from flarewatch.workflows.sources import describe_source, list_sources

    settings = _settings(config)
    print(describe_source(" ".join(name), settings) if name else list_sources(settings))


def _settings(config: Path | None, **options: Path | None) -> Config:
    """Options override the configuration file."""
    from msgspec.structs import replace

    from flarewatch.config import load_config

    return replace(load_config(config), **{key: path for key, path in options.items() if path})
