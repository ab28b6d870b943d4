"""Fluxes in ranges of energy that share no event: bands, their ratios, and spectral points."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from csea import grid
from csea.amplitude import Amplitude
from csea.arrays import Floats
from csea.counts import li_ma_significance
from csea.sample import Sample
from flarewatch.data.records import Band, Hardness, SpectralPoint

DETECTION = 3.0
"""The significance from which a flux is given without an upper limit."""

POINT_DETECTION = 2.0  # the same for one point of a spectrum, as is usual
POINT_EDGES: list[float] = (10 ** grid.EDGES[::8]).tolist()  # five a decade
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

    def __init__(self, sample: Sample, flux: Floats, alpha: float | None):
        response, counts = sample.per_second, sample.counts
        self._energy = np.asarray(response.cell_energy, float)
        self._flux, self._alpha = flux, alpha
        expected = response.matrix.dot(flux) * sample.livetime
        columns = [counts.on, counts.background, counts.background_variance, counts.noise, expected]
        self._cells = np.array(columns) * (expected > 0)

    def bands(self, edges: Sequence[float], safe_energy: float) -> list[Band]:
        """Those that the response covers."""
        bands = []
        for (low, high), sums in zip(pairwise(edges), self._sums(edges), strict=True):
            if sums[-1] > 0 and math.log(high / safe_energy) >= LEAST_COVERED * math.log(
                high / low
            ):
                found = self._range(DETECTION, *sums)
                flux = float(self._flux.dot(grid.share_between(low, high)))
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
        above = POINT_EDGES[bisect_right(POINT_EDGES, safe_energy * 1.2) :]
        edges = [safe_energy, *above[: bisect_left(above, 10**highest) + 2]]
        centers = [math.sqrt(low * high) for low, high in pairwise(edges)]
        logs = np.interp(np.log10(centers), grid.CENTERS, np.log(self._flux + 1e-300)).tolist()
        points = []
        for (low, high), center, log, sums in zip(
            pairwise(edges), centers, logs, self._sums(edges), strict=True
        ):
            if sums[-1] > 0:
                found = self._range(POINT_DETECTION, *sums)
                dnde = math.exp(log) / (grid.STEP * grid.LN_10 * center)
                point = SpectralPoint(
                    e_min=low,
                    e_ref=center,
                    e_max=high,
                    dnde=dnde * found.factor,
                    dnde_error=dnde * found.error,
                    dnde_upper_limit=found.limit and dnde * found.limit,
                    significance=found.significance,
                )
                points.append(point)
        return points

    def _sums(self, edges: Sequence[float]) -> list[list[float]]:
        """For each range, the arguments of `_range`. It expects no event if no cell is usable."""
        return _cells_between(self._energy.tobytes(), *edges).dot(self._cells.T).tolist()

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


@lru_cache(maxsize=256)
def _cells_between(log10_energies: bytes, *edges: float) -> Floats:
    """(ranges, cells): 1 where the cell's energy lies in the range."""
    below = np.frombuffer(log10_energies) < np.log10(edges)[:, None]
    return (below[1:] > below[:-1]).astype(float)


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
