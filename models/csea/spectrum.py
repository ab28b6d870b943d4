"""A continuous energy density with its band, and the thesis's frozen sum of kernels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from csea import grid
from csea.arrays import Floats
from csea.compiled import compiled
from csea.counts import Counts
from csea.response import Response

MIN_SIGNAL_TO_NOISE = 3.0
"""Below nine events, or their equal under background, no density is drawn."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Density of the detected gamma rays' true log10(E / TeV), with its 68% band.

    Attributes:
        log10_energy: An even grid, over which `density` integrates to 1 by the trapezoid rule.
        dnde: The flux in cm-2 s-1 TeV-1 with its band, as three rows, if the response has an area.
    """

    log10_energy: Floats
    density: Floats
    low: Floats
    high: Floats
    dnde: Floats | None
    _centers: Floats
    _affinity: Callable[[], Floats]
    _n_on: Floats

    @classmethod
    def from_bins(
        cls,
        support: slice,
        events: Floats,
        affinity: Callable[[], Floats],
        n_on: Floats,
        sharp_edge: Floats | None = None,
        flux: Floats | None = None,
    ) -> Spectrum:
        """Turn events per true bin into a curve that reaches the very ends of `support`.

        Args:
            events: Three rows: the estimate, and the lower and upper edge of its band.
            affinity: Gives (cells, bins): how strongly an event of a cell speaks for each bin.
            sharp_edge: A smooth count per bin. Where its first falls short of the trend, a hard
                cut lies inside that bin, and the curve starts there.
            flux: Per bin, in the same three rows.
        """
        centers = grid.CENTERS[support]
        covered = 1.0
        if sharp_edge is not None and len(centers) > 2 and sharp_edge[1] > 0:
            first, second, third = sharp_edge[:3]
            covered = min(max(first * third / second**2, 1e-3), 1)
        stride = (len(centers) - 1 + covered) / len(centers)
        places = 0.5 - covered + stride * np.arange(len(centers) + 1.0)
        x = centers[0] + grid.STEP * places
        rows = events.copy() if flux is None else np.concatenate([events, flux])
        rows[:3, 0] /= covered
        logs = np.log(np.maximum(rows, 1e-30 * rows.max(axis=1, keepdims=True) + 1e-300))
        curves = np.exp(_curves(places, logs))
        area = (curves[0].sum() - (curves[0, 0] + curves[0, -1]) / 2) * stride * grid.STEP
        density, low, high = curves[:3] / area
        dnde = None
        if flux is not None:
            dnde = curves[3:] / (grid.STEP * grid.LN_10 * np.exp(grid.LN_10 * x))
        return cls(x, density, low, high, dnde, centers, affinity, n_on)

    def curve(self) -> tuple[Floats, Floats]:
        return self.log10_energy, self.density

    def contributions(self) -> Floats:
        """(cells, grid): what one ON event of each cell adds to `density`.

        Under `likelihood` this is the event's posterior times its chance of being a gamma ray,
        rescaled at each energy so that the events' contributions sum to the density exactly.
        """
        affinity = self._affinity()
        affinity = affinity + 1e-12 * affinity.max(axis=1, keepdims=True)
        affinity = np.array([np.interp(self.log10_energy, self._centers, row) for row in affinity])
        return affinity * self.density / (self._n_on @ affinity)


@compiled
def _curves(places: Floats, rows: Floats) -> Floats:
    """Interpolate at fractional bins, and carry the trend beyond either end, up to 1 a bin.

    The rows come in threes: a curve, and the edges of a band that is made to hold it.
    """
    curves, last = np.zeros((len(rows), len(places))), rows.shape[1] - 1
    for i in range(len(places)):
        inside = min(max(places[i], 0.0), last)
        left = max(min(int(inside), last - 1), 0)
        for row in range(len(rows)):
            slope = rows[row, min(left + 1, last)] - rows[row, left]
            beyond = (places[i] - inside) * min(max(slope, -1.0), 1.0)
            curves[row, i] = rows[row, left] + (inside - left) * slope + beyond
        for row in range(0, len(rows), 3):
            curves[row + 1, i] = min(curves[row + 1, i], curves[row, i])
            curves[row + 2, i] = max(curves[row + 2, i], curves[row, i])
    return curves


def unfold_contributions(response: Response, counts: Counts) -> Spectrum | None:
    """Sum a Gaussian kernel for each event, less those of the background (Schmidt 2019, 7.1.2).

    The bandwidth is the rule of thumb plus the predicted uncertainty (eq. 4.7). The model stays
    frozen, so the result leans towards the training spectrum, and the band leaves that bias out.
    """
    if counts.signal_to_noise < MIN_SIGNAL_TO_NOISE:
        return None
    energy = response.cell_energy
    scatter = np.sqrt(np.cov(energy, aweights=counts.on, bias=True))
    bandwidth = (
        np.maximum(1.06 * scatter * counts.on.sum() ** -0.2, grid.STEP) + response.cell_spread
    )
    kernels = np.exp(-0.5 * ((grid.CENTERS - energy[:, None]) / bandwidth[:, None]) ** 2)
    kernels /= np.maximum(kernels.sum(axis=1, keepdims=True), 1e-300)
    reach = np.flatnonzero(response.matrix.any(axis=1) @ kernels > 1e-6)
    support = slice(reach[0], reach[-1] + 1)
    kernels = kernels[:, support]

    events = np.maximum(counts.excess @ kernels, 0)
    influence = kernels - events / events.sum()  # of one event on the normalised sum
    error = np.sqrt((counts.on + counts.background_variance) @ influence**2)
    band = np.array([events, np.maximum(events - error, 0), events + error])
    return Spectrum.from_bins(support, band, lambda: kernels, counts.on)
