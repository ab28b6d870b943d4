"""The figure of one target's night, and its light curve over many nights, as PNG."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DateFormatter
from matplotlib.figure import Figure

from flarewatch.data.records import iso_time, unix_time
from flarewatch.io.observations import Observations
from flarewatch.notices.wording import duration
from flarewatch.report import spectra, timelines

STYLE = {
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlepad": 5,
    "axes.titley": 1,  # Letting matplotlib place the titles lays out every tick twice.
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "savefig.dpi": 110,
}


def night_figure(night: Observations) -> bytes:
    """A night too faint for any spectrum gets only the panels that have something to show."""
    chosen = spectra.flare_and_quiet(night)
    panels = {timelines.light_curve: 2.3, timelines.evidence: 1.2}  # and their heights in inches
    if chosen:
        panels |= {timelines.density_over_time: 1.9, timelines.distances: 1.2}
    panels[timelines.data_quality] = 0.9
    height = sum(panels.values()) + 1.5
    frame = {"top": 1 - 0.72 / height, "bottom": 0.54 / height, "hspace": 0.3}
    with _figure(height) as figure:
        title = f"{night.name}, {iso_time(night.start)[:10]}"
        figure.text(0.065, 1 - 0.29 / height, title, size=14, weight="bold", parse_math=False)
        rows = figure.subplots(
            len(panels),
            sharex=True,
            height_ratios=list(panels.values()),
            gridspec_kw=frame | {"left": 0.065, "right": 0.68 if chosen else 0.985},
        )
        for axes, draw in zip(rows, panels, strict=True):
            draw(axes, night)
            if draw is not timelines.density_over_time:
                timelines.mark_episodes(axes, night, labelled=axes is rows[0])
            timelines.legend_beside_title(axes)
        _time_axis(rows[-1], night)
        if chosen:
            side = frame | {"left": 0.765, "right": 0.985, "hspace": 0.25}
            upper, lower = figure.subplots(2, gridspec_kw=side)
            spectra.compare(upper, lower, chosen)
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


def _time_axis(axes: Axes, night: Observations) -> None:
    span, last = night.stop - night.start, night.windows[-1]
    margin = max(0.01 * span, 10)
    axes.set_xlim(*timelines.days([night.start - margin, night.stop + margin]))
    axes.xaxis.set_major_locator(AutoDateLocator(UTC, minticks=4))
    clock = "%H:%M:%S" if span < 600 else "%H:%M" if span < 86400 else "%m-%d %H:%M"
    axes.xaxis.set_major_formatter(DateFormatter(clock, UTC))
    length = duration(unix_time(last.stop) - unix_time(last.start))
    axes.set_xlabel(f"UTC; each window of {length} is drawn at its end")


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
