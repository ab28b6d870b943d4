"""Source spectra: functions from energy (TeV) to dN/dE (cm-2 s-1 TeV-1)."""

from collections.abc import Callable

import numpy as np

from csea.arrays import Floats

Spectrum = Callable[[Floats], Floats]


def power_law(index: float, flux: float = 1.0) -> Spectrum:
    """With `flux` cm-2 s-1 above 1 TeV; the index must exceed 1."""
    return lambda energy: flux * (index - 1) * energy**-index


def with_cutoff(spectrum: Spectrum, cutoff: float) -> Spectrum:
    """Falling exponentially beyond `cutoff` TeV."""
    return lambda energy: spectrum(energy) * np.exp(-energy / cutoff)


def with_curvature(spectrum: Spectrum, curvature: float) -> Spectrum:
    """Times E ** (-curvature * ln E), with E in TeV: a power law becomes a log-parabola."""
    return lambda energy: spectrum(energy) * np.exp(-curvature * np.log(energy) ** 2)


def with_bump(spectrum: Spectrum, center: float, height: float, width: float = 0.15) -> Spectrum:
    """Raised 1 + `height` times at `center` TeV, by a Gaussian `width` wide in log10 E."""
    return lambda energy: (
        spectrum(energy) * (1 + height * np.exp(-0.5 * (np.log10(energy / center) / width) ** 2))
    )
