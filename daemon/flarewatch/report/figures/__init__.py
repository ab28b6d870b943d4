"""The report's figures, each a matplotlib `Figure` that belongs to no window."""

from collections.abc import Callable

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flarewatch.data.records import SkyMap, ThetaSquared
from flarewatch.io.observations import Observations
from flarewatch.report.figures import lightcurves, sky, spectra, timelines
from flarewatch.report.figures.style import legend_above, margins, new_figure, png
from flarewatch.report.sources import Source

__all__ = [
    "index_figure",
    "light_curve_figure",
    "long_term_figure",
    "night_figure",
    "png",
    "sky_map_figure",
    "spectrum_figure",
    "theta_squared_figure",
]

WIDE, SQUARE = (5.6, 3.4), (4.1, 3.4)
"""Sizes in inches, at which the text can still be read on a phone."""

Panel = Callable[[Axes, Observations], None]


def night_figure(night: Observations) -> Figure:
    """All of a night at a glance. It gets only the panels that have something to show."""
    panels = _panels(night)
    chosen, fitted = spectra.peak_and_quiet(night), len(spectra.fitted_windows(night)) > 1
    with new_figure(12, max(sum(panels.values()) + 1.5, 5.5 if chosen else 0)) as figure:
        top = 1 - 0.29 / figure.get_figheight()
        title = f"{night.name}, {night.date}"
        figure.text(0.065, top, title, size=14, weight="bold", parse_math=False)
        rows = figure.subplots(
            len(panels),
            sharex=True,
            squeeze=False,
            height_ratios=list(panels.values()),
            gridspec_kw=margins(figure, 0.78, 3.9 if chosen else 0.2, 0.72) | {"hspace": 0.32},
        )[:, 0]
        for axes, draw in zip(rows, panels, strict=True):
            draw(axes, night)
            if draw is not timelines.density_over_time:
                lightcurves.shade_episodes(axes, night.episodes)
            legend_above(axes)
        lightcurves.mark_alerts(rows[0], night)
        timelines.time_axis(rows[-1], night, most_ticks=9)
        if chosen:
            side = margins(figure, 9.05, 0.15, 0.72) | {"hspace": 0.25}
            column = figure.subplots(1 + fitted, squeeze=False, gridspec_kw=side)[:, 0]
            spectra.spectra(column[0], chosen)
            if fitted:
                spectra.index_against_flux(column[1], night)
        return figure


def light_curve_figure(night: Observations) -> Figure:
    with new_figure(*WIDE) as figure:
        axes = figure.subplots(gridspec_kw=margins(figure))
        lightcurves.night_light_curve(axes, night)
        lightcurves.shade_episodes(axes, night.episodes)
        lightcurves.mark_alerts(axes, night)
        timelines.time_axis(axes, night, most_ticks=7)
        legend_above(axes)
        return figure


def long_term_figure(source: Source) -> Figure:
    with new_figure(*WIDE) as figure:
        rows = (len(source.streams) + 4) // 3 if len(source.streams) > 1 else 1
        axes = figure.subplots(gridspec_kw=margins(figure, top=0.14 + 0.18 * rows))
        lightcurves.long_term_light_curve(axes, source)
        legend_above(axes, columns=3)
        return figure


def spectrum_figure(night: Observations) -> Figure:
    """For a night in which `spectra.peak_and_quiet` finds something."""
    with new_figure(*SQUARE) as figure:
        axes = figure.subplots(gridspec_kw=margins(figure, left=0.8))
        spectra.spectra(axes, spectra.peak_and_quiet(night))
        return figure


def index_figure(night: Observations) -> Figure:
    with new_figure(*SQUARE) as figure:
        spectra.index_against_flux(figure.subplots(gridspec_kw=margins(figure)), night)
        return figure


def sky_map_figure(record: SkyMap) -> Figure:
    with new_figure(*SQUARE) as figure:
        sky.significance_map(figure.subplots(gridspec_kw=margins(figure, right=0.85)), record)
        return figure


def theta_squared_figure(record: SkyMap, source: ThetaSquared) -> Figure:
    with new_figure(*SQUARE) as figure:
        sky.theta_squared(figure.subplots(gridspec_kw=margins(figure)), record, source)
        return figure


def _panels(night: Observations) -> dict[Panel, float]:
    """With their heights in inches."""
    windows = night.windows
    offered: list[tuple[Panel, float, bool]] = [
        (lightcurves.night_light_curve, 2.3, True),
        (timelines.index_over_time, 1.1, any(map(timelines.has_index, windows))),
        (timelines.density_over_time, 1.5, any(w.density for w in windows)),
        (timelines.drift, 1.1, any(w.emd_p is not None for w in windows)),
        (timelines.conditions, 0.8, bool(windows)),
        (timelines.zenith, 0.7, any(w.zenith is not None for w in windows)),
    ]
    return {panel: height for panel, height, has_data in offered if has_data}
