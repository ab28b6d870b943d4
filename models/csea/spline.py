"""The family of smooth spectra that a fit chooses from: a log-parabola plus a spline's bends."""

from functools import cached_property, lru_cache

import numpy as np

from csea import grid
from csea.arrays import Floats
from csea.linear import sweep
from csea.response import Response
from csea.shape import Shape

SMOOTH_TERMS = 3  # amplitude, index and curvature; the bends follow
BENDS = 22
ACCEPTANCE_MODES = 8  # the most degrees of freedom that a smoothed training spectrum has

_RIDGE = np.full(SMOOTH_TERMS, 1e-9)


class Spline:
    """Fluxes `reference * exp(basis @ theta)` about a prior shape, where a response sees them.

    Attributes:
        reference: The prior's flux, on the whole grid.
        basis: The log-parabola's terms, then bends that change none of them where the events are.
        sampling: The relative variance of the simulated number of events in each true bin. None
            where the response has no such error.
    """

    def __init__(self, response: Response, prior: Shape | None) -> None:
        self.prior, support = prior or Shape.typical(response), response.visible.support
        self.reference = self.prior.flux()
        smooth = self.prior.terms()[support]
        detected = (response.acceptance * self.reference)[support]
        self.basis = np.concatenate([smooth, _bends(len(smooth))], axis=1)
        weighted = smooth.T * (detected / detected.sum() + 1e-9)
        overlap = sweep(weighted.dot(self.basis), _RIDGE)
        overlap[:, :SMOOTH_TERMS] = 0
        self.basis -= smooth.dot(overlap)
        self.sampling: Floats | None = None
        if response.simulated is not None:
            self.sampling = 1 / np.maximum(response.simulated[support], 0.5)

    @cached_property
    def acceptance_errors(self) -> tuple[Floats, Floats]:
        """The sampling errors that survived the smoothing of the acceptance, as columns.

        Returns:
            Each in the true bins, and in the parameters that would make the same change.
        """
        assert self.sampling is not None
        scatter = np.sqrt(self.sampling)
        weight = 1 / scatter
        weight[[0, -1]] *= 1e-3  # The outermost bins may be only partly covered.
        modes, triangle = np.linalg.qr(self.basis[:, :ACCEPTANCE_MODES] * weight[:, None])
        # The smoothing kept the noise of those modes that the acceptance visibly contains.
        contained = np.abs((weight * np.log(self.sampling)).dot(modes)) > 1
        kept = min(max(contained.nonzero()[0].max(initial=0) + 1, SMOOTH_TERMS), len(contained))
        in_parameters = np.zeros((self.basis.shape[1], kept))
        in_parameters[:kept] = np.linalg.inv(triangle[:kept, :kept])
        return modes[:, :kept] * scatter[:, None], in_parameters


spline_about = lru_cache(maxsize=16)(Spline)
"""Response and prior last for many windows, and are often those of other streams too."""


@lru_cache
def _bends(bins: int) -> Floats:
    """The smoothest bends of a spline, as columns.

    They are eigenvectors of the curvature penalty, scaled so that standard normal coefficients
    let the local index perform a random walk of 1 per square root of a decade.
    """
    curvature = np.diff(np.eye(bins), 2, axis=0) / (np.log(10) * grid.STEP**1.5)
    stiffness, modes = np.linalg.eigh(curvature.T @ curvature)
    return np.ascontiguousarray(modes[:, 2 : 2 + BENDS] / np.sqrt(stiffness[2 : 2 + BENDS]))
