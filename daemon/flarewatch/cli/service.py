"""`publish`, `run` and `check`."""

import typer

commands = typer.Typer()
