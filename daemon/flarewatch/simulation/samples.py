"""Samples of detected gamma rays, and the truth behind them."""

from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Integers
from flarewatch.simulation import telescope
from flarewatch.simulation.spectra import Spectrum, power_law

STEP = 0.01
LOG10_ENERGY: Floats = np.arange(*telescope.LOG10_ENERGY_RANGE, STEP) + STEP / 2
"""Centres of the fine bins from which energies are drawn."""

SCATTER_RADIUS = 400.0  # m

Zenith = float | tuple[float, float]
"""One angle in degrees, or a range that is observed evenly."""


class Thrown(NamedTuple):
    """What an air-shower simulation would have had to throw to detect a training table."""

    n_showers: float
    index: float  # type: ignore[assignment]
    energy_min: float  # TeV
    energy_max: float
    scatter_radius: float  # m
    zenith: Zenith


def binned_rates(spectrum: Spectrum, zenith: Floats) -> Floats:
    """Detected events a second, for each zenith angle (rows) and bin of `LOG10_ENERGY`."""
    energy = 10**LOG10_ENERGY
    flux = spectrum(energy) * energy * np.log(10) * STEP
    return flux * telescope.effective_area(LOG10_ENERGY, zenith[:, None])


def draw(weights: Floats, n: int, rng: np.random.Generator) -> tuple[Integers, Floats]:
    """Rows and log10 energies of `n` events, from weights shaped like `binned_rates`."""
    counts = rng.multinomial(n, weights.ravel() / weights.sum())
    rows, bins = np.divmod(
        rng.permutation(np.repeat(np.arange(weights.size), counts)), len(LOG10_ENERGY)
    )
    return rows, LOG10_ENERGY[bins] + STEP * (rng.random(n) - 0.5)


def _angles(zenith: Zenith) -> tuple[Floats, float]:
    """Centres and width of the fine zenith bins."""
    low, high = zenith if isinstance(zenith, tuple) else (zenith, zenith)
    n = max(1, round(4 * (high - low)))
    return low + (np.arange(n) + 0.5) * (high - low) / n, (high - low) / n


def detected_rate(spectrum: Spectrum, zenith: Zenith = 20.0) -> float:
    """Gamma rays a second."""
    return float(binned_rates(spectrum, _angles(zenith)[0]).sum(axis=1).mean())


def detected_density(spectrum: Spectrum, log10_energy: Floats, zenith: Zenith = 20.0) -> Floats:
    """The exact density of the detected gamma rays' true log10(E / TeV)."""
    energy = 10**log10_energy
    area = telescope.effective_area(log10_energy, _angles(zenith)[0][:, None]).mean(axis=0)
    return spectrum(energy) * energy * np.log(10) * area / detected_rate(spectrum, zenith)


def sample_events(
    n: int, spectrum: Spectrum, zenith: Zenith = 20.0, seed: int = 0
) -> dict[str, Floats]:
    """`n` detected gamma rays: the `FEATURES`, `zenith`, `gammaness` and `true_energy` (TeV)."""
    rng = np.random.default_rng(seed)
    angles, width = _angles(zenith)
    rows, log10_energy = draw(binned_rates(spectrum, angles), n, rng)
    angle = angles[rows] + width * (rng.random(n) - 0.5)
    return telescope.image_parameters(log10_energy, angle, rng) | {
        "zenith": angle,
        "gammaness": telescope.gammaness(n, rng),
        "true_energy": 10**log10_energy,
    }


def training_table(
    n: int, index: float = 2.7, zenith: Zenith = (0.0, 55.0), seed: int = 0
) -> dict[str, Floats]:
    """`sample_events` of a power law that was thrown evenly in zenith; see `thrown_numbers`."""
    return sample_events(n, power_law(index), zenith, seed)


def thrown_numbers(n: int, index: float = 2.7, zenith: Zenith = (0.0, 55.0)) -> Thrown:
    """Those of the `training_table` with the same arguments."""
    low, high = (10**edge for edge in telescope.LOG10_ENERGY_RANGE)
    thrown_rate = (low ** (1 - index) - high ** (1 - index)) * np.pi * (100 * SCATTER_RADIUS) ** 2
    n_showers = n * thrown_rate / detected_rate(power_law(index), zenith)
    return Thrown(n_showers, index, low, high, SCATTER_RADIUS, zenith)
