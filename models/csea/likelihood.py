"""Unfolding by re-weighting a frozen response: the default method.

CSEA re-weights the training events until they match the observation, and retrains each time. Here
the same weights act on the response instead. Their logarithm is a smoothing spline in log E, whose
straight part is a power law. How far it may bend is taken from the data, by marginal likelihood.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from csea import grid
from csea.arrays import Floats
from csea.counts import Counts
from csea.folding import TINY, Folding, Tangent, limited_to_events
from csea.response import Response
from csea.shape import PARABOLA_REACH, Shape
from csea.spectrum import MIN_SIGNAL_TO_NOISE, Spectrum

BENDS = 22
ACCEPTANCE_MODES = 8  # the most degrees of freedom that a smoothed training spectrum has

ROUGHNESS = np.geomspace(0.1, 60, 20)
"""Candidates for how much the local spectral index wanders within one decade."""

LOG_ROUGHNESS_PRIOR = -0.5 * np.log1p(ROUGHNESS**2)
"""No preference up to 1; sharp features must earn their place."""


EVENTS_THAT_BORROW = 8.0
"""So few events take a prior shape at its word. More widen it, lest it bias them."""

WIDEST_PRIOR = 3.0  # times the shape's stated errors

HARDEST_TAIL = -grid.STEP * math.log(10)
"""The step in log flux from bin to bin at an index of 2. Above all data, none is harder."""

NEAR_PEAK, CONVERGED = 30.0, 0.02  # gains in log-likelihood that a step promises

SMOOTH_TERMS = 3  # amplitude, index and curvature; the bends follow


@dataclass(frozen=True, eq=False)
class SmoothFit:
    """A flux per true bin, and the uncertainty of its logarithm, on `folding.support`.

    Attributes:
        basis: The change of the log flux with each parameter of `tangent.theta`.
        prior: The shape that the parameters are relative to.
    """

    folding: Folding
    basis: Floats
    tangent: Tangent
    covariance: Floats
    prior: Shape

    @property
    def flux(self) -> Floats:
        return self.folding.reference * self.tangent.weights

    @cached_property
    def detected(self) -> Floats:
        """Expected gamma rays in each true bin."""
        return self.folding.matrix.sum(axis=0) * self.tangent.weights

    def detected_everywhere(self) -> Floats:
        """The same on the whole grid."""
        detected = np.zeros_like(grid.CENTERS)
        detected[self.folding.support] = self.detected
        return detected

    def log_error(self, normalised: bool = False) -> Floats:
        """Of the flux in each bin or, if `normalised`, of its share of the detected events."""
        basis = self.basis
        if normalised:
            basis = basis - self.detected @ basis / self.detected.sum()
        return np.sqrt(np.maximum(((basis @ self.covariance) * basis).sum(axis=1), 0))

    @cached_property
    def everywhere(self) -> tuple[Floats, Floats]:
        """`flux` and `basis` on the whole grid. Beyond the support the spectrum is a power law."""
        logs = np.column_stack([np.log(self.flux + TINY**2), self.basis])
        support, bins = self.folding.support, np.arange(len(grid.CENTERS))[:, None]
        rising, falling = logs[min(1, len(logs) - 1)] - logs[0], logs[-1] - logs[-2:][0]
        if falling[0] > HARDEST_TAIL:
            falling = HARDEST_TAIL * (np.arange(len(falling)) == 0)
        below = logs[0] + (bins[: support.start] - support.start) * rising
        above = logs[-1] + (bins[support.stop :] - support.stop + 1) * falling
        logs = np.concatenate([below, logs, above])
        return np.exp(np.minimum(logs[:, 0], 300)), logs[:, 1:]

    def integral(self, share: Floats) -> tuple[float, float]:
        """The flux in this share of each bin of the grid, and its error."""
        flux, basis = self.everywhere
        gradient = (share * flux) @ basis
        return float(share @ flux), math.sqrt(max(gradient @ self.covariance @ gradient, 0))

    @property
    def shape(self) -> Shape:
        """The log-parabola nearest to the fit, about the energy that decouples its errors."""
        index, curvature = self.tangent.theta[1:3] + np.array(self.prior[:2])
        (of_index, mixed), (_, of_curvature) = self.covariance[1:3, 1:3]
        shift = float(np.clip(-mixed / (2 * of_curvature), -PARABOLA_REACH, PARABOLA_REACH))
        return Shape(
            float(index + 2 * shift * curvature),
            float(curvature),
            self.prior.pivot + shift / math.log(10),
            math.sqrt(max(of_index + 4 * shift * (mixed + shift * of_curvature), 0)),
            math.sqrt(of_curvature),
        )

    def spectrum(self, counts: Counts, has_area: bool) -> Spectrum:
        """The density of the detected gamma rays' true energies."""
        folding = self.folding
        # Beyond three e-folds the Gaussian approximation says no more than "unknown".
        spread = np.exp(np.minimum(self.log_error(normalised=True), 3))
        posterior = folding.matrix / (self.tangent.signal + folding.noise + TINY)[:, None]
        affinity = np.zeros((len(counts.on), posterior.shape[1]))
        affinity[folding.cells] = posterior
        return Spectrum.from_bins(
            folding.support,
            self.detected,
            self.detected / spread,
            self.detected * spread,
            affinity,
            counts.on,
            sharp_edge=folding.matrix.sum(axis=0),
            flux=(self.flux, self.log_error()) if has_area else None,
        )


def unfold_likelihood(response: Response, counts: Counts) -> Spectrum | None:
    """The density of the detected gamma rays' true energies; None if they are too few."""
    if counts.signal_to_noise < MIN_SIGNAL_TO_NOISE:
        return None
    return fit_smooth(response, counts).spectrum(counts, response.kind == "area")


def fit_smooth(
    response: Response,
    counts: Counts,
    index_spread: float | None = None,
    prior: Shape | None = None,
) -> SmoothFit:
    """Maximise the penalised likelihood, choosing the penalty on the way.

    Args:
        index_spread: If given, the width of the prior on the index, however many events there are.
        prior: The shape that other data suggest; by default, that of any source.
    """
    response = limited_to_events(response, counts)
    prior = prior or Shape.power_law(response)
    folding = Folding.of(response, counts, prior.flux())
    basis = _basis(folding, prior)
    # Relative variance of the simulated number of events in each true bin.
    sampling = None
    if response.simulated is not None:
        sampling = 1 / np.maximum(response.simulated[folding.support], 0.5)
    stated = np.array([prior.index_error, prior.curvature_error])
    events = max(counts.signal_to_noise, 0) ** 2
    widths = stated * min(max(events / EVENTS_THAT_BORROW, 1) ** 0.5, WIDEST_PRIOR)
    if index_spread is not None:
        stated[0] = widths[0] = index_spread
    penalties = np.empty((len(ROUGHNESS), basis.shape[1]))
    penalties[:, :SMOOTH_TERMS] = 1e-6, *widths**-2
    penalties[:, SMOOTH_TERMS:] = ROUGHNESS[:, None] ** -2
    log_penalties = np.log(penalties)

    theta, log_penalty = folding.flat_start(basis.shape[1]), log_penalties[6]
    choices, gain = 0, math.inf
    for iteration in range(60):
        trust = 1.0 if sampling is None else _trust(folding, np.exp(basis @ theta), sampling)
        tangent = folding.linearise(basis, theta, trust)
        # Choosing the penalty is the costly step, and means little far from the peak.
        if gain < NEAR_PEAK or iteration > 2:
            choices += 1
            belief, means, modes, precision = _average_over_roughness(tangent, penalties)
            # Damped after a while, because penalty and fit can chase each other.
            log_penalty = log_penalty + (belief @ log_penalties - log_penalty) / max(choices - 4, 1)
        theta, gain = folding.climb(basis, tangent, np.exp(log_penalty), trust)
        if choices and gain < CONVERGED:
            break

    # A rare rough candidate would rule the mean variance, but hardly moves a 68% interval.
    covariance = (modes * np.exp(-belief @ np.log(precision))) @ modes.T
    if sampling is not None:
        correction = _sampling_correction(folding, basis, tangent, covariance, sampling)
    # The prior was widened to pull less, not because the shape is less certain.
    pull = covariance[:, 1:SMOOTH_TERMS] * (np.sqrt(widths**2 - stated**2) / widths**2)
    covariance = covariance - pull @ pull.T
    disagreement = means - belief @ means
    covariance += (disagreement.T * belief) @ disagreement
    if sampling is not None:
        covariance += correction
    return SmoothFit(folding, basis, folding.linearise(basis, theta, trust), covariance, prior)


def _basis(folding: Folding, prior: Shape) -> Floats:
    """The log-parabola's terms, then bends that change none of them where the events are."""
    smooth, bends = prior.terms()[folding.support], _bends(folding.matrix.shape[1])
    weighted = smooth.T * (folding.matrix.sum(axis=0) / folding.matrix.sum() + 1e-9)
    overlap = np.linalg.solve(weighted @ smooth + 1e-9 * np.eye(SMOOTH_TERMS), weighted @ bends)
    return np.concatenate([smooth, bends - smooth @ overlap], axis=1)


@lru_cache
def _bends(bins: int) -> Floats:
    """The smoothest bends of a spline, as columns.

    They are eigenvectors of the curvature penalty, scaled so that standard normal coefficients
    let the local index perform a random walk of 1 per square root of a decade.
    """
    curvature = np.diff(np.eye(bins), 2, axis=0) / (np.log(10) * grid.STEP**1.5)
    stiffness, modes = np.linalg.eigh(curvature.T @ curvature)
    return modes[:, 2 : 2 + BENDS] / np.sqrt(stiffness[2 : 2 + BENDS])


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
    share, rotation = np.linalg.eigh(
        whiten[:, SMOOTH_TERMS:] @ whiten[:, SMOOTH_TERMS:].T * penalties[0, -1]
    )
    modes = whiten.T @ rotation
    precision = 1 - np.minimum(share, 1) * (1 - penalties[:, -1:] / penalties[0, -1])
    along = modes.T @ pull
    # The first term is taken relative to the stiffest fit, to keep its digits at 1e7 events.
    fit_gain = (along**2 * (1 / precision - 1)).sum(axis=1)
    complexity = np.log(precision).sum(axis=1) - np.log(penalties).sum(axis=1)
    evidence = (fit_gain - complexity) / 2 + LOG_ROUGHNESS_PRIOR
    belief = np.exp(evidence - evidence.max())
    belief /= belief.sum()
    return belief, (along / precision) @ modes.T, modes, precision
