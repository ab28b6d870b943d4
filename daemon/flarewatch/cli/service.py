"""`publish`, `run`, `check`, and the commands on a daemon's state."""

import signal
from collections.abc import Sequence
from pathlib import Path

import click

from flarewatch.cli import options
from flarewatch.data.errors import InputError

config_file = options.config("The configuration file.", required=True)
streams = click.Group("streams", help="List, reset or forget a daemon's streams.")


@click.command()
@options.event_files
@config_file
@click.option("--speed", type=float, metavar="FACTOR", help="1 is real time. Default: unpaced.")
def publish(files: Sequence[Path], config: Path, speed: float | None) -> None:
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


@click.command()
@config_file
def run(config: Path) -> None:
    """Watch for flares in the events from Kafka, or from a folder."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    from flarewatch.service import daemon

    daemon.run(config)


@click.command()
@config_file
def check(config: Path) -> None:
    """Verify the configuration, and the files and broker it names."""
    from flarewatch.service import check as checks

    for finding in checks.check(config):
        print(f"ok  {finding}", flush=True)


@streams.command("list")
@config_file
def list_streams(config: Path) -> None:
    """Show each stream as it was last saved."""
    from flarewatch.service import maintenance

    rows = [maintenance.HEADINGS, *maintenance.list_streams(config)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths, strict=False)).rstrip())


@streams.command()
@click.argument("telescope")
@click.argument("target")
@config_file
def reset(telescope: str, target: str, config: Path) -> None:
    """Drop a stream's open runs, windows, evidence and episode. Its history stays."""
    _command(config, "reset", telescope, target)


@streams.command()
@click.argument("telescope")
@click.argument("target")
@config_file
def forget(telescope: str, target: str, config: Path) -> None:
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


@click.command()
@click.argument("file", type=Path)
@config_file
def backup(file: Path, config: Path) -> None:
    """Write a daemon's state and history into a file. The daemon may be running."""
    from flarewatch.service import maintenance

    print(f"Saved {maintenance.back_up(config, file)} stream(s) in {file}.")


@click.command()
@click.argument("file", type=Path)
@config_file
def restore(file: Path, config: Path) -> None:
    """Replace a stopped daemon's state by a backup, or a replay's."""
    from flarewatch.service import maintenance

    print(f"Restored {maintenance.restore(config, file)} stream(s).")
