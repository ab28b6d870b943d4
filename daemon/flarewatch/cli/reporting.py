"""`demo`, `report` and `test-alert`."""

import typer

commands = typer.Typer()
