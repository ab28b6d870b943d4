"""The panels that share a time axis. Each draws on the axes it is given."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import FuncFormatter, MaxNLocator

from csea.arrays import Floats
from csea.distances import cumulative
from flarewatch.data.crab import CRAB_FLUX
from flarewatch.data.records import Window, unix_time
from flarewatch.io.observations import Observations

BLUE, RED, GREY, AMBER, GREEN = "#1f6fb2", "#c9352b", "#666666", "#d98e04", "#2a8a5c"
ALERT_MARKS = {"initial": "alert", "update": "update", "end": "end", "retraction": "retracted"}

Quantity = Callable[[Window], float | None]


class Brightness(NamedTuple):
    label: str
    unit: float
    value: Quantity
    error: Quantity
    limit: Quantity
    baseline: Quantity


FLUX = Brightness(
    "Flux above 1 TeV (Crab)",
    CRAB_FLUX,
    lambda w: w.flux,
    lambda w: w.flux_error,
    lambda w: w.flux_upper_limit,
    lambda w: w.baseline.flux if w.baseline else None,
)
RATE = Brightness(
    "Excess events a minute",
    1 / 60,
    lambda w: w.excess / w.livetime if w.livetime else None,
    lambda w: max(w.n_on + w.alpha**2 * w.n_off, 1) ** 0.5 / w.livetime if w.livetime else None,
    lambda _: None,
    lambda w: w.baseline.rate if w.baseline else None,
)


def days(seconds: Iterable[float]) -> Floats:
    """Unix times as matplotlib's dates."""
    return np.fromiter(seconds, float) / 86400


def light_curve(axes: Axes, night: Observations) -> None:
    kind = _brightness(night.windows)
    time, value = _series(night.windows, kind.value)
    value, error = value / kind.unit, _series(night.windows, kind.error)[1] / kind.unit
    axes.fill_between(time, value - error, value + error, color=BLUE, alpha=0.22, lw=0)
    axes.plot(time, value, ".-", color=BLUE, lw=1.3, ms=2, label="windows")
    time, level = _series(night.windows, kind.baseline)
    _plot(axes, time, level / kind.unit, "--", color=GREEN, label="quiet level")
    _points(axes, night.runs, kind)
    axes.set(title="Light curve", ylabel=kind.label)
    # A window of a few seconds has a huge error, which must not flatten the rest.
    livetime = _series(night.windows, lambda w: w.livetime)[1]
    solid = livetime >= 0.3 * np.nanmax(livetime)
    tops = [value + error * solid, level / kind.unit, _values(night.runs, kind.limit) / kind.unit]
    top = np.nanmax(np.concatenate([*tops, [0]])) or 1
    axes.set_ylim(np.nanmin([-0.03 * top, *(value - error)[solid]]), 1.2 * top)


def long_term_light_curve(axes: Axes, target: Observations) -> None:
    records = target.runs or target.independent_windows
    kind = _brightness(records)
    _points(axes, records, kind)
    level = _values(records, kind.baseline) / kind.unit
    _plot(
        axes, days(unix_time(r.stop) for r in records), level, "_", color=GREEN, label="quiet level"
    )
    axes.axhline(0, color=GREY, lw=0.5)
    axes.set(title="All nights", ylabel=kind.label)


def evidence(axes: Axes, night: Observations) -> None:
    time, value = _series(night.windows, lambda w: w.evidence)
    threshold = _series(night.windows, lambda w: w.evidence_threshold)[1]
    axes.set(title="Evidence for a flare", ylabel="nats")
    if np.isnan(value).all():
        return say_why_empty(axes, "Not watched: no quiet level is known yet")
    axes.plot(time, value, ".-", color=BLUE, lw=1.3, ms=2, label="likelihood test")
    axes.plot(time, threshold, ":", color=RED, label="alert threshold")
    top = np.nanmax([value, threshold])
    if top > 50:
        axes.set_yscale("symlog", linthresh=10)
        axes.yaxis.set_major_formatter(FuncFormatter(lambda nats, _: f"{nats:g}"))
        axes.yaxis.minorticks_off()
        top *= 2
    axes.set_ylim(0, 1.3 * top)
    return None


def density_over_time(axes: Axes, night: Observations) -> None:
    axes.set(title="Energies of the detected gamma rays", ylabel="TeV")
    windows = [w for w in night.windows if w.density]
    if not windows:
        return say_why_empty(axes, "Too few gamma rays in each window")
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
    time, measured = _series(night.windows, lambda w: 1 if w.density else None)
    for values, line, label in ((median, "-", "median"), (high, ":", "90% lie below")):
        curve = measured.copy()
        curve[measured == 1] = values
        axes.plot(time, curve, line, color=AMBER, label=label)
    ticks = [
        tick
        for tick in np.outer(10.0 ** np.arange(-2, 3), [1, 3]).ravel()
        if energy[0] <= np.log10(tick) <= energy[-1]
    ]
    axes.set_yticks(np.log10(ticks), [f"{tick:g}" for tick in ticks])
    return None


def distances(axes: Axes, night: Observations) -> None:
    axes.set(title="Change of shape", ylabel="distance")
    time, emd = _series(night.windows, lambda w: w.emd)
    if np.isnan(emd).all():
        return say_why_empty(axes, "No two windows with enough gamma rays to compare")
    axes.plot(time, emd, ".-", color=BLUE, lw=1.3, ms=2, label="EMD (log10 E)")
    axes.plot(*_series(night.windows, lambda w: w.ks), ".-", color=AMBER, lw=1.3, ms=2, label="KS")
    drift = _series(night.windows, lambda w: w.emd if w.drift else None)
    _plot(axes, *drift, "o", color=RED, ms=4, label="significant")
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_locator(MaxNLocator(3))
    return None


def data_quality(axes: Axes, night: Observations) -> None:
    axes.set(title="Background", ylabel="per minute")
    time, rate = _series(  # The number of OFF regions can change from run to run.
        night.windows, lambda w: 60 * w.alpha * w.n_off / w.livetime if w.livetime else None
    )
    if any(window.n_off for window in night.windows):
        axes.plot(
            time, rate, ".-", color=GREY, lw=1.3, ms=2, label="OFF events, scaled to the ON region"
        )
        axes.set_ylim(0, 1.2 * float(np.nanmax(rate)))
        axes.yaxis.set_major_locator(MaxNLocator(3))
    else:
        say_why_empty(axes, "No OFF events")
    flagged = _series(night.windows, lambda w: 0.08 if w.quality else None)
    along_axis = axes.get_xaxis_transform()
    _plot(axes, *flagged, "s", color=AMBER, ms=3, transform=along_axis, label="quality warning")


def mark_episodes(axes: Axes, night: Observations, labelled: bool) -> None:
    room_from = {True: 0.0, False: 0.0}  # in the row of first alerts, and in that of the others
    for episode in night.episodes:
        color = GREY if episode.retracted else RED
        axes.axvspan(*days([episode.start, episode.stop]), color=color, alpha=0.08, lw=0)
        for alert in episode.alerts:
            time = unix_time(alert.time)
            if not night.start <= time <= night.stop:
                continue
            first = alert.type == "initial"
            height = 0.91 if labelled and not first else 1  # below the first alert's label
            axes.axvline(time / 86400, ymax=height, color=color, lw=1.2 if first else 0.5)
            if labelled and time >= room_from[first]:
                room_from[first] = time + (0.15 if first else 0.08) * (night.stop - night.start)
                axes.annotate(
                    f"alert {alert.time[11:19]}" if first else ALERT_MARKS[alert.type],
                    (time / 86400, 1),
                    xycoords=axes.get_xaxis_transform(),
                    xytext=(3, -2 if first else -14),
                    textcoords="offset points",
                    va="top",
                    color=color,
                    size=8.5,
                    weight="bold" if first else "normal",
                )


def legend_beside_title(axes: Axes) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(
            loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0, columnspacing=1.2
        )


def say_why_empty(axes: Axes, reason: str) -> None:
    axes.text(0.5, 0.5, reason, transform=axes.transAxes, ha="center", va="center", color=GREY)
    axes.set_yticks([])
    axes.set_ylabel("")


def quantiles(window: Window, levels: Sequence[float]) -> Floats:
    """Of log10(E / TeV), for a window that has a density."""
    x = np.array(window.log10_energy)
    return np.interp(levels, cumulative(x, np.array(window.density)), x)


def _brightness(records: Sequence[Window]) -> Brightness:
    physical = any(r.flux is not None or r.flux_upper_limit is not None for r in records)
    return FLUX if physical else RATE


def _values(records: Sequence[Window], quantity: Quantity) -> Floats:
    return np.array([quantity(record) for record in records], dtype=float)


def _step(windows: Sequence[Window]) -> float:
    steps = np.diff([unix_time(window.stop) for window in windows])
    return float(min(steps[steps > 0], default=60))


def _series(windows: Sequence[Window], quantity: Quantity) -> tuple[Floats, Floats]:
    """Times and values, with a NaN in each gap so that no line bridges it."""
    stops = np.array([unix_time(window.stop) for window in windows])
    gaps = np.flatnonzero(np.diff(stops) > 1.5 * _step(windows)) + 1
    values = np.insert(_values(windows, quantity), gaps, np.nan)
    return np.insert(stops, gaps, stops[gaps]) / 86400, values


def _plot(axes: Axes, time: Floats, values: Floats, line: str, **style: object) -> None:
    """Draw only what exists, so that the legend names nothing else."""
    if np.isfinite(values).any():
        axes.plot(time, values, line, **style)  # type: ignore[arg-type]


def _points(axes: Axes, records: Sequence[Window], kind: Brightness) -> None:
    start = days(unix_time(record.start) for record in records)
    half = (days(unix_time(record.stop) for record in records) - start) / 2
    value, error, limit = (
        _values(records, quantity) / kind.unit for quantity in (kind.value, kind.error, kind.limit)
    )
    seen = np.isnan(limit) & np.isfinite(value)
    if seen.any():
        time = (start + half)[seen]
        axes.errorbar(
            time, value[seen], error[seen], half[seen], "o", c="black", ms=3, lw=0.8, label="runs"
        )
    _plot(axes, start + half, limit, "v", color="black", mfc="none", ms=5, label="95% limits")
