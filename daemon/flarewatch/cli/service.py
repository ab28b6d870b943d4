"""`publish`, `run` and `check`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from flarewatch.data.errors import InputError

commands = typer.Typer()

ConfigPath = Annotated[Path, typer.Option(metavar="TOML", help="The configuration file.")]


@commands.command()
def publish(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    config: ConfigPath,
    speed: Annotated[
        float | None,
        typer.Option(metavar="FACTOR", help="Pace the events: 1 is real time. Default: unpaced."),
    ] = None,
) -> None:
    """Send recorded events to Kafka."""
    from flarewatch.config import load_config
    from flarewatch.io.readers import read_messages
    from flarewatch.service.kafka import publish as kafka
    from flarewatch.workflows.training import load_model

    if speed is not None and not 0 < speed < 1e9:
        raise InputError(f"--speed {speed} is out of range. Give 1 for real time, 60 for faster.")
    settings = load_config(config)
    features = () if settings.model is None else load_model(settings.model).features
    messages = read_messages(files, settings, features)
    counts = kafka.publish(kafka.paced(messages, speed) if speed else messages, settings.kafka)
    print(f"Published {sum(counts.values())} events of {len(counts)} stream(s).")


@commands.command()
def run(config: ConfigPath) -> None:
    """Watch for flares in the events from Kafka, or from a folder."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    from flarewatch.service import daemon

    daemon.run(config)


@commands.command()
def check(config: ConfigPath) -> None:
    """Verify the configuration, model, folders, broker and permissions."""
    from flarewatch.service import check as checks

    for finding in checks.check(config):
        print(f"ok  {finding}", flush=True)
