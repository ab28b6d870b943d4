"""`unfold`."""

import typer

commands = typer.Typer()
