"""Light curves: of one night by windows and runs, and of a source by nights."""

from collections.abc import Sequence
from datetime import UTC
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from csea.arrays import Floats
from flarewatch.data.names import one_line
from flarewatch.data.records import Window, unix_time
from flarewatch.io.observations import Episode, Observations
from flarewatch.report.brightness import Scale, common_scale
from flarewatch.report.figures.style import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    RED,
    days,
    plot_known,
    values,
)
from flarewatch.report.figures.timelines import series
from flarewatch.report.sources import Source, middle

TELESCOPE_COLOURS = ("black", "#7b4fb0", "#0f8b8d", "#a0522d", "#c2579a")
MOST_LABELS = 8

SOLID_WINDOW = 0.3
"""A window with less than this share of the usual live time is too noisy to set the axis."""


def night_light_curve(axes: Axes, night: Observations) -> None:
    scale = common_scale([*night.windows, *night.runs])
    axes.set(title="Light curve", ylabel=scale.label)
    time, value = series(night.windows, scale.value)
    value, error = value / scale.unit, series(night.windows, scale.error)[1] / scale.unit
    doubtful = series(night.windows, lambda w: float(scale.extrapolated(w)))[1] == 1
    axes.fill_between(time, value - error, value + error, color=BLUE, alpha=0.22, lw=0)
    line = {"lw": 1.3, "ms": 2}
    plot_known(axes, time, np.where(doubtful, np.nan, value), ".-", c=BLUE, label="windows", **line)
    faint = np.where(doubtful, value, np.nan)
    plot_known(axes, time, faint, ".-", c=AMBER, label="extrapolated", **line)
    level = series(night.windows, scale.baseline)[1] / scale.unit
    plot_known(axes, time, level, "--", color=GREEN, label="quiet level")
    _points(axes, night.runs, scale, "runs")

    livetime = series(night.windows, lambda w: w.livetime)[1]
    solid = livetime >= SOLID_WINDOW * np.nanmax([0, *livetime])
    solid |= value > 2 * error
    told = _first_alerts(axes, night, scale)
    runs = [values(night.runs, quantity) / scale.unit for quantity in (scale.value, scale.limit)]
    top = np.nanmax(np.concatenate([(value + error)[solid], level, told, *runs, [0]])) or 1
    axes.set_ylim(np.nanmin([-0.03 * top, *(value - error)[solid]]), 1.25 * top)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def long_term_light_curve(axes: Axes, source: Source) -> None:
    """One point for each telescope and night, with each telescope's Bayesian blocks."""
    scale = source.scale
    axes.set(title="By night", ylabel=scale.label)
    for stream, colour in zip(source.streams, cycle(TELESCOPE_COLOURS)):
        totals = [entry.total for entry in source.nights if entry.night.stream == stream.stream]
        # matplotlib reads $ as mathematics, and hides a label that starts with an underscore.
        name = one_line(stream.stream.telescope)[:20].replace("$", r"\$").lstrip("_")
        _points(axes, totals, scale, name if len(source.streams) > 1 else None, colour)
    totals = [entry.total for entry in source.nights]
    level = values(totals, scale.baseline) / scale.unit
    plot_known(axes, days(map(middle, totals)), level, "_", color=GREEN, label="quiet level")
    blocks = [
        (block.flux.value, curve.records[block.first].start, curve.records[block.last].stop)
        for curve in source.variability.values()
        if len(curve.records) > 1
        for block in curve.blocks
    ]
    if blocks:
        flux, *ends = zip(*blocks, strict=True)
        start, stop = (days(map(unix_time, times)) for times in ends)
        bars = axes.hlines(np.array(flux) / scale.unit, start, stop, BLUE, lw=5, alpha=0.45)
        bars.set(label="Bayesian blocks", capstyle="projecting")  # A single night shows too.
    shade_episodes(axes, [episode for episode, _ in source.episodes])
    axes.axhline(0, color=GREY, lw=0.5)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    locator = AutoDateLocator(UTC, minticks=3, maxticks=7)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, UTC))


def shade_episodes(axes: Axes, episodes: Sequence[Episode]) -> None:
    for episode in episodes:
        color = GREY if episode.retracted else RED
        axes.axvspan(*days([episode.start, episode.stop]), color=color, alpha=0.09, lw=0.8)


def mark_alerts(axes: Axes, night: Observations) -> None:
    """A line at each, and as many labels as there is room for."""
    room_from = {True: 0.0, False: 0.0}  # in the row of first alerts, and in that of the others
    span = night.stop - night.start
    for episode in night.episodes:
        color = GREY if episode.retracted else RED
        for alert in episode.alerts:
            time, first = unix_time(alert.time), alert.type == "initial"
            if not night.overlaps(time, time) or alert.news == "night":
                continue
            axes.axvline(time / 86400, ymax=1 if first else 0.91, c=color, lw=0.6)
            if time >= room_from[first]:
                room_from[first] = time + span / MOST_LABELS * (2 if first else 1)
                leftwards = time > night.stop - span / MOST_LABELS * (2 if first else 1)
                axes.annotate(
                    f"alert {alert.time[11:19]}" if first else alert.news or alert.type,
                    (time / 86400, 1),
                    xycoords=axes.get_xaxis_transform(),
                    xytext=(-3 if leftwards else 3, -2 if first else -14),
                    textcoords="offset points",
                    ha="right" if leftwards else "left",
                    va="top",
                    color=color,
                    size=8.5,
                    weight="bold" if first else "normal",
                )


def _first_alerts(axes: Axes, night: Observations, scale: Scale) -> Floats:
    """Draw what each measured since its onset, which a window dilutes. Returns the bars' tops."""
    alerts = [a for episode in night.flares for a in episode.alerts if a.type == "initial"]
    alerts = [a for a in alerts if night.overlaps(unix_time(a.time), unix_time(a.time))]
    if not alerts:
        return np.zeros(0)
    value, error = np.array([scale.of_alert(alert) for alert in alerts], dtype=float).T / scale.unit
    time = days(unix_time(alert.time) for alert in alerts)
    since = days(unix_time(alert.since or alert.onset) for alert in alerts)
    axes.errorbar(time, value, error, [time - since, 0 * time], "D", c=RED, ms=4, lw=2.2, zorder=4)
    return value + error


def _points(
    axes: Axes, records: Sequence[Window], scale: Scale, label: str | None, colour: str = "black"
) -> None:
    """Measurements as dots, hollow where they are extrapolated, and 95% limits as triangles."""
    time = days(map(middle, records))
    half = time - days(unix_time(record.start) for record in records)
    value, error, limit = (
        values(records, quantity) / scale.unit
        for quantity in (scale.value, scale.error, scale.limit)
    )
    seen = np.isnan(limit) & np.isfinite(value)
    hollow = np.array([scale.extrapolated(record) for record in records], dtype=bool)
    for chosen, face in ((seen & ~hollow, colour), (seen & hollow, "white")):
        if chosen.any():
            bars = time[chosen], value[chosen], error[chosen], half[chosen]
            axes.errorbar(*bars, "o", c=colour, mfc=face, ms=3.5, lw=0.8, label=label)
            label = None
    plot_known(axes, time, limit, "v", color=colour, mfc="none", ms=5, label=label)
