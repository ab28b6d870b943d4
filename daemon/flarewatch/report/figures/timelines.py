"""The panels that stand under a night's light curve. Each draws on the axes it is given."""

from collections.abc import Sequence
from datetime import UTC

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.dates import AutoDateLocator, DateFormatter
from matplotlib.ticker import MaxNLocator

from csea.arrays import Floats
from csea.distances import cumulative
from flarewatch.data.records import Window, unix_time
from flarewatch.io.observations import Observations
from flarewatch.notices.wording import duration
from flarewatch.report.brightness import Quantity
from flarewatch.report.figures.style import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    RED,
    days,
    plot_known,
    say_why_empty,
    values,
)

LARGEST_INDEX_ERROR = 1.0
"""An index that is less certain than this says nothing, and is not drawn."""

SMALLEST_P = 1e-12
"""Smaller p-values are drawn here, so that the threshold stays in view."""


def has_index(record: Window) -> bool:
    return record.index is not None and 0 < (record.index_error or 0) < LARGEST_INDEX_ERROR


def index_over_time(axes: Axes, night: Observations) -> None:
    axes.set(title="Spectral index", ylabel="harder →")
    time, index = series(night.windows, lambda w: w.index if has_index(w) else None)
    error = series(night.windows, lambda w: w.index_error)[1]
    axes.fill_between(time, index - error, index + error, color=BLUE, alpha=0.22, lw=0)
    axes.plot(time, index, ".-", color=BLUE, lw=1.3, ms=2)
    quiet = series(night.windows, lambda w: w.baseline.index if w.baseline else None)
    plot_known(axes, *quiet, "--", color=GREEN)
    axes.invert_yaxis()
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))


def density_over_time(axes: Axes, night: Observations) -> None:
    axes.set(title="Energies of the detected gamma rays", ylabel="TeV")
    windows = [w for w in night.windows if w.density]
    low, median, high = np.array([quantiles(w, [0.01, 0.5, 0.9]) for w in windows]).T
    energy = np.linspace(low.min() - 0.1, high.max() + 0.3, 120)
    stops = np.array([unix_time(w.stop) for w in windows])
    step = _step(night.windows)
    image = np.full((len(energy), round((stops[-1] - stops[0]) / step) + 1), np.nan)
    for window, stop in zip(windows, stops, strict=True):
        column = np.interp(energy, window.log10_energy or [], window.density or [], 0, 0)
        image[:, round((stop - stops[0]) / step)] = column
    left, right = days([stops[0] - step, stops[-1]])
    axes.imshow(
        image,
        extent=(left, right, energy[0], energy[-1]),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        cmap="Blues",
        norm=PowerNorm(0.5, 0),
    )
    time, measured = series(night.windows, lambda w: 1 if w.density else None)
    for quantile, line, label in ((median, "-", "median"), (high, ":", "90% lie below")):
        curve = measured.copy()
        curve[measured == 1] = quantile
        axes.plot(time, curve, line, color=AMBER, label=label)
    ticks = [
        tick
        for tick in np.outer(10.0 ** np.arange(-2, 3), [1, 3]).ravel()
        if energy[0] <= np.log10(tick) <= energy[-1]
    ]
    axes.set_yticks(np.log10(ticks), [f"{tick:g}" for tick in ticks])


def drift(axes: Axes, night: Observations) -> None:
    """The p-values of EMD and KS against the previous window, and their threshold."""
    axes.set(title="Change of shape", ylabel="-log₁₀ p")

    def surprise(quantity: Quantity) -> tuple[Floats, Floats]:
        time, p = series(night.windows, quantity)
        return time, -np.log10(np.maximum(p, SMALLEST_P))

    plot_known(axes, *surprise(lambda w: w.emd_p), ".-", color=BLUE, lw=1.3, ms=2, label="EMD")
    plot_known(axes, *surprise(lambda w: w.ks_p), ".-", color=AMBER, lw=1.3, ms=2, label="KS")
    plot_known(axes, *surprise(lambda w: w.drift_p_threshold), ":", color=RED, label="threshold")
    axes.set_ylim(0, 1.25 * axes.get_ylim()[1])
    _flag(axes, night, lambda w: 0.93 if w.drift else None, RED, "drift, by any test")
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))


def conditions(axes: Axes, night: Observations) -> None:
    axes.set(title="Background", ylabel="per minute")
    time, rate = series(  # The number of OFF regions can change from run to run.
        night.windows, lambda w: 60 * w.alpha * w.n_off / w.livetime if w.livetime else None
    )
    if any(window.n_off for window in night.windows):
        axes.plot(time, rate, ".-", color=GREY, lw=1.3, ms=2, label="expected in the ON region")
        axes.set_ylim(0, 1.2 * float(np.nanmax(rate)))
        axes.yaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 5, 10]))
    else:
        say_why_empty(axes, "No OFF events")
    _flag(axes, night, lambda w: 0.08 if w.quality else None, AMBER, "quality warning")


def zenith(axes: Axes, night: Observations) -> None:
    axes.set(title="Zenith angle", ylabel="deg")
    time, angle = series(night.windows, lambda w: w.zenith)
    axes.plot(time, angle, ".-", color=GREY, lw=1.3, ms=2)
    axes.set_ylim(0, 1.2 * float(np.nanmax(angle)) + 1)
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 3, 10]))


def time_axis(axes: Axes, night: Observations, most_ticks: int) -> None:
    span = night.stop - night.start
    margin = max(0.01 * span, 10)
    axes.set_xlim(*days([night.start - margin, night.stop + margin]))
    axes.xaxis.set_major_locator(AutoDateLocator(UTC, minticks=3, maxticks=most_ticks))
    clock = "%H:%M:%S" if span < 600 else "%H:%M" if span < 86400 else "%m-%d %H:%M"
    axes.xaxis.set_major_formatter(DateFormatter(clock, UTC))
    label = f"UTC, night of {night.date}"
    if night.windows:
        last = night.windows[-1]
        length = duration(unix_time(last.stop) - unix_time(last.start))
        label += f"; windows of {length} are drawn at their end"
    axes.set_xlabel(label)


def quantiles(window: Window, levels: Sequence[float]) -> Floats:
    """Of log10(E / TeV), for a window that has a density."""
    x = np.array(window.log10_energy)
    return np.interp(levels, cumulative(x, np.array(window.density)), x)


def series(windows: Sequence[Window], quantity: Quantity) -> tuple[Floats, Floats]:
    """Times and values, with a NaN in each gap so that no line bridges it."""
    stops = np.array([unix_time(window.stop) for window in windows])
    gaps = np.flatnonzero(np.diff(stops) > 1.5 * _step(windows)) + 1
    gapped = np.insert(values(windows, quantity), gaps, np.nan)
    return np.insert(stops, gaps, stops[gaps]) / 86400, gapped


def _step(windows: Sequence[Window]) -> float:
    steps = np.diff([unix_time(window.stop) for window in windows])
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 60.0


def _flag(axes: Axes, night: Observations, height: Quantity, color: str, label: str) -> None:
    """Marks at a share of the axes' height."""
    marks, along_axis = series(night.windows, height), axes.get_xaxis_transform()
    plot_known(axes, *marks, "s", color=color, ms=3, transform=along_axis, label=label)
