"""The panels that set a flare's spectrum against the quiet one."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator

from csea import grid
from flarewatch.data.records import Window, unix_time
from flarewatch.io.observations import Episode, Observations
from flarewatch.report.timelines import BLUE, GREEN, RED, quantiles, say_why_empty


def compare(flux_axes: Axes, density_axes: Axes, chosen: dict[str, Window]) -> None:
    """`chosen` comes from `flare_and_quiet`, and is not empty."""
    flux_axes.set(title="Spectrum, with 68% band", ylabel="E² dN/dE (TeV cm⁻² s⁻¹)")
    density_axes.set(title="Detected gamma rays", ylabel="Density in log10 E")
    for name, record in chosen.items():
        color = RED if name == "flare" else BLUE
        label = f"{name}, {record.start[11:16]} to {record.stop[11:16]}"
        energy = 10 ** np.array(record.log10_energy)
        density = np.array([record.density, record.density_low, record.density_high], dtype=float)
        _band(density_axes, energy, density, color, label)
        if any(record.dnde or ()):
            dnde = np.array([record.dnde, record.dnde_low, record.dnde_high], dtype=float)
            _band(flux_axes, energy, dnde * energy**2, color, label)

    ends = [quantiles(record, [0.001, 0.999]) for record in chosen.values()]
    span = 10.0 ** np.array([np.min(ends) - 0.1, np.max(ends) + 0.1])
    if flux_axes.lines:
        flux_axes.set_yscale("log")
        quiet = next(iter(chosen.values())).baseline
        if quiet and quiet.flux and quiet.index:
            level = quiet.flux / grid.integral_above(quiet.index) * span ** (2 - quiet.index)
            flux_axes.plot(span, level, "--", color=GREEN, label="quiet level")
    peak = density_axes.get_ylim()[1]
    density_axes.set(yscale="log", ylim=(peak / 300, peak))  # A hardening shows in the tail.
    for axes in (flux_axes, density_axes):
        if not axes.lines:
            say_why_empty(axes, "No flux in physical units")
            axes.set_xticks([])
            continue
        bottom, top = axes.get_ylim()
        headroom = top * (top / bottom) ** 0.15
        axes.set(xscale="log", xlim=span, ylim=(bottom, headroom), xlabel="Energy (TeV)")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if span[1] < 300 * span[0] else (1,)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda energy, _: f"{energy:g}"))
        axes.xaxis.minorticks_off()
        if top > 30 * bottom:
            axes.yaxis.minorticks_off()
        axes.legend(loc="upper right", borderaxespad=0)


def flare_and_quiet(night: Observations) -> dict[str, Window]:
    """The run or window that shows the flare best, and the longest one outside every episode.

    They are published records, not averages, so their bands mean what they say.
    """

    def share(record: Window) -> float:
        return sum(_share_inside(record, episode) for episode in night.flares)

    chosen = {}
    if flaring := [r for r in (*night.runs, *night.windows) if r.density and share(r) > 0]:
        chosen["flare"] = max(flaring, key=lambda record: record.excess * share(record) ** 3)
    others: list[Window] = []
    for records in (night.runs, night.windows):
        outside = [r for r in records if not any(_share_inside(r, e) for e in night.episodes)]
        measured = [record for record in outside if record.density]
        if 2 * len(measured) >= len(outside):  # Or else they are the upward fluctuations.
            others += measured
    if others:
        longest = max(record.livetime for record in others)
        near = unix_time(chosen["flare"].stop) if chosen else night.stop
        record = min(  # Near in time is near in zenith angle, and so in threshold.
            (record for record in others if record.livetime > 0.7 * longest),
            key=lambda record: abs(unix_time(record.stop) - near),
        )
        chosen["observed" if record.evidence is None else "quiet"] = record
    return chosen


def _share_inside(record: Window, episode: Episode) -> float:
    start, stop = unix_time(record.start), unix_time(record.stop)
    return max(min(stop, episode.stop) - max(start, episode.start), 0) / max(stop - start, 1e-3)


def _band(axes: Axes, energy: np.ndarray, rows: np.ndarray, color: str, label: str) -> None:
    axes.plot(energy, rows[0], color=color, lw=1.5, label=label)
    axes.fill_between(energy, rows[1], rows[2], color=color, alpha=0.2, lw=0)
