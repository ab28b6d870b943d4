"""The spectrum at a night's peak against the quiet one, and the index against the flux."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

from csea import grid
from csea.arrays import Floats
from flarewatch.data.records import Window, unix_time
from flarewatch.io.observations import Episode, Observations
from flarewatch.report.brightness import common_scale
from flarewatch.report.figures.style import BLUE, GREEN, GREY, RED, values
from flarewatch.report.figures.timelines import has_index, quantiles
from flarewatch.report.summary import brightest


def spectra(axes: Axes, chosen: dict[str, Window]) -> None:
    """`chosen` comes from `peak_and_quiet`, and is not empty.

    Without an effective area, the densities of the detected gamma rays stand in for the spectra.
    """
    physical = any(any(record.dnde or ()) for record in chosen.values())
    unit = "E² dN/dE (TeV cm⁻² s⁻¹)" if physical else "Density in log10 E"
    axes.set(title="Spectrum" if physical else "Detected gamma rays", ylabel=unit)
    for name, record in chosen.items():
        color = RED if name == "peak" else BLUE
        energy = 10 ** np.array(record.log10_energy)
        if not physical:
            rows = np.array([record.density, record.density_low, record.density_high], dtype=float)
        elif any(record.dnde or ()):
            rows = np.array([record.dnde, record.dnde_low, record.dnde_high], float) * energy**2
        else:
            continue
        label = f"{name}, {record.start[11:16]} to {record.stop[11:16]}"
        axes.plot(energy, rows[0], color=color, lw=1.5, label=label)
        axes.fill_between(energy, rows[1], rows[2], color=color, alpha=0.2, lw=0)

    ends = [quantiles(record, [0.001, 0.999]) for record in chosen.values()]
    span = 10.0 ** np.array([np.min(ends) - 0.1, np.max(ends) + 0.1])
    if physical:
        axes.set_yscale("log")
        for name, record in chosen.items():
            _points(axes, record, RED if name == "peak" else BLUE)
        _quiet_level(axes, next(iter(chosen.values())), span)
    else:
        peak = axes.get_ylim()[1]
        axes.set(yscale="log", ylim=(peak / 300, peak))  # A hardening shows in the tail.
    bottom, top = axes.get_ylim()
    headroom = top * (top / bottom) ** 0.2
    axes.set(xscale="log", xlim=span, ylim=(bottom, headroom), xlabel="Energy (TeV)")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if span[1] < 300 * span[0] else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda energy, _: f"{energy:g}"))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top < 20 * bottom else (1,)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.0g}"))
    axes.minorticks_off()
    axes.legend(loc="upper right", borderaxespad=0)


def index_against_flux(axes: Axes, night: Observations) -> None:
    """Windows that share no event, joined in time order so that a loop would show."""
    windows = fitted_windows(night)
    scale = common_scale(windows)
    flux, error = (
        values(windows, quantity) / scale.unit for quantity in (scale.value, scale.error)
    )
    index = values(windows, lambda w: w.index)
    axes.set(title="Index against flux", xlabel=scale.label, ylabel="Index; harder →")
    index_error = values(windows, lambda w: w.index_error)
    axes.errorbar(flux, index, index_error, error, "-", color=GREY, lw=0.4, elinewidth=0.7)
    axes.scatter(flux, index, 18, np.arange(len(windows)), cmap="viridis", zorder=3)
    axes.text(1, 1.015, "dark early, yellow late", transform=axes.transAxes, ha="right", size=8)
    axes.invert_yaxis()
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def fitted_windows(night: Observations) -> list[Window]:
    return [window for window in night.independent_windows if has_index(window)]


def peak_and_quiet(night: Observations) -> dict[str, Window]:
    """The brightest window of a flare, and the longest record outside it, or else the whole night.

    They are published records, not averages, so their bands mean what they say.
    """
    chosen = {}
    flaring = [
        record
        for record in night.windows or night.runs
        if record.density and any(_overlap(record, episode) for episode in night.flares)
    ]
    if peak := brightest(flaring):
        chosen["peak"] = peak
    others: list[Window] = []
    for records in (night.night_records, night.runs, night.windows):
        outside = [r for r in records if not any(_overlap(r, e) for e in night.episodes)]
        measured = [record for record in outside if record.density]
        if 2 * len(measured) >= len(outside):  # Or else they are the upward fluctuations.
            others += measured
    if others:
        longest = max(record.livetime for record in others)
        near = unix_time(peak.stop) if peak else night.stop
        record = min(  # Near in time is near in zenith angle, and so in threshold.
            (record for record in others if record.livetime > 0.7 * longest),
            key=lambda record: abs(unix_time(record.stop) - near),
        )
        chosen["quiet" if record.state == "quiet" else "observed"] = record
    elif night.night_records and night.night_records[0].density:
        chosen["whole night"] = night.night_records[0]
    return chosen


def _overlap(record: Window, episode: Episode) -> bool:
    return unix_time(record.start) < episode.stop and unix_time(record.stop) > episode.start


def _points(axes: Axes, record: Window, color: str) -> None:
    points = [point for point in record.points if point.dnde_upper_limit is None]
    if points:
        energy, dnde, error = np.array([(p.e_ref, p.dnde, p.dnde_error) for p in points]).T
        axes.errorbar(energy, dnde * energy**2, error * energy**2, fmt="o", c=color, ms=3, lw=0.8)


def _quiet_level(axes: Axes, record: Window, span: Floats) -> None:
    quiet = record.baseline
    if quiet and quiet.flux and quiet.index:
        level = quiet.flux / grid.integral_above(quiet.index) * span ** (2 - quiet.index)
        axes.plot(span, level, "--", color=GREEN, label="quiet level")
