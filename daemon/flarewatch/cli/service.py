"""`publish`, `run`, `check`, and the commands on a daemon's state."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from flarewatch.data.errors import InputError

commands = typer.Typer()
streams = typer.Typer(help="List, reset or forget a daemon's streams.", no_args_is_help=True)
commands.add_typer(streams, name="streams")

ConfigPath = Annotated[Path, typer.Option(metavar="TOML", help="The configuration file.")]
Telescope = Annotated[str, typer.Argument(metavar="TELESCOPE")]
Target = Annotated[str, typer.Argument(metavar="TARGET")]
Backup = Annotated[Path, typer.Argument(metavar="FILE")]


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


@streams.command("list")
def list_streams(config: ConfigPath) -> None:
    """Show each stream as it was last saved."""
    from flarewatch.service import maintenance

    rows = [maintenance.HEADINGS, *maintenance.list_streams(config)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths, strict=False)).rstrip())


@streams.command()
def reset(telescope: Telescope, target: Target, config: ConfigPath) -> None:
    """Drop a stream's open runs, windows, evidence and episode. Its history stays."""
    _command(config, "reset", telescope, target)


@streams.command()
def forget(telescope: Telescope, target: Target, config: ConfigPath) -> None:
    """Remove a stream and its history. Its published records stay."""
    _command(config, "forget", telescope, target)


def _command(config: Path, verb: str, telescope: str, target: str) -> None:
    from flarewatch.data.messages import StreamKey
    from flarewatch.data.names import stream_name
    from flarewatch.service import maintenance
    from flarewatch.service.commands import Forget, Reset

    kind = Reset if verb == "reset" else Forget
    stream = maintenance.send(config, kind, StreamKey(telescope, target))
    print(f"The daemon will {verb} {stream_name(*stream)} when it reads this command.")


@commands.command()
def backup(file: Backup, config: ConfigPath) -> None:
    """Write a daemon's state and history into a file. The daemon may be running."""
    from flarewatch.service import maintenance

    print(f"Saved {maintenance.back_up(config, file)} stream(s) in {file}.")


@commands.command()
def restore(file: Backup, config: ConfigPath) -> None:
    """Replace a stopped daemon's state by a backup, or by the state of a replay."""
    from flarewatch.service import maintenance

    print(f"Restored {maintenance.restore(config, file)} stream(s).")
