"""A run's effective area, energy dispersion and point spread, at the target's offset."""

import numpy as np

from csea import grid
from csea.arrays import Floats, Mask
from csea.response import CELL_EDGES
from flarewatch.data.errors import InputError
from flarewatch.io.readers.dl3.hdus import Hdu

CELL_CENTERS = (CELL_EDGES[1:] + CELL_EDGES[:-1]) / 2

THRESHOLD_AREA = 0.001
"""Without safe-range keywords, the range starts where the area reaches this part of its peak."""


def _axis(hdu: Hdu, name: str, unit: str = "") -> tuple[Floats, Floats]:
    return hdu.column(f"{name}_LO", unit).ravel(), hdu.column(f"{name}_HI", unit).ravel()


def _energy_axis(hdu: Hdu) -> tuple[Floats, Floats]:
    low, high = _axis(hdu, "ETRUE" if "ETRUE_LO" in hdu.columns else "ENERG", "TeV")
    return np.log10(np.maximum(low, 1e-6)), np.log10(high)


def offset_range(hdu: Hdu) -> tuple[float, float]:
    low, high = _axis(hdu, "THETA", "deg")
    return float(low.min()), float(high.max())


def _weights(points: Floats, nodes: Floats) -> Floats:
    """`weights @ values` interpolates linearly, and holds the end values beyond the nodes."""
    place = np.interp(points, nodes, np.arange(len(nodes)))
    return np.maximum(0, 1 - abs(place[:, None] - np.arange(len(nodes))))


def _at_offset(hdu: Hdu, name: str, unit: str, offset: float, *inner: int) -> Floats:
    """A column on the table's own energy bins, which run along the last axis."""
    offsets = np.mean(_axis(hdu, "THETA", "deg"), axis=0)
    values = np.nan_to_num(hdu.column(name, unit), nan=0, posinf=0, neginf=0)
    shape = (len(offsets), *inner, len(_energy_axis(hdu)[0]))
    if values.size != np.prod(shape):
        raise InputError(f"{name} has {values.size} values, but its axes {shape}. Export it again.")
    if name == "RPSF":  # the one table whose offset axis lies in the middle
        values = values.reshape(shape[1], shape[0], shape[2]).swapaxes(0, 1)
    elif values.shape[1:] == shape[::-1] != shape:
        values = values[0].T
    return np.tensordot(_weights(np.array([offset]), offsets)[0], values.reshape(shape), 1)


def _on_grid(hdu: Hdu, values: Floats, known: Mask | slice = slice(None)) -> Floats:
    """From the `known` energy bins of the table to the true energies of `csea.grid`."""
    nodes = np.mean(_energy_axis(hdu), axis=0)[known]
    if not len(nodes):
        return np.zeros((*values.shape[:-1], len(grid.CENTERS)))
    return values[..., known] @ _weights(grid.CENTERS, nodes).T


def effective_area(aeff: Hdu, offset: float) -> Floats:
    """In cm2, and zero beyond the energies that were simulated."""
    low, high = _energy_axis(aeff)
    area = _on_grid(aeff, _at_offset(aeff, "EFFAREA", "m2", offset)) * 1e4
    return np.where((low[0] < grid.CENTERS) & (high[-1] > grid.CENTERS), area.clip(0), 0)


def migration(edisp: Hdu, offset: float) -> Floats:
    """Probability of each cell, for each true energy.

    It is normalised here, because some files hold sums where GADF asks for densities.
    """
    low, high = _axis(edisp, "MIGRA")
    density = _at_offset(edisp, "MATRIX", "", offset, len(low)).clip(0)
    probability = density * (high - low)[:, None]
    total = probability.sum(axis=0)
    below = _on_grid(edisp, probability.cumsum(axis=0) / np.where(total > 0, total, 1), total > 0)
    edges = np.append(low[0], high)
    migra = 10.0 ** (CELL_EDGES - grid.CENTERS[:, None])
    cumulative = [np.interp(m, edges, np.append(0, b)) for m, b in zip(migra, below.T, strict=True)]
    return np.diff(cumulative).T.clip(0)


def containment(psf: Hdu, offset: float, radius: float) -> Floats:
    """The part of a point source's events that falls within `radius`, for each true energy."""

    def parameter(name: str, unit: str = "") -> Floats:
        return _at_offset(psf, name, unit, offset)

    with np.errstate(all="ignore"):  # parameters are zero where nothing was simulated
        if "RPSF" in psf.columns:
            low, high = _axis(psf, "RAD", "deg")
            density = _at_offset(psf, "RPSF", "", offset, len(low))
            inside = (np.clip(radius, low, high) ** 2 - low**2) @ density
            fraction = inside / ((high**2 - low**2) @ density)
        elif "GAMMA" in psf.columns:  # King's profile
            gamma, sigma = parameter("GAMMA"), parameter("SIGMA", "deg")
            fraction = 1 - (1 + radius**2 / (2 * gamma * sigma**2)) ** (1 - gamma)
        else:  # three Gaussians
            sigma = np.array([parameter(f"SIGMA_{n}", "deg") for n in (1, 2, 3)])
            height = np.array([np.ones_like(sigma[0]), parameter("AMPL_2"), parameter("AMPL_3")])
            weight = height * sigma**2
            fraction = (weight * -np.expm1(-(radius**2) / (2 * sigma**2))).sum(0) / weight.sum(0)
    return _on_grid(psf, fraction, fraction > 0).clip(0, 1)


def cut_radius(rad_max: Hdu, offset: float, log10_energy: Floats) -> Floats:
    """The directional cut of a point-like response, which is constant within its bins."""
    low, high = _axis(rad_max, "THETA", "deg")
    centers = (low + high) / 2
    radii = _at_offset(rad_max, "RAD_MAX", "deg", centers[np.argmin(abs(centers - offset))])
    return radii[np.searchsorted(_energy_axis(rad_max)[1][:-1], log10_energy, side="right")]


def safe_cells(aeff: Hdu, area: Floats) -> Mask:
    """The cells that lie wholly inside the safe range and the simulated energies."""
    simulated = grid.CENTERS[area > 0]
    if not len(simulated):
        return np.zeros(len(CELL_CENTERS), bool)
    low, high = (float(aeff.header.get(key, 0)) for key in ("LO_THRES", "HI_THRES"))
    low = np.log10(low) if low > 0 else grid.EDGES[np.argmax(area >= THRESHOLD_AREA * area.max())]
    low = max(low, simulated[0] - grid.STEP / 2)
    high = min(np.log10(high) if high > 0 else np.inf, simulated[-1] + grid.STEP / 2)
    rounding = 1e-6
    return (CELL_EDGES[:-1] >= low - rounding) & (CELL_EDGES[1:] <= high + rounding)
