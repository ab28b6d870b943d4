"""Unfolding by re-weighting a frozen response: the default method.

CSEA re-weights the training events until they match the observation, and retrains each time. Here
the same weights act on the response instead. Their logarithm is a log-parabola plus a smoothing
spline in log E. How far the spline may bend is taken from the data, by marginal likelihood.
"""

import math

import numpy as np

from csea.arrays import Floats
from csea.counts import Counts
from csea.folding import Folding, Tangent, limited_to_events
from csea.linear import ridge_evidence, sweep
from csea.response import Response
from csea.shape import TYPICAL_CURVATURE, Shape
from csea.smooth import SmoothFit
from csea.spectrum import MIN_SIGNAL_TO_NOISE, Spectrum
from csea.spline import SMOOTH_TERMS, Spline, spline_about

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

_CANDIDATES = np.arange(float(len(ROUGHNESS)))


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
    spline = spline_about(response, prior)
    prior, basis = spline.prior, spline.basis
    folding = Folding(response, counts, spline.reference, livetime, spline.sampling)
    widening = min(max(max(counts.signal_to_noise, 0) ** 2 / EVENTS_THAT_BORROW, 1), widest)
    stated = [prior.index_error, prior.curvature_error]
    widths = [error * widening for error in stated]
    if index_spread is not None:
        stated[0] = widths[0] = index_spread
    smooth_penalty = np.array([1e-6, widths[0] ** -2, widths[1] ** -2])
    theta, tangent, belief, swept = _maximise(folding, basis, smooth_penalty)
    modes, precision, amplitudes = _modes(swept)

    # A rare rough candidate would rule the mean variance, but hardly moves a 68% interval.
    variances = np.exp(-belief.dot(np.log(precision)))
    posterior = (modes * variances).dot(modes.T)
    posterior[:SMOOTH_TERMS, :SMOOTH_TERMS] += swept[:SMOOTH_TERMS, :SMOOTH_TERMS]
    # The prior was widened to pull less, not because the shape is less certain.
    added = [math.sqrt(w**2 - s**2) / w**2 for w, s in zip(widths, stated, strict=True)]
    pull = posterior[:, 1:SMOOTH_TERMS] * added
    disagreement = (amplitudes - belief.dot(amplitudes)).dot(modes.T)
    covariance = posterior - pull.dot(pull.T) + (disagreement.T * belief).dot(disagreement)
    if spline.sampling is not None:
        covariance += _sampling_correction(folding, spline, tangent, posterior)
    rough = max(round(belief.dot(_CANDIDATES)), BAND_ROUGHNESS)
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
) -> tuple[Floats, Tangent, Floats, Floats]:
    """The best parameters, the last step's tangent, and the last result of `_weigh_roughness`."""
    theta, log_penalty = folding.flat_start(basis.shape[1]), LOG_PENALTIES[FIRST_ROUGHNESS]
    penalty = np.empty(len(theta))
    penalty[:SMOOTH_TERMS] = smooth_penalty
    choices, gain, settled = 0, math.inf, False
    for iteration in range(60):
        tangent = folding.linearise(basis, theta)
        # Choosing the penalty means little far from the peak.
        if (gain < NEAR_PEAK or iteration > 2) and not settled:
            choices += 1
            belief, swept = _weigh_roughness(tangent, smooth_penalty)
            # Damped after a while, because penalty and fit can chase each other.
            log_penalty += (belief.dot(LOG_PENALTIES) - log_penalty) / max(choices - 4, 1)
        penalty[SMOOTH_TERMS:] = math.exp(log_penalty)
        theta, gain = folding.climb(basis, tangent, penalty)
        settled = settled or (choices > 0 and gain < SETTLED)
        if settled and gain < CONVERGED:
            break
    return theta, tangent, belief, swept


def _weigh_roughness(tangent: Tangent, smooth_penalty: Floats) -> tuple[Floats, Floats]:
    """Each candidate's posterior probability, in Laplace's approximation about the tangent.

    Returns:
        That, and the information and the score at zero with the smooth terms swept out.
    """
    normal = tangent.normal.copy()
    normal[-1] += tangent.theta.dot(normal[:-1])
    swept = sweep(normal, smooth_penalty)
    evidence = ridge_evidence(swept[SMOOTH_TERMS:, SMOOTH_TERMS:].copy(), PENALTIES)
    evidence += LOG_ROUGHNESS_PRIOR
    belief = np.exp(evidence - evidence.max())
    return belief / belief.sum(), swept


def _modes(swept: Floats) -> tuple[Floats, Floats, Floats]:
    """The fits under all candidates differ along common modes, since each penalises bends alike.

    Returns:
        (parameters, modes): their bends, and the smooth terms that then fit best. And twice
        (candidates, modes): the precision along each mode, and the fit along it.
    """
    bends = slice(SMOOTH_TERMS, -1)
    information, rotation = np.linalg.eigh(swept[bends, bends])
    modes = np.concatenate([-swept[:SMOOTH_TERMS, bends].dot(rotation), rotation])
    precision = PENALTIES[:, None] + np.maximum(information, 0)
    return modes, precision, swept[-1, bends].dot(rotation) / precision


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


def _sampling_correction(
    folding: Folding, spline: Spline, tangent: Tangent, covariance: Floats
) -> Floats:
    """What changes in the covariance because the simulation fell unevenly in true energy.

    `Tangent.trust` counts that as noise. But the weights undo it as far as they can bend, and of
    the rest only the part stays that survived the smoothing of the acceptance.
    """
    in_bins, in_parameters = spline.acceptance_errors
    signal = folding.matrix.dot(in_bins * (folding.exposure * tangent.weights)[:, None])
    score = tangent.rows.T.dot(signal * np.sqrt(tangent.trust / tangent.mean)[:, None])
    undone = covariance.dot(score[:-1])
    remaining = in_parameters - undone
    return remaining.dot(remaining.T) - undone.dot(undone.T)
