"""Unfolding by re-weighting a frozen response: the default method.

CSEA re-weights the training events until they match the observation, and retrains each time. Here
the same weights act on the response instead. Their logarithm is a smoothing spline in log E, whose
straight part is a power law. How far it may bend is taken from the data, by marginal likelihood.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from csea import grid
from csea.arrays import Floats
from csea.counts import Counts
from csea.folding import TINY, Folding, Tangent, limited_to_events
from csea.response import Response
from csea.spectrum import MIN_SIGNAL_TO_NOISE, Spectrum

BENDS = 22
ACCEPTANCE_MODES = 8  # the most degrees of freedom that a smoothed training spectrum has

ROUGHNESS = np.geomspace(0.1, 60, 20)
"""Candidates for how much the local spectral index wanders within one decade."""

LOG_ROUGHNESS_PRIOR = -0.5 * np.log1p(ROUGHNESS**2)
"""No preference up to 1; sharp features must earn their place."""


@dataclass(frozen=True, eq=False)
class SmoothFit:
    """A flux per true bin, and the uncertainty of its logarithm, on `folding.support`."""

    folding: Folding
    basis: Floats
    tangent: Tangent
    covariance: Floats

    @property
    def flux(self) -> Floats:
        return self.folding.reference * self.tangent.weights

    @property
    def detected(self) -> Floats:
        """Expected gamma rays in each true bin."""
        return self.folding.matrix.sum(axis=0) * self.tangent.weights

    def log_error(self, normalised: bool = False) -> Floats:
        """Of the flux in each bin or, if `normalised`, of its share of the detected events."""
        basis = self.basis
        if normalised:
            basis = basis - self.detected @ basis / self.detected.sum()
        return np.sqrt(np.maximum(((basis @ self.covariance) * basis).sum(axis=1), 0))


def unfold_likelihood(response: Response, counts: Counts) -> Spectrum | None:
    """The density of the detected gamma rays' true energies; None if they are too few."""
    if counts.signal_to_noise < MIN_SIGNAL_TO_NOISE:
        return None
    fit = fit_smooth(response, counts)
    folding = fit.folding
    # Beyond three e-folds the Gaussian approximation says no more than "unknown".
    spread = np.exp(np.minimum(fit.log_error(normalised=True), 3))
    posterior = folding.matrix / (fit.tangent.signal + folding.noise + TINY)[:, None]
    affinity = np.zeros((len(counts.on), posterior.shape[1]))
    affinity[folding.cells] = posterior
    return Spectrum.from_bins(
        folding.support,
        fit.detected,
        fit.detected / spread,
        fit.detected * spread,
        affinity,
        counts.on,
        sharp_edge=folding.matrix.sum(axis=0),
        flux=(fit.flux, fit.log_error()) if response.kind == "area" else None,
    )


def fit_smooth(response: Response, counts: Counts, index_spread: float = 1.5) -> SmoothFit:
    """Maximise the penalised likelihood, choosing the penalty on the way.

    `index_spread` is the width of a Gaussian prior on the index about the response's own.
    """
    folding = Folding.of(limited_to_events(response, counts), counts)
    basis = spline_basis(folding.matrix.shape[1])
    # Relative variance of the simulated number of events in each true bin.
    sampling = np.zeros(len(basis))
    if response.simulated is not None:
        sampling = 1 / np.maximum(response.simulated[folding.support], 0.5)
    penalties = np.empty((len(ROUGHNESS), basis.shape[1]))
    penalties[:, :2] = 1e-6, index_spread**-2
    penalties[:, 2:] = ROUGHNESS[:, None] ** -2

    theta = folding.flat_start(basis.shape[1])
    log_penalty = np.log(penalties[6])
    for iteration in range(60):
        trust = _trust(folding, np.exp(basis @ theta), sampling)
        tangent = folding.linearise(basis, theta, trust)
        if iteration > 0:
            belief, means, covariance = _average_over_roughness(tangent, penalties)
            # Damped after a while, because penalty and fit can chase each other.
            log_penalty += (belief @ np.log(penalties) - log_penalty) / max(iteration - 5, 1)
        theta, gain = folding.climb(basis, tangent, np.exp(log_penalty), trust)
        if iteration > 0 and gain < 0.005:
            break

    tangent = folding.linearise(basis, theta, trust)
    if response.simulated is not None:
        covariance = covariance + _sampling_correction(
            folding, basis, tangent, covariance, sampling
        )
    disagreement = means - belief @ means
    covariance = covariance + (disagreement.T * belief) @ disagreement
    return SmoothFit(folding, basis, tangent, covariance)


@lru_cache
def spline_basis(bins: int) -> Floats:
    """Columns: a constant, a change of index by -1, and the smoothest bends.

    The bends are eigenvectors of the curvature penalty, scaled so that standard normal coefficients
    let the local index perform a random walk of 1 per square root of a decade.
    """
    ln_energy = (np.arange(bins) - (bins - 1) / 2) * grid.STEP * np.log(10)
    curvature = np.diff(np.eye(bins), 2, axis=0) / (np.log(10) * grid.STEP**1.5)
    stiffness, modes = np.linalg.eigh(curvature.T @ curvature)
    bends = modes[:, 2 : 2 + BENDS] / np.sqrt(stiffness[2 : 2 + BENDS])
    return np.column_stack([np.ones(bins), ln_energy, bends])


def _trust(folding: Folding, weights: Floats, sampling: Floats) -> Floats:
    """The share of each cell's variance that is the data's and not the simulation's."""
    variance = folding.matrix @ weights + folding.noise + TINY
    simulation = folding.matrix @ (folding.matrix.sum(axis=0) * weights**2 * sampling)
    return variance / (variance + simulation)


def _sampling_correction(
    folding: Folding, basis: Floats, tangent: Tangent, covariance: Floats, sampling: Floats
) -> Floats:
    """What changes in the covariance because the simulation fell unevenly in true energy.

    `_trust` counts that as noise. But the weights undo it as far as they can bend, and of the rest
    only the part stays that survived the smoothing of the acceptance.
    """
    scatter = np.sqrt(sampling)
    undone = covariance @ tangent.leverage @ (folding.matrix * tangent.weights * scatter)
    weight = 1 / scatter
    weight[[0, -1]] *= 1e-3  # The outermost bins may be only partly covered.
    modes, triangle = np.linalg.qr(basis[:, :ACCEPTANCE_MODES] * weight[:, None])
    # The smoothing kept the noise of those modes that the acceptance visibly contains.
    contained = np.abs(modes.T @ (weight * np.log(sampling))) > 1
    kept = min(max(np.flatnonzero(contained).max(initial=0) + 1, 3), len(contained))
    remaining = -undone
    remaining[:kept] += np.linalg.solve(triangle[:kept, :kept], modes[:, :kept].T)
    return remaining @ remaining.T - undone @ undone.T


def _average_over_roughness(tangent: Tangent, penalties: Floats) -> tuple[Floats, Floats, Floats]:
    """Each roughness's posterior probability and fit, and their mean covariance (Laplace)."""
    information = tangent.information
    pull = information @ tangent.theta + tangent.score
    # One decomposition serves all candidates, which differ only by a factor on the bends.
    stiffest = information + np.diag(penalties[0])
    whiten = np.linalg.inv(np.linalg.cholesky(stiffest))
    share, rotation = np.linalg.eigh(whiten[:, 2:] @ whiten[:, 2:].T * penalties[0, -1])
    modes = whiten.T @ rotation
    precision = 1 - np.minimum(share, 1) * (1 - penalties[:, -1:] / penalties[0, -1])
    along = modes.T @ pull
    # The first term is taken relative to the stiffest fit, to keep its digits at 1e7 events.
    fit_gain = (along**2 * (1 / precision - 1)).sum(axis=1)
    complexity = np.log(precision).sum(axis=1) - np.log(penalties).sum(axis=1)
    evidence = (fit_gain - complexity) / 2 + LOG_ROUGHNESS_PRIOR
    belief = np.exp(evidence - evidence.max())
    belief /= belief.sum()
    # A rare rough candidate would rule the mean variance, but hardly moves a 68% interval.
    variance = np.exp(-belief @ np.log(precision))
    return belief, (along / precision) @ modes.T, (modes * variance) @ modes.T
