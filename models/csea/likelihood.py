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
from csea.folding import TINY, Folding, Tangent, limited_to_events
from csea.response import Response
from csea.shape import TYPICAL_CURVATURE, Shape
from csea.smooth import SmoothFit
from csea.spectrum import MIN_SIGNAL_TO_NOISE, Spectrum

BENDS = 22
ACCEPTANCE_MODES = 8  # the most degrees of freedom that a smoothed training spectrum has

ROUGHNESS = np.geomspace(0.1, 60, 20)
"""Candidates for how much the local spectral index wanders within one decade."""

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

SLIGHT_CURVATURES = np.array([0.01, 0.03, 0.1])
"""Candidates for the spread of the density's curvature about that of its prior."""

NEAR_PEAK, SETTLED, CONVERGED = 30.0, 1.0, 0.1  # gains in log-likelihood that a step promises

SMOOTH_TERMS = 3  # amplitude, index and curvature; the bends follow


class _Roughness(NamedTuple):
    """Each candidate's posterior probability and fit, and its precision along the common modes."""

    belief: Floats
    means: Floats
    modes: Floats
    precision: Floats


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
    widest, straight = (WIDEST_BORROWED, 0.0) if prior else (WIDEST_PRIOR, -TYPICAL_CURVATURE)
    prior = prior or Shape.typical(response)
    folding = Folding.of(response, counts, prior.flux())
    basis = _basis(folding, prior)
    # Relative variance of the simulated number of events in each true bin.
    sampling = None
    if response.simulated is not None:
        sampling = 1 / np.maximum(response.simulated[folding.support], 0.5)
    stated = np.array([prior.index_error, prior.curvature_error])
    events = max(counts.signal_to_noise, 0) ** 2
    widths = stated * min(max(events / EVENTS_THAT_BORROW, 1), widest)
    if index_spread is not None:
        stated[0] = widths[0] = index_spread
    penalties = np.empty((len(ROUGHNESS), basis.shape[1]))
    penalties[:, :SMOOTH_TERMS] = 1e-6, *widths**-2
    penalties[:, SMOOTH_TERMS:] = ROUGHNESS[:, None] ** -2
    theta, tangent, trust, choice = _maximise(folding, basis, penalties, sampling)
    belief, means, modes, precision = choice

    # A rare rough candidate would rule the mean variance, but hardly moves a 68% interval.
    posterior = (modes * np.exp(-belief @ np.log(precision))) @ modes.T
    # The prior was widened to pull less, not because the shape is less certain.
    pull = posterior[:, 1:SMOOTH_TERMS] * (np.sqrt(widths**2 - stated**2) / widths**2)
    disagreement = means - belief @ means
    covariance = posterior - pull @ pull.T + (disagreement.T * belief) @ disagreement
    if sampling is not None:
        covariance += _sampling_correction(folding, basis, tangent, posterior, sampling)
    rough = max(round(float(belief @ np.arange(len(belief)))), BAND_ROUGHNESS)
    return SmoothFit(
        folding,
        basis,
        folding.linearise(basis, theta, trust),
        covariance,
        prior,
        _straightening(float(theta[2]), posterior[2], float(widths[1]), straight),
        disagreement[rough],
        covariance + BAND_MIXTURE * ((modes / precision[rough]) @ modes.T - posterior),
    )


def _maximise(
    folding: Folding, basis: Floats, penalties: Floats, sampling: Floats | None
) -> tuple[Floats, Tangent, Floats | float, _Roughness]:
    """The best parameters, with the last step's tangent and trust, and the choice of penalty."""
    log_penalties = np.log(penalties)
    theta, log_penalty = folding.flat_start(basis.shape[1]), log_penalties[FIRST_ROUGHNESS]
    choices, gain, settled = 0, math.inf, False
    for iteration in range(60):
        trust = 1.0 if sampling is None else _trust(folding, np.exp(basis @ theta), sampling)
        tangent = folding.linearise(basis, theta, trust)
        # Choosing the penalty is the costly step, and means little far from the peak.
        if (gain < NEAR_PEAK or iteration > 2) and not settled:
            choices += 1
            choice = _average_over_roughness(tangent, penalties)
            # Damped after a while, because penalty and fit can chase each other.
            change = choice.belief @ log_penalties - log_penalty
            log_penalty = log_penalty + change / max(choices - 4, 1)
        theta, gain = folding.climb(basis, tangent, np.exp(log_penalty), trust)
        settled = settled or (choices > 0 and gain < SETTLED)
        if settled and gain < CONVERGED:
            break
    return theta, tangent, trust, choice


def _straightening(curvature: float, covariances: Floats, width: float, straight: float) -> Floats:
    """The step in all parameters if the curvature's prior of this `width` becomes a narrow one.

    Args:
        covariances: Of the curvature with each parameter.
        straight: The middle of the narrow prior.
    """
    precision = max(1 / covariances[2] - width**-2, 1e-6)  # that the data alone give
    measured = curvature / covariances[2] / precision - straight
    variances = SLIGHT_CURVATURES**2 + 1 / precision
    log_evidence = -(measured**2 / variances + np.log(variances)) / 2
    belief = np.exp(log_evidence - log_evidence.max())
    kept = belief @ (SLIGHT_CURVATURES**2 / variances) / belief.sum()
    return np.asarray(covariances / covariances[2] * (straight + kept * measured - curvature))


def _basis(folding: Folding, prior: Shape) -> Floats:
    """The log-parabola's terms, then bends that change none of them where the events are."""
    smooth, bends = prior.terms()[folding.support], _bends(folding.matrix.shape[1])
    weighted = smooth.T * (folding.detected / folding.detected.sum() + 1e-9)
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
    simulation = folding.matrix @ (folding.detected * weights**2 * sampling)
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


def _average_over_roughness(tangent: Tangent, penalties: Floats) -> _Roughness:
    """In Laplace's approximation about the tangent."""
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
    return _Roughness(belief, (along / precision) @ modes.T, modes, precision)
