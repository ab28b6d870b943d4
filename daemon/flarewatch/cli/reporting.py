"""`demo`, `report` and `test-alert`."""

import time
from pathlib import Path

import click

from flarewatch.cli import options
from flarewatch.data.errors import InputError


@click.command()
@options.file(
    "--out", metavar="DIR", default="flarewatch-demo", show_default=True, help="For the results."
)
def demo(out: Path) -> None:
    """Simulate four nights with a flare and a burst, and watch them."""
    from flarewatch.workflows.demo import run_demo

    run_demo(out, click.echo)


@click.command()
@options.results
@click.option(
    "--figures",
    type=click.IntRange(1),
    default=24,
    show_default=True,
    metavar="N",
    help="Nights to draw; those with flares come first.",
)
def report(folder: Path, figures: int) -> None:
    """Add an HTML report, figures and flux points to results."""
    from flarewatch.report.folder import write_report

    click.echo(write_report(folder, figures))


@click.command()
@options.config("Holds the [notices] table.", required=True)
def test_alert(config: Path) -> None:
    """Send a made-up alert, marked as a test, to the webhook."""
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
    click.echo(f"The webhook took the test alert {notice.id}.")
