"""`replay` and `baseline`."""

import typer

commands = typer.Typer()
