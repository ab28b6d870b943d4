"""The figure that `unfold --plot` draws."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from flarewatch.workflows.unfolding import SampleSpectrum

_DECADES_SHOWN = 4


def plot_spectrum(spectrum: SampleSpectrum, path: Path) -> None:
    """The file's suffix chooses the format."""
    figure = Figure(figsize=(6.4, 4.4), dpi=130, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel="True energy (TeV)", ylabel="Share of detected gamma rays per decade")
    off = f", {spectrum.n_off:,} OFF" if spectrum.n_off else ""
    axes.set_title(f"Unfolded spectrum of {spectrum.n_on:,} ON{off} events", loc="left")
    if spectrum.log10_energy is None or spectrum.density is None:
        axes.text(0.5, 0.5, spectrum.note or "", ha="center")
        axes.set(xticks=[], yticks=[])
    else:
        energy, density = 10 ** np.array(spectrum.log10_energy), np.array(spectrum.density)
        axes.plot(energy, density, label=spectrum.method)
        if spectrum.density_low and spectrum.density_high:
            low, high = spectrum.density_low, spectrum.density_high
            axes.fill_between(energy, low, high, alpha=0.3, linewidth=0, label="68% band")
        floor = density.max() / 10**_DECADES_SHOWN
        shown = energy[density > floor]
        axes.set(xscale="log", yscale="log", ylim=(floor, 2 * density.max()))
        axes.set_xlim(shown[0] / 1.3, shown[-1] * 1.3)
        axes.legend(frameon=False)
    figure.savefig(path)
