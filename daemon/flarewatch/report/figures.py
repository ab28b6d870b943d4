"""The figure of one target's night, and its light curve over many nights, as PNG."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC

import matplotlib.style
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DateFormatter
from matplotlib.figure import Figure

from flarewatch.notices.wording import duration
from flarewatch.records import iso_time, unix_time
from flarewatch.report import spectra, timelines
from flarewatch.report.nights import Observations

STYLE = {
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlepad": 5,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "savefig.dpi": 110,
}


def night_figure(night: Observations) -> bytes:
    with _figure(height=9) as figure:
        title = f"{night.name}, {iso_time(night.start)[:10]}"
        figure.text(0.065, 0.968, title, size=14, weight="bold", parse_math=False)
        rows = figure.subplots(
            5,
            sharex=True,
            height_ratios=[2.3, 1.2, 1.9, 1.2, 0.9],
            gridspec_kw={"left": 0.065, "right": 0.68, "top": 0.92, "bottom": 0.06, "hspace": 0.3},
        )
        timelines.light_curve(rows[0], night)
        timelines.evidence(rows[1], night)
        timelines.density_over_time(rows[2], night)
        timelines.distances(rows[3], night)
        timelines.data_quality(rows[4], night)
        for axes in (rows[0], rows[1], rows[3]):
            timelines.mark_episodes(axes, night, labelled=axes is rows[0])
        for axes in (rows[0], rows[1], rows[3], rows[4]):
            timelines.legend_beside_title(axes)

        last = night.windows[-1]
        length = duration(unix_time(last.stop) - unix_time(last.start))
        margin = max(0.01 * (night.stop - night.start), 10)
        rows[4].set_xlim(*timelines.days([night.start - margin, night.stop + margin]))
        rows[4].xaxis.set_major_locator(AutoDateLocator(UTC, minticks=4))
        brief = night.stop - night.start < 600
        rows[4].xaxis.set_major_formatter(DateFormatter("%H:%M:%S" if brief else "%H:%M", UTC))
        rows[4].set_xlabel(f"UTC; each window of {length} is drawn at its end")

        upper, lower = figure.subplots(
            2, gridspec_kw={"left": 0.765, "right": 0.985, "top": 0.92, "bottom": 0.06}
        )
        spectra.compare(upper, lower, night)
        return _png(figure)


def long_term_figure(target: Observations) -> bytes:
    with _figure(height=2.8) as figure:
        axes = figure.subplots(gridspec_kw={"left": 0.065, "right": 0.985, "bottom": 0.16})
        timelines.long_term_light_curve(axes, target)
        timelines.mark_episodes(axes, target, labelled=False)
        timelines.legend_beside_title(axes)
        locator = AutoDateLocator(UTC)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, UTC))
        return _png(figure)


@contextmanager
def _figure(height: float) -> Iterator[Figure]:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # A name in a script that the font lacks is still right in the page's own heading.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure(figsize=(12, height))


def _png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()
