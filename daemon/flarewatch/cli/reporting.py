"""`demo`, `report` and `test-alert`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from flarewatch.data.errors import InputError

commands = typer.Typer()


@commands.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder for the results.")] = Path(
        "flarewatch-demo"
    ),
) -> None:
    """Simulate four nights with a flare and a burst, train a model, and watch them."""
    from flarewatch.workflows.demo import run_demo

    run_demo(out, typer.echo)


@commands.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Results of `replay` or `run`.")],
    figures: Annotated[
        int, typer.Option(min=1, metavar="N", help="Nights to draw; those with flares come first.")
    ] = 24,
) -> None:
    """Write an HTML report, a figure and flux points into a results folder."""
    from flarewatch.report.folder import write_report

    typer.echo(write_report(folder, figures))


@commands.command()
def test_alert(
    config: Annotated[Path, typer.Option(metavar="TOML", help="Holds the [notices] table.")],
) -> None:
    """Send a made-up alert, marked as a test, to the configured webhook."""
    from flarewatch.config import load_config
    from flarewatch.notices.example import example_alert
    from flarewatch.notices.webhook import DeliveryError, Notice, post, webhook_url

    settings = load_config(config).notices
    url = webhook_url(settings)
    if url is None:
        raise InputError(
            f"{config}: names no webhook. "
            "Set webhook, webhook_file or webhook_env under [notices]; see docs/notices.md."
        )
    alert = example_alert(time.time())
    notice = Notice(alert=alert, tense="test", created=alert.time)
    try:
        post(url, notice, settings)
    except DeliveryError as failure:
        raise InputError(
            f"{config}: the webhook did not take the test alert: {failure}. "
            "Check its URL and notices.format."
        ) from None
    typer.echo(f"The webhook took the test alert {notice.id}.")
