"""Fluxes in ranges of energy that share no event: bands, their ratios, and spectral points."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from csea import grid
from csea.amplitude import Amplitude
from csea.arrays import Floats
from csea.counts import Counts, li_ma_significance
from csea.response import Response
from flarewatch.data.records import Band, Hardness, SpectralPoint

DETECTION = 3.0
"""The significance from which a flux is given without an upper limit."""

POINT_DETECTION = 2.0  # the same for one point of a spectrum, as is usual
POINT_EDGES: Floats = 10 ** grid.EDGES[::8]  # five a decade
LEAST_COVERED = 1 / 3  # of a band's width in log E, above the safe energy


class _Range(NamedTuple):
    """The events reconstructed in one range, and the factor on a spectrum that they measure."""

    excess: float
    significance: float
    factor: float
    error: float
    limit: float | None


class RangeFluxes:
    """Scales one spectrum to the events of each range. Its shape matters only within that range.

    Args:
        flux: The spectrum, per true bin, on any scale.
        alpha: None for a stream without OFF events.
    """

    def __init__(self, response: Response, counts: Counts, flux: Floats, alpha: float | None):
        self._energy, self._flux, self._alpha = response.cell_energy, flux, alpha
        expected = response.matrix @ flux
        columns = [counts.on, counts.background, counts.background_variance, counts.noise, expected]
        self._cells = np.array(columns) * (expected > 0)

    def bands(self, edges: Sequence[float], safe_energy: float) -> list[Band]:
        """Those that the response covers."""
        bands = []
        for (low, high), found in zip(pairwise(edges), self._ranges(edges, DETECTION), strict=True):
            if found and math.log(high / safe_energy) >= LEAST_COVERED * math.log(high / low):
                flux = float(self._flux @ grid.share_between(low, high))
                band = Band(
                    e_min=low,
                    e_max=high,
                    flux=flux * found.factor,
                    flux_error=flux * found.error,
                    flux_upper_limit=found.limit and flux * found.limit,
                    excess=round(found.excess, 6),
                    significance=found.significance,
                    extrapolated=low < safe_energy,
                )
                bands.append(band)
        return bands

    def points(self, safe_energy: float) -> list[SpectralPoint]:
        """From the safe energy to the first range beyond the last ON event."""
        highest = self._energy[self._cells[0] > 0].max(initial=math.log10(safe_energy))
        above = POINT_EDGES[safe_energy * 1.2 < POINT_EDGES]
        edges = [safe_energy, *above[: above.searchsorted(10**highest) + 2].tolist()]
        centers = np.sqrt(np.multiply(edges[1:], edges[:-1]))
        per_bin = np.exp(np.interp(np.log10(centers), grid.CENTERS, np.log(self._flux + 1e-300)))
        dndes = per_bin / (grid.STEP * math.log(10) * centers)
        ranges = self._ranges(edges, POINT_DETECTION)
        return [
            SpectralPoint(
                e_min=low,
                e_ref=center,
                e_max=high,
                dnde=dnde * found.factor,
                dnde_error=dnde * found.error,
                dnde_upper_limit=found.limit and dnde * found.limit,
                significance=found.significance,
            )
            for (low, high), center, dnde, found in zip(
                pairwise(edges), centers.tolist(), dndes.tolist(), ranges, strict=True
            )
            if found
        ]

    def _ranges(self, edges: Sequence[float], detection: float) -> list[_Range | None]:
        """None where no usable cell lies. Below the significance `detection` they have a limit."""
        below = self._energy[:, None] < np.log10(edges)
        sums = self._cells @ (below[:, 1:] > below[:, :-1])
        return [self._range(detection, *row) if row[-1] > 0 else None for row in sums.T.tolist()]

    def _range(
        self,
        detection: float,
        on: float,
        background: float,
        variance: float,
        noise: float,
        expected: float,
    ) -> _Range:
        alpha = variance / background if background else self._alpha
        significance = li_ma_significance(on, background / alpha, alpha) if alpha else on**0.5
        excess, error = on - background, math.sqrt(max(on, background, 1) + variance)
        limit = None
        if significance < detection:
            limit = Amplitude(excess, noise).upper_limit() / expected
        return _Range(excess, significance, excess / expected, error / expected, limit)


def hardness_ratios(bands: Sequence[Band]) -> list[Hardness]:
    """Of each two neighbouring bands whose softer one is detected."""
    return [
        Hardness(
            energy=hard.e_min,
            ratio=hard.flux / soft.flux,
            ratio_error=math.hypot(hard.flux_error, hard.flux * soft.flux_error / soft.flux)
            / soft.flux,
        )
        for soft, hard in pairwise(bands)
        if soft.flux_upper_limit is None and soft.e_max == hard.e_min
    ]
