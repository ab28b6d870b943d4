"""The toy telescope: what it detects, and what it records of each shower.

The numbers are of the size of a 12 m telescope's: the Crab gives it about 0.2 gamma rays a second.
"""

import math

import numpy as np

from csea import grid
from csea.arrays import Floats
from csea.response import CELL_EDGES, Response

FEATURES = (
    "size",
    "width",
    "length",
    "distance",
    "concentration",
    "leakage",
    "time_gradient",
    "n_pixels",
)
LOG10_ENERGY_RANGE = (-1.5, 2.0)
"""Nothing outside it is detected."""

MIN_GAMMANESS = 0.8
"""The effective area holds after this cut, so every simulated gamma ray passes it."""

_erf = np.vectorize(math.erf, otypes=[float])


def log10_threshold(zenith: Floats | float) -> Floats:
    """0.25 TeV overhead and 1 TeV at 55 deg, where showers are farther away and dimmer."""
    return np.log10(0.25) - 2.5 * np.log10(np.cos(np.radians(zenith)))


def effective_area(log10_energy: Floats, zenith: Floats | float) -> Floats:
    """In cm2. The light pool grows with the zenith angle, and so does the plateau."""
    low, high = LOG10_ENERGY_RANGE
    turn_on = 1 / (1 + np.exp((log10_threshold(zenith) - log10_energy) / 0.08))
    inside = (log10_energy >= low) & (log10_energy <= high)
    return 1e9 / np.cos(np.radians(zenith)) * turn_on * inside


def energy_resolution(log10_energy: Floats, zenith: Floats | float) -> Floats:
    """Gaussian error in log10 of the `energy` column: 0.13 at the threshold, 0.08 far above."""
    return 0.08 + 0.1 / (1 + np.exp((log10_energy - log10_threshold(zenith)) / 0.4))


def response(zenith: Floats | float) -> Response:
    """The exact response of the `energy` column; for several zenith angles, their mean."""
    angles = np.atleast_1d(zenith)[:, None, None]
    pulls = (CELL_EDGES[:, None] - grid.CENTERS) / energy_resolution(grid.CENTERS, angles)
    nodes = np.linspace(-6, 6, 2401)
    below = np.interp(pulls, nodes, (1 + _erf(nodes / math.sqrt(2))) / 2)
    matrices = np.diff(below, axis=1) * effective_area(grid.CENTERS, angles)
    return Response.from_area(matrices.mean(axis=0))


def reconstructed_energy(log10_energy: Floats, zenith: Floats, rng: np.random.Generator) -> Floats:
    """In TeV, as a DL3 file would give it."""
    return 10 ** rng.normal(log10_energy, energy_resolution(log10_energy, zenith))


def gammaness(n: int, rng: np.random.Generator) -> Floats:
    """Of events that pass the gamma cut."""
    return MIN_GAMMANESS + (1 - MIN_GAMMANESS) * np.sqrt(rng.random(n))


def image_parameters(
    log10_energy: Floats, zenith: Floats, rng: np.random.Generator
) -> dict[str, Floats]:
    """Hillas parameters: photoelectrons, degrees, fractions and ns/deg.

    Two things hide the energy: the impact distance, which the other parameters betray, and the
    shower's own fluctuation, which they do not. It is largest for faint, far and truncated images.
    """
    n = len(log10_energy)
    noise = rng.standard_normal((8, n))
    nearness = np.cos(np.radians(zenith))
    light = log10_energy - log10_threshold(zenith)
    impact = np.sqrt(rng.random(n))  # in units of the light pool's reach
    leakage = np.clip(0.5 * (impact - 0.8) + 0.06 * light + 0.03 * noise[0], 0, 0.6)
    fluctuation = 0.05 + 0.08 * impact**2 + 0.4 * leakage + 0.07 / (1 + np.exp(light / 0.3))
    log_size = 2.4 + light - 0.6 * impact**2 - 0.5 * leakage + fluctuation * noise[1]
    growth = log_size - 2
    return {
        "size": 10**log_size,
        "width": 0.06 * nearness * np.exp(0.35 * growth + 0.04 * noise[2]),
        "length": 0.13 * nearness * (1 + impact) * np.exp(0.3 * growth + 0.06 * noise[3]),
        "distance": np.abs(1.4 * nearness * impact + 0.05 * noise[4]),
        "concentration": 1 / (1 + nearness**2 * np.exp(1.2 * growth + 0.15 * noise[5])),
        "leakage": leakage,
        "time_gradient": 12 * (impact - 0.55) + 0.7 * noise[6],
        "n_pixels": np.round(3 + 9 * nearness * np.exp(1.3 * growth + 0.1 * noise[7])),
    }
