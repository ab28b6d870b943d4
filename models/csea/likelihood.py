"""Unfolding by re-weighting a frozen response: the default method.

CSEA re-weights the training events until they match the observation, and retrains each time. Here
the same weights act on the response instead. Their logarithm is a log-parabola plus a smoothing
spline in log E. How far the spline may bend is taken from the data, by marginal likelihood.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from csea import grid
from csea.arrays import Floats
from csea.counts import Counts
from csea.folding import Folding, Tangent, limited_to_events
from csea.linear import orthonormal, sweep
from csea.response import Response
from csea.shape import TYPICAL_CURVATURE, Shape
from csea.smooth import SmoothFit
from csea.spectrum import MIN_SIGNAL_TO_NOISE, Spectrum

BENDS = 22
ACCEPTANCE_MODES = 8  # the most degrees of freedom that a smoothed training spectrum has

ROUGHNESS = np.geomspace(0.1, 60, 20)
"""Candidates for how much the local spectral index wanders within one decade."""

PENALTIES = ROUGHNESS**-2
LOG_PENALTIES = np.log(PENALTIES)
"""On each bend, under each candidate."""

LOG_ROUGHNESS_PRIOR = -0.5 * np.log1p(ROUGHNESS**2)
"""No preference up to 1; sharp features must earn their place."""

FIRST_ROUGHNESS = 6  # the candidate of the first steps

EVENTS_THAT_BORROW = 8.0
"""So few events take a prior shape at its word. More widen it, lest it bias them."""

WIDEST_PRIOR, WIDEST_BORROWED = 4.0, 2.0
"""Times the stated errors of any source's shape, and of this source's own."""

BAND_ROUGHNESS, BAND_MIXTURE = 12, 0.3
"""The candidate about which the band lies, and the share of its covariance in the band's; most of
the rest is its prior's, not scatter. scripts/benchmarks/coverage_of_band.py checks both."""

SLIGHT_CURVATURES = 0.01, 0.03, 0.1
"""Candidates for the spread of the density's curvature about that of its prior."""

NEAR_PEAK, SETTLED, CONVERGED = 30.0, 1.0, 0.1  # gains in log-likelihood that a step promises

SMOOTH_TERMS = 3  # amplitude, index and curvature; the bends follow
_RIDGE = np.full(SMOOTH_TERMS, 1e-9)


class _Roughness(NamedTuple):
    """The fits under all candidates for the roughness. They differ along common modes.

    Attributes:
        belief: Each candidate's posterior probability.
        amplitudes, precision: (candidates, modes): the fit along each mode, and its precision.
        rotation: From modes to bends.
        swept: The information, with the smooth terms eliminated.
    """

    belief: Floats
    amplitudes: Floats
    precision: Floats
    rotation: Floats
    swept: Floats

    def modes(self) -> Floats:
        """(parameters, modes): their bends, and the smooth terms that then fit best."""
        following = self.swept[:SMOOTH_TERMS, SMOOTH_TERMS:-1].dot(self.rotation)
        return np.concatenate([-following, self.rotation])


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
    livetime: float = 1.0,
) -> SmoothFit:
    """Maximise the penalised likelihood, choosing the penalty on the way.

    Args:
        index_spread: If given, the width of the prior on the index, however many events there are.
        prior: The shape that other data suggest; by default, that of any source.
        livetime: The seconds over which the response made the counts; 1 if it is an exposure.
    """
    response = limited_to_events(response, counts)
    widest, straight = (WIDEST_BORROWED, 0.0) if prior else (WIDEST_PRIOR, -TYPICAL_CURVATURE)
    prior = prior or Shape.typical(response)
    folding = Folding(response, counts, prior.flux(), livetime, sampled=True)
    basis = _basis(folding, prior)
    widening = min(max(max(counts.signal_to_noise, 0) ** 2 / EVENTS_THAT_BORROW, 1), widest)
    stated = [prior.index_error, prior.curvature_error]
    widths = [error * widening for error in stated]
    if index_spread is not None:
        stated[0] = widths[0] = index_spread
    theta, tangent, choice = _maximise(folding, basis, np.array([1e3, *widths]) ** -2)
    belief, precision, modes = choice.belief, choice.precision, choice.modes()

    # A rare rough candidate would rule the mean variance, but hardly moves a 68% interval.
    variances = np.exp(-belief.dot(np.log(precision)))
    posterior = (modes * variances).dot(modes.T)
    posterior[:SMOOTH_TERMS, :SMOOTH_TERMS] += choice.swept[:SMOOTH_TERMS, :SMOOTH_TERMS]
    # The prior was widened to pull less, not because the shape is less certain.
    added = [math.sqrt(w**2 - s**2) / w**2 for w, s in zip(widths, stated, strict=True)]
    pull = posterior[:, 1:SMOOTH_TERMS] * added
    disagreement = (choice.amplitudes - belief.dot(choice.amplitudes)).dot(modes.T)
    covariance = posterior - pull.dot(pull.T) + (disagreement.T * belief).dot(disagreement)
    if folding.sampling is not None:
        covariance += _sampling_correction(folding, basis, tangent, posterior, folding.sampling)
    rough = max(round(float(belief.dot(np.arange(len(belief))))), BAND_ROUGHNESS)
    rougher = BAND_MIXTURE * (1 / precision[rough] - variances)
    return SmoothFit(
        folding,
        basis,
        theta,
        np.exp(basis.dot(theta)),
        covariance,
        prior,
        _straightening(float(theta[2]), posterior[2], widths[1], straight),
        disagreement[rough],
        covariance + (modes * rougher).dot(modes.T),
    )


def _maximise(
    folding: Folding, basis: Floats, smooth_penalty: Floats
) -> tuple[Floats, Tangent, _Roughness]:
    """The best parameters, with the last step's tangent and the choice of penalty."""
    theta, log_penalty = folding.flat_start(basis.shape[1]), LOG_PENALTIES[FIRST_ROUGHNESS]
    penalty = np.empty(len(theta))
    penalty[:SMOOTH_TERMS] = smooth_penalty
    choices, gain, settled = 0, math.inf, False
    for iteration in range(60):
        tangent = folding.linearise(basis, theta)
        # Choosing the penalty is the costly step, and means little far from the peak.
        if (gain < NEAR_PEAK or iteration > 2) and not settled:
            choices += 1
            choice = _average_over_roughness(tangent, smooth_penalty)
            # Damped after a while, because penalty and fit can chase each other.
            log_penalty += (choice.belief.dot(LOG_PENALTIES) - log_penalty) / max(choices - 4, 1)
        penalty[SMOOTH_TERMS:] = math.exp(log_penalty)
        theta, gain = folding.climb(basis, tangent, penalty)
        settled = settled or (choices > 0 and gain < SETTLED)
        if settled and gain < CONVERGED:
            break
    return theta, tangent, choice


def _straightening(curvature: float, covariances: Floats, width: float, straight: float) -> Floats:
    """The step in all parameters if the curvature's prior of this `width` becomes a narrow one.

    Args:
        covariances: Of the curvature with each parameter.
        straight: The middle of the narrow prior.
    """
    variance = float(covariances[2])
    precision = max(1 / variance - width**-2, 1e-6)  # that the data alone give
    measured = curvature / variance / precision - straight
    totals = [spread**2 + 1 / precision for spread in SLIGHT_CURVATURES]
    deviances = [measured**2 / total + math.log(total) for total in totals]
    beliefs = [math.exp((min(deviances) - deviance) / 2) for deviance in deviances]
    lost = sum(b / total for b, total in zip(beliefs, totals, strict=True)) / precision
    kept = 1 - lost / sum(beliefs)
    return covariances * ((straight + kept * measured - curvature) / variance)


def _basis(folding: Folding, prior: Shape) -> Floats:
    """The log-parabola's terms, then bends that change none of them where the events are."""
    smooth, detected = prior.terms()[folding.support], folding.detected
    basis = np.concatenate([smooth, _bends(len(smooth))], axis=1)
    weighted = smooth.T * (detected / detected.sum() + 1e-9)
    overlap = sweep(weighted.dot(basis), _RIDGE)
    overlap[:, :SMOOTH_TERMS] = 0
    basis -= smooth.dot(overlap)
    return basis


@lru_cache
def _bends(bins: int) -> Floats:
    """The smoothest bends of a spline, as columns.

    They are eigenvectors of the curvature penalty, scaled so that standard normal coefficients
    let the local index perform a random walk of 1 per square root of a decade.
    """
    curvature = np.diff(np.eye(bins), 2, axis=0) / (np.log(10) * grid.STEP**1.5)
    stiffness, modes = np.linalg.eigh(curvature.T @ curvature)
    return np.ascontiguousarray(modes[:, 2 : 2 + BENDS] / np.sqrt(stiffness[2 : 2 + BENDS]))


def _sampling_correction(
    folding: Folding, basis: Floats, tangent: Tangent, covariance: Floats, sampling: Floats
) -> Floats:
    """What changes in the covariance because the simulation fell unevenly in true energy.

    `Tangent.trust` counts that as noise. But the weights undo it as far as they can bend, and of
    the rest only the part stays that survived the smoothing of the acceptance.
    """
    scatter = np.sqrt(sampling)
    weight = 1 / scatter
    weight[0], weight[-1] = 1e-3 * weight[0], 1e-3 * weight[-1]  # may be only partly covered
    modes, mixture = orthonormal(np.multiply(basis.T[:ACCEPTANCE_MODES], weight, order="C"))
    # The smoothing kept the noise of those modes that the acceptance visibly contains.
    contained = (np.abs(modes.dot(weight * np.log(sampling))) > 1).nonzero()[0]
    kept = min(max(contained[-1] + 1 if len(contained) else 0, SMOOTH_TERMS), len(modes))
    signal = folding.matrix.dot((modes[:kept] * (folding.exposure * tangent.weights * scatter)).T)
    score = (tangent.rows.T[:-1] * np.sqrt(tangent.trust / tangent.mean)).dot(signal)
    undone = covariance.dot(score)
    remaining = -undone
    remaining[:kept] += mixture[:kept, :kept].T
    return remaining.dot(remaining.T) - undone.dot(undone.T)


def _average_over_roughness(tangent: Tangent, smooth_penalty: Floats) -> _Roughness:
    """In Laplace's approximation about the tangent."""
    system = tangent.normal[:-1].copy()
    system[:, -1] += tangent.theta.dot(system[:, :-1])  # the score at zero, not at theta
    swept = sweep(system, smooth_penalty)
    # One decomposition serves all candidates, which penalise every bend alike.
    information, rotation = np.linalg.eigh(swept[SMOOTH_TERMS:, SMOOTH_TERMS:-1])
    score = swept[SMOOTH_TERMS:, -1].dot(rotation)
    precision = PENALTIES[:, None] + np.maximum(information, 0)
    amplitudes = score / precision
    complexity = np.log(precision).sum(axis=1) - len(score) * LOG_PENALTIES
    evidence = (amplitudes.dot(score) - complexity) / 2 + LOG_ROUGHNESS_PRIOR
    belief = np.exp(evidence - evidence.max())
    return _Roughness(belief / belief.sum(), amplitudes, precision, rotation, swept)
