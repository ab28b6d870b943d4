"""The command line. Each command imports its machinery only when called, to keep --help quick."""

import atexit
import gc
import io
import sys

import click

from flarewatch.cli import analysis, reporting, service, stacking, training, unfolding
from flarewatch.data.errors import InputError

app = click.Group(
    commands=[
        *(analysis.replay, analysis.baseline, analysis.sources, stacking.stack),
        *(reporting.demo, reporting.report, reporting.test_alert, training.train, unfolding.unfold),
        *(service.run, service.check, service.publish),
        *(service.streams, service.backup, service.restore),
    ],
    help="Continuous gamma-ray spectra and flare alerts for Cherenkov telescopes.",
    context_settings={"max_content_width": 100},
)


def main() -> None:
    # Spare a short command the search for cycles in the libraries, as they load and at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Once glibc has freed so large a block, it keeps the memory of numpy's temporary arrays for
    # the next ones. Else it hands each back, and faults its pages in again.
    bytes(16 << 20)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a target's name may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="flarewatch")
    except InputError as error:
        print(f"flarewatch: {error}", file=sys.stderr)
        sys.exit(2)
