"""From GADF's response tables to a `FieldResponse`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from csea import grid
from csea.arrays import Floats, Integers, Mask
from csea.response import CELL_EDGES
from flarewatch.data.errors import InputError
from flarewatch.data.field import (
    PSF_ENERGIES,
    PSF_RADII,
    FieldResponse,
    OffsetTable,
    interpolation_weights,
)
from flarewatch.io.readers.dl3.background import background_rates
from flarewatch.io.readers.dl3.hdus import Hdu

UNIT_SUM_TOLERANCE = 0.2
"""How far from 1 a true energy's probabilities may add up, as some fall off the table's ends."""


def field_response(tables: Mapping[str, Hdu], rad_max: float | None) -> FieldResponse:
    """`rad_max` stands in for a directional cut that the tables do not state."""
    aeff = tables["aeff"]
    area, offset_range = _effective_area(aeff)
    low, high = (float(aeff.header.get(key, 0)) for key in ("LO_THRES", "HI_THRES"))
    response = FieldResponse(
        area,
        _migration(tables["edisp"]),
        offset_range,
        (low, high),
        background=background_rates(tables["bkg"]) if "bkg" in tables else None,
    )
    keywords = (tables[kind].header.get("RAD_MAX") for kind in ("aeff", "edisp"))
    stated = next(map(float, filter(None, keywords)), None)
    enclosure = str(aeff.header.get("HDUCLAS3")).upper()
    has_cut = "rad_max" in tables or stated is not None
    if enclosure == "FULL-ENCLOSURE" or (enclosure != "POINT-LIKE" and not has_cut):
        if "psf" not in tables:
            raise InputError(
                "its full-enclosure response has no PSF table. "
                "Copy the file again if it is cut short, or list the PSF in the HDU index."
            )
        return replace(response, psf=_containment(tables["psf"]))
    if "rad_max" in tables:
        cut = tables["rad_max"]
        radii = OffsetTable(_offsets(cut), np.nan_to_num(_values(cut, "RAD_MAX", "deg")))
        return replace(
            response, rad_max=radii, rad_max_edges=tuple(_energies(cut)[1][:-1].tolist())
        )
    if not (radius := stated or rad_max):
        raise InputError(
            "its point-like response has no RAD_MAX. "
            "Set `on_radius` under [selection] to the cut that it was made with."
        )
    return replace(response, rad_max=OffsetTable(np.zeros(1), np.full((1, 1), radius)))


def scaled(response: FieldResponse, share: float) -> FieldResponse:
    """As if it held for only this share of the time."""
    area, rates = response.area, response.background
    background = rates and OffsetTable(rates.offsets, rates.values * share)
    return replace(
        response, area=OffsetTable(area.offsets, area.values * share), background=background
    )


def summed(responses: Sequence[FieldResponse]) -> FieldResponse:
    """The response to several event types together, within the safe range of them all.

    Point-like ones must share their cut.
    """
    first, *others = responses
    if not others:
        return first
    offsets = first.area.offsets

    def stacked(tables: Sequence[OffsetTable | None], at: Floats = offsets) -> Floats:
        return np.array([[table.at(offset) for offset in at] for table in tables if table])

    areas = stacked([each.area for each in responses])
    weights = areas + 1e-30
    shares = (weights / weights.sum(axis=0))[:, :, None]
    migration = (shares * stacked([each.migration for each in responses])).sum(axis=0)
    psf = background = None
    if first.psf is not None:
        shares = shares @ interpolation_weights(PSF_ENERGIES, grid.CENTERS).T
        psf = _compact(offsets, (shares * stacked([each.psf for each in responses])).sum(axis=0))
    if first.background is not None and all(each.background for each in others):
        rings = first.background.offsets
        rates = stacked([each.background for each in responses], rings).sum(axis=0)
        background = OffsetTable(rings, rates.astype(np.float32))
    nearest, farthest = zip(*(each.offset_range for each in responses), strict=True)
    lows, highs = zip(*(each.safe_range for each in responses), strict=True)
    return replace(
        first,
        area=OffsetTable(offsets, areas.sum(axis=0)),
        migration=_compact(offsets, migration),
        offset_range=(max(nearest), min(farthest)),
        safe_range=(max(lows), min(filter(None, highs), default=0.0)),
        psf=psf,
        background=background,
    )


def _energies(hdu: Hdu) -> tuple[Floats, Floats]:
    low, high = hdu.axis("ETRUE" if "ETRUE_LO" in hdu.columns else "ENERG", "TeV")
    return np.log10(np.maximum(low, 1e-6)), np.log10(high)


def _offsets(hdu: Hdu) -> Floats:
    return np.add(*hdu.axis("THETA", "deg")) / 2


def _values(hdu: Hdu, name: str, unit: str = "", *inner: int) -> Floats:
    """With the offsets on the first axis and the energies on the last; NaN where unknown."""
    values = hdu.column(name, unit)
    shape = (len(_offsets(hdu)), *inner, len(_energies(hdu)[0]))
    if values.size != np.prod(shape):
        raise InputError(f"{name} has {values.size} values, but its axes {shape}. Export it again.")
    if name == "RPSF":  # the one table whose offset axis lies in the middle
        values = values.reshape(shape[1], shape[0], shape[2]).swapaxes(0, 1)
    elif values.shape[1:] == shape[::-1] != shape:
        values = values[0].T
    return np.where(np.isfinite(values), values, np.nan).reshape(shape)


def _compact(offsets: Floats, probabilities: Floats) -> OffsetTable:
    """Three digits are enough, and a run's response travels with each snapshot."""
    return OffsetTable(offsets, probabilities.astype(np.float16))


def _from_known(hdu: Hdu, values: Floats, known: Mask, energies: Floats) -> OffsetTable:
    """Interpolated to `energies` from the `known` offsets and energy bins alone."""
    if not known.any():
        raise InputError(f"{hdu.name} is zero or NaN throughout. Export it again.")
    nodes, filled = np.mean(_energies(hdu), axis=0), known.any(axis=1)
    resampled = [
        _interpolated(table[:, bins], nodes[bins], energies)
        for table, bins in zip(values, known, strict=True)
        if bins.any()
    ]
    return OffsetTable(_offsets(hdu)[filled], np.array(resampled))


def _interpolated(values: Floats, nodes: Floats, points: Floats) -> Floats:
    """Linearly along the last axis. The end values hold beyond the nodes."""
    part, lower = np.modf(np.interp(points, nodes, np.arange(len(nodes))))
    left = lower.astype(int)
    right = np.minimum(left + 1, len(nodes) - 1)
    return np.asarray(values[:, left] * (1 - part) + values[:, right] * part)


def _effective_area(aeff: Hdu) -> tuple[OffsetTable, tuple[float, float]]:
    """In cm2, and zero beyond the energies that were simulated; and the offsets that were.

    A NaN is taken from the other offsets at its energy, and else from the energies around it.
    """
    area, offsets = _values(aeff, "EFFAREA", "m2").clip(0) * 1e4, _offsets(aeff)
    simulated = (area > 0).any(axis=1)
    if not simulated.any():
        raise InputError("its effective area is zero or NaN throughout. Export it again.")
    unknown = np.isnan(area)
    for energy in np.flatnonzero(unknown.any(axis=0) & ~unknown.all(axis=0)):
        holes = unknown[:, energy]
        area[holes, energy] = np.interp(offsets[holes], offsets[~holes], area[~holes, energy])
    known = ~np.isnan(area[0])
    low, high = (edges[known] for edges in _energies(aeff))
    area = _interpolated(area[:, known], (low + high) / 2, grid.CENTERS)
    area *= (low[0] < grid.CENTERS) & (high[-1] > grid.CENTERS)
    nearest, farthest = (edges[simulated] for edges in aeff.axis("THETA", "deg"))
    return OffsetTable(offsets, area), (float(nearest.min()), float(farthest.max()))


def _migration(edisp: Hdu) -> OffsetTable:
    """The probability of each cell, for each true energy.

    GADF asks for densities, but some files hold each bin's probability. They are told apart by
    which of the two adds up to 1.
    """
    low, high = edisp.axis("MIGRA")
    matrix = _values(edisp, "MATRIX", "", len(low))
    has_holes, matrix = np.isnan(matrix).any(axis=1), np.fmax(matrix, 0, out=matrix)
    as_sums, as_densities = matrix.sum(axis=1), (high - low) @ matrix
    filled = as_sums > 0

    def usual(total: Floats) -> float:
        return float(np.median(total[filled])) if filled.any() else 0.0

    is_sums = abs(usual(as_sums) - 1) < min(abs(usual(as_densities) - 1), UNIT_SUM_TOLERANCE)
    total = as_sums if is_sums else as_densities
    # A NaN may stand for zero, but not where part of the probability is missing with it.
    complete = ~has_holes | (total > 0.99 * usual(total))

    # Cells and true energies lie on even grids, so their ratios take only a few values.
    ratios, which = _ratios_of_cells()
    edges = np.append(low[0], high)
    reached = np.interp(ratios, edges, np.arange(len(edges)))[:, :, None] - np.arange(len(low))
    overlaps = np.diff(reached.clip(0, 1), axis=0)[0] * (1 if is_sums else high - low)
    kept = overlaps.any(axis=1)
    probability = overlaps[kept] @ matrix / np.where(filled, total, 1)[:, None]
    table = _from_known(edisp, probability, filled & complete, grid.CENTERS)
    by_ratio = np.zeros((len(table.offsets), len(kept), len(grid.CENTERS)), np.float16)
    by_ratio[:, kept] = table.values
    return OffsetTable(table.offsets, by_ratio.reshape(len(by_ratio), -1).take(which, axis=1))


@cache
def _ratios_of_cells() -> tuple[Floats, Integers]:
    """The distinct ratios of a cell's two edges (rows) to a true energy.

    Also where each cell and true energy lies in a flattened table of these by true energies.
    """
    lower = CELL_EDGES[:-1, None] - grid.CENTERS
    distinct, which = np.unique(lower.round(9), return_inverse=True)
    ratios = 10 ** np.array([distinct, distinct + CELL_EDGES[1] - CELL_EDGES[0]])
    return ratios, which * len(grid.CENTERS) + np.arange(len(grid.CENTERS))


def _containment(psf: Hdu) -> OffsetTable:
    """The part of a point source's events that falls within each of `PSF_RADII`."""

    def parameter(name: str, unit: str = "") -> Floats:
        return _values(psf, name, unit)[:, None]

    radius = PSF_RADII[:, None]
    with np.errstate(all="ignore"):  # parameters are zero where nothing was simulated
        if "RPSF" in psf.columns:
            low, high = psf.axis("RAD", "deg")
            density = _values(psf, "RPSF", "", len(low))
            inside = (np.clip(radius, low, high) ** 2 - low**2) @ density
            fraction = inside / ((high**2 - low**2) @ density)[:, None]
        elif "GAMMA" in psf.columns:  # King's profile
            gamma, sigma = parameter("GAMMA"), parameter("SIGMA", "deg")
            fraction = 1 - (1 + radius**2 / (2 * gamma * sigma**2)) ** (1 - gamma)
        else:  # three Gaussians, of which the unused ones may be NaN
            sigma = np.array([parameter(f"SIGMA_{n}", "deg") for n in (1, 2, 3)])
            height = np.array([np.ones_like(sigma[0]), parameter("AMPL_2"), parameter("AMPL_3")])
            weight = height * sigma**2
            within = np.nansum(weight * -np.expm1(-(radius**2) / (2 * sigma**2)), axis=0)
            fraction = within / (weight[0] + np.nansum(weight[1:], axis=0))
    known = np.isfinite(fraction).all(axis=1) & (fraction[:, -1] > 0)
    table = _from_known(psf, fraction, known, PSF_ENERGIES)
    return _compact(table.offsets, table.values.clip(0, 1))
