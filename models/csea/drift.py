"""Has the spectrum's shape changed between two windows? EMD and KS, with p-values.

The threshold of a Cherenkov telescope moves with the zenith angle, so both windows are first put
under one response: at each energy, the smaller of their two acceptances.
"""

import math
from functools import cache

import numpy as np

from csea import grid
from csea.arrays import Floats, Mask
from csea.compiled import compiled
from csea.counts import Counts
from csea.distances import emd_and_ks
from csea.folding import TINY
from csea.likelihood import fit_smooth
from csea.linear import sweep
from csea.response import RESPONSE_ERROR
from csea.sample import Sample

Curve = tuple[Floats, Floats]
"""log10 energies, and the density there."""

MODES = 6
STRETCHES = (1, 1, 1, 1, 1, 1), (1, 1, 1, 1.2, 1.5, 3), (1, 1, 1.3, 2, 3, 4), (1, 1, 1, 1.3, 2, 8)
TILTS = np.geomspace(1, 0.02, 24)  # among which the Chernoff bound is optimised
SKY_CHANGED = 9.35  # chi-square of three degrees of freedom, at 2.5%

FREE = MODES + 2
"""Parameters that are free under the null: the common shape, and each sample's brightness."""

_WAVES = np.pi * np.arange(1, MODES)[:, None]
_DAMPING = 0.05 * np.arange(MODES) ** 2.0


def distances(a: Sample, b: Sample, curves: tuple[Curve, Curve]) -> tuple[float, float]:
    """EMD (in log10 E) and KS between the samples' densities under the common response."""
    (first, _), (second, _) = curves
    edges = first[0] - 1e-9, second[0] - 1e-9  # keep hard edges hard
    x = np.sort(np.concatenate([first, second, edges]), kind="stable")
    f, g = (
        np.interp(x, *curve, left=0, right=0) * np.interp(x, grid.CENTERS, kept) + TINY
        for curve, kept in zip(curves, _common_share(a, b), strict=True)
    )
    return emd_and_ks(x, f, g)


def p_values(
    a: Sample, b: Sample, detected: tuple[Floats, Floats] | None = None
) -> tuple[float, float]:
    """The chances of so large an EMD, and so large a KS distance, if the shape did not change.

    Each sample's own fit picks its own smoothness, which no null distribution could follow. So the
    distances are recomputed at one smoothness, about the mean of both fits. There the gap between
    the distribution functions is linear in the counts, and its null is known, with the background
    and the unfolding's noise in it.

    Args:
        detected: Each sample's unfolded gamma rays per true bin, if they are at hand.
    """
    if detected is None:
        fits = (fit_smooth(s.per_second, s.counts, livetime=s.livetime) for s in (a, b))
        first, second = (fit.detected_everywhere() for fit in fits)
        detected = first, second
    acceptance = np.array([a.per_second.acceptance, b.per_second.acceptance])
    common = np.minimum(acceptance[0], acceptance[1])
    acceptance += TINY
    # Each is as bright as the energies that both see suggest, and counts where it is sensitive.
    brightness = (detected / acceptance).dot(common) + TINY
    flux = (detected[0] + detected[1]) / brightness.dot(acceptance)
    seen = flux.nonzero()[0]
    support = slice(seen[0], seen[-1] + 1)
    density = (flux * common)[support] + TINY
    density /= density.sum()
    modes = _shape_modes(grid.CENTERS[support], density)
    score, information = _score_of_change(a, b, support, modes * flux[support])

    # Unfolding amplifies the noise of short waves, so they are damped, as the spline damps them.
    cumulative = (modes[1:] * density).cumsum(axis=1).T
    if len(density) > 20:  # Every other energy that holds events tells the gap as well as all do.
        cumulative = cumulative[density > 1e-4][::2]
    per_score = cumulative.dot(sweep(information, _DAMPING * information[0, 0]))
    gap = per_score.dot(np.linalg.cholesky(information))
    axes = np.linalg.eigh(gap.T.dot(gap))[1]
    emd_p, ks_p = _tails(per_score.dot(score), gap.dot(axes), *_directions())
    return min(max(emd_p, 1e-300), 1), min(max(ks_p, 1e-300), 1)


def expected_sample(like: Sample, flux: Floats, index_error: float) -> tuple[Sample, Curve]:
    """The mean counts and the density of a sample that would fix the index of `flux` as well."""
    detected = like.per_second.acceptance * flux
    shares = detected / detected.sum()
    ln_energy = grid.CENTERS * np.log(10)
    events = 1 / (index_error**2 * (shares @ (ln_energy - shares @ ln_energy) ** 2 + TINY))
    counts = Counts(like.per_second.matrix @ flux * events / detected.sum())
    return Sample(like.per_second, counts, like.livetime), (grid.CENTERS, shares * events)


def _common_share(a: Sample, b: Sample) -> Floats:
    """Per true bin, the share of each sample's events that the common response keeps."""
    acceptance = np.array([s.per_second.acceptance for s in (a, b)]) + TINY
    return np.minimum(acceptance[0], acceptance[1]) / acceptance


def _shape_modes(log10_energy: Floats, density: Floats) -> Floats:
    """Rows of changes to the log-density: 1, then the index and waves along the quantiles."""
    rows = np.empty((1 + MODES, len(density)))
    rows[0], rows[1], rows[2:] = 1, log10_energy, np.cos(_WAVES * (density.cumsum() - density / 2))
    modes = rows[1:]
    modes -= modes.dot(density)[:, None]
    modes /= np.sqrt((modes * modes).dot(density) + TINY)[:, None]
    return rows


def _score_of_change(a: Sample, b: Sample, support: slice, fluxes: Floats) -> tuple[Floats, Floats]:
    """The evidence for a change along each mode, and its covariance.

    Args:
        fluxes: Rows on `support`: the common flux, and its change with each mode.
    """
    folded = np.array([s.per_second.matrix[:, support] @ fluxes.T for s in (a, b)])
    cells = folded[0, :, 0] + folded[1, :, 0] > 0
    folded = folded[:, cells]
    excess, noise = np.array(
        [[a.counts.excess, b.counts.excess], [a.counts.noise, b.counts.noise]]
    )[..., cells]
    signals = folded[..., 0]
    events = np.maximum(excess.sum(axis=1), 1)
    folded *= (events / (signals.sum(axis=1) + TINY))[:, None, None]
    variance, residual = (signals + noise + TINY).ravel(), (excess - signals).ravel()

    slopes = (folded @ _parameters()).reshape(len(variance), -1)
    normal = (slopes.T / variance).dot(slopes)
    absorbed = sweep(normal, 1e-9 * normal.diagonal()[:FREE] + TINY)[:FREE, FREE:]
    change = slopes[:, FREE:] - slopes[:, :FREE] @ absorbed
    weights = change / variance[:, None]
    of_first = weights[: len(signals[0])]

    shift = signals[0] - signals[1] * (events[0] / events[1])
    mismodelled = RESPONSE_ERROR * shift.dot(of_first)
    covariance = change.T.dot(weights) + mismodelled[:, None] * mismodelled
    score = residual.dot(weights)
    surprise = score.dot(sweep(covariance, _ridge(covariance))).dot(score)
    if surprise > MODES:  # A lesser change needs no excuse.
        both = folded[0] + folded[1]
        tilts = both[:, 1:3] / (both[:, :1] + TINY)
        excused = (tilts.dot(_change_of_sky(a, b, cells, tilts)).T * signals[0]).dot(of_first)
        covariance += excused.T.dot(excused)
    ridge = _ridge(covariance)
    along = sweep(covariance, ridge).dot(score)
    discount = _poisson_discount(weights.dot(along), variance, float(score.dot(along)))
    return score * discount, covariance + np.diag(ridge)


@cache
def _parameters() -> Floats:
    """For each sample, from its brightness and modes to the `FREE` parameters and the change."""
    brightness, modes = np.eye(1 + MODES)[:, :1], np.eye(1 + MODES)[:, 1:]
    first = [modes, brightness, brightness, modes / 2]
    second = [modes, brightness, 0 * brightness, -modes / 2]
    return np.array([np.hstack(first), np.hstack(second)])


def _change_of_sky(a: Sample, b: Sample, cells: Mask, tilts: Floats) -> Floats:
    """The OFF events as a control: what changed them has changed the gamma rays too.

    Args:
        tilts: (cells, 2): changes of shape, in the logarithm of each cell's rate.

    Returns:
        Their size in the OFF events, and then its errors, as columns. There are none unless the
        OFF events changed in rate or shape.
    """
    unchanged = np.zeros((2, 0))
    if not (np.count_nonzero(a.counts.background) and np.count_nonzero(b.counts.background)):
        return unchanged
    off = np.array([a.counts.background, b.counts.background])[:, cells]
    variance = np.add(a.counts.background_variance, b.counts.background_variance)[cells]
    first, second = (s.per_second.matrix.dot(grid.TYPICAL_FLUX)[cells] * s.livetime for s in (a, b))
    share, all_off = first / (first + second + TINY), off[0] + off[1]
    terms = np.ones((len(share), 3))
    terms[:, 1:] = tilts
    score = (off[0] - share * all_off).dot(terms)
    binomial = terms.T * (share * (1 - share))
    noise, information = (binomial * variance).dot(terms), (binomial * all_off).dot(terms)
    if score.dot(sweep(noise, _ridge(noise))).dot(score) < SKY_CHANGED:
        return unchanged
    errors = np.linalg.cholesky(noise + np.diag(_ridge(noise)))
    return sweep(information, _ridge(information))[1:].dot(np.column_stack([score, errors]))


def _ridge(covariance: Floats) -> Floats:
    """Makes it invertible even where the events fill fewer cells than it has rows."""
    return np.full(len(covariance), 1e-9 * (sum(covariance.diagonal().tolist()) + 1))


@compiled
def _poisson_discount(weights: Floats, variance: Floats, observed: float) -> float:
    """How much less surprising a weighted sum is for Poisson counts than for Gaussian ones.

    This is the ratio of the two Chernoff exponents' roots. It matters for a few events far out in
    the tail, which is where false alarms come from.
    """
    if observed < 1:
        return 1.0
    best = -math.inf
    for tilt in TILTS:
        exponent = tilt * observed
        for i in range(len(weights)):
            tilted = min(tilt * weights[i], 50.0)
            exponent -= (math.expm1(tilted) - tilted) * variance[i]
        if exponent < best:  # It is concave in the tilt.
            break
        best = exponent
    return math.sqrt(min(max(2 * best / observed, 0.0), 1.0))


@compiled
def _tails(
    observed: Floats, gaps: Floats, directions: Floats, weights: Floats
) -> tuple[float, float]:
    """The chances that the sum, and the largest, of `|gaps @ z|` reach those of `|observed|`.

    Args:
        gaps: (energies, `MODES`), for a standard normal vector z.
    """
    null, area, widest = np.zeros((2, len(weights))), 0.0, 0.0
    for i in range(len(gaps)):
        area, widest = area + abs(observed[i]), max(widest, abs(observed[i]))
        for d in range(len(weights)):
            gap = 0.0
            for mode in range(MODES):
                gap += gaps[i, mode] * directions[mode, d]
            null[0, d] += abs(gap)
            null[1, d] = max(null[1, d], abs(gap))
    chances = np.zeros(2)
    for test in range(2):
        for d in range(len(weights)):
            half = ((widest if test else area) / (null[test, d] + TINY)) ** 2 / 2
            # The chance that a standard normal vector of six dimensions reaches that far.
            chances[test] += weights[d] * math.exp(-half) * (1 + half + half**2 / 2)
    return chances[0], chances[1]


@cache
def _directions() -> tuple[Floats, Floats]:
    """Fixed points on the unit sphere, with their weights. The radius is integrated exactly.

    Large gaps come along the last few axes alone, so the points are drawn towards those: each
    group follows a normal distribution stretched by one row of `STRETCHES`.
    """
    stretches = np.array(STRETCHES)[:, :, None]
    points = np.hstack(
        stretches * np.random.default_rng(0).normal(size=(len(stretches), MODES, 80))
    )
    points /= np.linalg.norm(points, axis=0)
    crowding = ((points / stretches) ** 2).sum(axis=1) ** (-MODES / 2) / stretches.prod(axis=1)
    weights = 1 / crowding.sum(axis=0)
    return np.ascontiguousarray(points), weights / weights.sum()
