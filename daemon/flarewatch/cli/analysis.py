"""`replay` and `baseline`."""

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


@commands.command()
def baseline(
    files: Files,
    output: Annotated[Path, Option("--output", "-o", metavar="JSON", help="The file to write.")],
    model: ModelFile = None,
    config: ConfigFile = None,
) -> None:
    """Measure each target's baseline from quiet data."""
    from flarewatch.workflows.archive import measure_files

    settings = _settings(config, model=model)
    if output.resolve() in [path.resolve() for path in (*files, settings.model, config) if path]:
        raise InputError(f"{output}: is an input, and would be overwritten. Choose another -o.")
    measure_files(files, settings, output)


@commands.command()
def replay(
    files: Files,
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The results folder.")],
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
) -> None:
    """Search recorded events for flares, as the daemon would have."""
    from flarewatch.workflows.archive import replay_files

    replay_files(
        files, _settings(config, model=model, baseline=baseline), out, contributions, notify
    )


def _settings(config: Path | None, **options: Path | None) -> "Config":
    """Options override the configuration file."""
    from msgspec.structs import replace

    from flarewatch.config import load_config

    return replace(load_config(config), **{key: path for key, path in options.items() if path})
