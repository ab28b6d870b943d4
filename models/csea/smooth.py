"""A fitted smooth spectrum, and the fluxes, shape and band that follow from it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from csea import grid
from csea.arrays import Floats
from csea.counts import Counts
from csea.folding import TINY, Folding
from csea.shape import PARABOLA_REACH, Shape
from csea.spectrum import Spectrum

HARDEST_TAIL = -grid.STEP * math.log(10)
"""The step in log flux from bin to bin at an index of 2. Above all data, none is harder."""

UNKNOWN = 3.0
"""E-folds beyond which the Gaussian approximation says no more than "unknown"."""


@dataclass(frozen=True, eq=False)
class SmoothFit:
    """A flux per true bin, and the uncertainty of its logarithm, on `folding.support`.

    Attributes:
        basis: The change of the log flux with each parameter of `theta`.
        weights: The factors on the reference flux, `exp(basis @ theta)`.
        prior: The shape that the parameters are relative to.
        straightening: The step in the parameters that drops a curvature the data do not demand.
        roughening: The step to a fit that is too rough to smooth a feature away.
        band_covariance: Of the band, which lies about that rough fit.
    """

    folding: Folding
    basis: Floats
    theta: Floats
    weights: Floats
    covariance: Floats
    prior: Shape
    straightening: Floats
    roughening: Floats
    band_covariance: Floats

    @property
    def flux(self) -> Floats:
        return self.folding.reference * self.weights

    @cached_property
    def detected(self) -> Floats:
        """Expected gamma rays in each true bin."""
        return self.folding.detected * self.weights

    def detected_everywhere(self) -> Floats:
        """The same on the whole grid."""
        detected = np.zeros(len(grid.CENTERS))
        detected[self.folding.support] = self.detected
        return detected

    def log_error(self) -> Floats:
        """Of the flux in each bin."""
        return _deviations(self.basis, self.covariance)

    @cached_property
    def everywhere(self) -> tuple[Floats, Floats]:
        """`flux` and `basis` on the whole grid. Beyond the support the spectrum is a power law."""
        support, bins = self.folding.support, len(grid.CENTERS)
        logs = np.empty((bins, 1 + len(self.theta)))
        known = logs[support]
        known[:, 0], known[:, 1:] = np.log(self.flux + TINY**2), self.basis
        rising, falling = known[min(1, len(known) - 1)] - known[0], known[-1] - known[-2:][0]
        if falling[0] > HARDEST_TAIL:
            falling[0], falling[1:] = HARDEST_TAIL, 0
        logs[: support.start] = known[0] + np.arange(-support.start, 0.0)[:, None] * rising
        logs[support.stop :] = (
            known[-1] + np.arange(1.0, bins - support.stop + 1)[:, None] * falling
        )
        return np.exp(np.minimum(logs[:, 0], 300)), logs[:, 1:]

    def integral(self, share: Floats) -> tuple[float, float]:
        """The flux in this share of each bin of the grid, and its error."""
        flux, basis = self.everywhere
        gradient, value = (share * flux) @ basis, float(share.dot(flux))
        error = math.sqrt(max(float(gradient.dot(self.covariance).dot(gradient)), 0))
        # A flux beyond the events scatters in its logarithm, which raises its mean by a factor of
        # (1 + error**2) ** 0.5; one amid them scatters about its mean. Half of that suits both.
        unskewed = (1 + (error / (value + TINY)) ** 2) ** -0.25
        return value * unskewed, error * unskewed

    @cached_property
    def shape(self) -> Shape:
        """The log-parabola nearest to the fit, about the energy that decouples its errors."""
        index, curvature = self.prior.index + self.theta[1], self.prior.curvature + self.theta[2]
        (of_index, mixed), (_, of_curvature) = self.covariance[1:3, 1:3].tolist()
        shift = min(max(float(-mixed / (2 * of_curvature)), -PARABOLA_REACH), PARABOLA_REACH)
        return Shape(
            float(index + 2 * shift * curvature),
            float(curvature),
            self.prior.pivot + shift / math.log(10),
            math.sqrt(max(of_index + 4 * shift * (mixed + shift * of_curvature), 0)),
            math.sqrt(of_curvature),
        )

    def spectrum(self, counts: Counts, has_area: bool) -> Spectrum:
        """The density of the detected gamma rays' true energies, and the flux, with their bands.

        The flux keeps its curvature free, which makes it unbiased. The density is meant to lie
        close to the truth, and does so best without a curvature that may be noise.
        """
        folding, detected = self.folding, self.detected
        shares = self.basis - detected.dot(self.basis) / detected.sum()
        density = detected * self._band(shares, shares.dot(self.straightening))
        flux = self.flux * self._band(self.basis, 0.0) if has_area else None

        def affinity() -> Floats:
            rows = np.zeros((len(counts.on), len(detected)))
            mean = folding.mean(self.weights)
            rows[folding.cells] = folding.matrix * folding.exposure / mean[:, None]
            return rows

        return Spectrum.from_bins(
            folding.support, density, affinity, counts.on, folding.detected, flux
        )

    def _band(self, basis: Floats, curve: Floats | float) -> Floats:
        """Three rows of factors on the fit: `exp(curve)`, and the edges of its band."""
        middle, width = basis.dot(self.roughening), _deviations(basis, self.band_covariance)
        logs = np.empty((3, len(basis)))
        logs[0] = curve
        logs[1], logs[2] = np.minimum(middle - width, curve), np.maximum(middle + width, curve)
        return np.exp(np.minimum(np.maximum(logs, -UNKNOWN), UNKNOWN))


def _deviations(basis: Floats, covariance: Floats) -> Floats:
    return np.sqrt(np.maximum(np.vecdot(basis.dot(covariance), basis), 0))
