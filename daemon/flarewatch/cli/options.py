"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

type Command = Callable[..., None]


def file(*names: str, metavar: str, help: str, **more: Any) -> Callable[[Command], Command]:
    """An option that names a file or a folder."""
    return click.option(*names, type=Path, metavar=metavar, help=help, **more)


def output(metavar: str) -> Callable[[Command], Command]:
    return file("--output", "-o", metavar=metavar, help="The file to write.", required=True)


def config(help: str, required: bool = False) -> Callable[[Command], Command]:
    return file("--config", metavar="TOML", help=help, required=required)


def inputs(name: str, metavar: str, help: str) -> Callable[[Command], Command]:
    return click.argument(name, type=Path, nargs=-1, required=True, metavar=metavar, help=help)


results = click.argument("folder", type=Path, metavar="DIR", help="Results of `replay` or `run`.")
event_files = inputs("files", "FILE...", "DL3 FITS files, event tables, or their folders.")
targets = click.option(
    "--target", multiple=True, metavar="NAME", help="Only this source, in any spelling. Repeatable."
)
since = click.option("--since", metavar="TIME", help="Only data from then on: ISO 8601 or an MJD.")
until = click.option("--until", metavar="TIME", help="Only data before then. Times are UTC.")
energy_unit = click.option("--energy-unit", metavar="UNIT", help="Default: the heading's, or TeV.")
features = click.option(
    "--features",
    metavar="A,B",
    default="",
    callback=lambda _, __, names: [name.strip() for name in names.split(",") if name.strip()],
    help="Default: the simulation's image parameters.",
)
