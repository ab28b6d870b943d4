"""Has the spectrum's shape changed between two windows? EMD and KS, with p-values.

The threshold of a Cherenkov telescope moves with the zenith angle, so both windows are first put
under one response: at each energy, the smaller of their two acceptances.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from csea import grid
from csea.arrays import Floats, Mask
from csea.counts import Counts
from csea.distances import emd_and_ks
from csea.folding import TINY
from csea.likelihood import fit_smooth
from csea.response import RESPONSE_ERROR, Response, exposure

Curve = tuple[Floats, Floats]
"""log10 energies, and the density there."""

MODES = 6
STRETCHES = (1, 1, 1, 1, 1, 1), (1, 1, 1, 1.2, 1.5, 3), (1, 1, 1.3, 2, 3, 4), (1, 1, 1, 1.3, 2, 8)
TILTS = np.geomspace(0.02, 1, 24)  # among which the Chernoff bound is optimised
SKY_CHANGED = 9.35  # chi-square of three degrees of freedom, at 2.5%


@dataclass(frozen=True, eq=False)
class Sample:
    """One window's data. `response` is an exposure: it maps flux to counts."""

    response: Response
    counts: Counts
    livetime: float

    @classmethod
    def of(cls, parts: list[tuple[Response, float]], counts: Counts, livetime: float) -> Sample:
        """From the live seconds under each response."""
        return cls(exposure(parts), counts, livetime)


def distances(a: Sample, b: Sample, curves: tuple[Curve, Curve]) -> tuple[float, float]:
    """EMD (in log10 E) and KS between the samples' densities under the common response."""
    (first, _), (second, _) = curves
    edges = first[0] - 1e-9, second[0] - 1e-9  # keep hard edges hard
    x = np.sort(np.concatenate([first, second, edges]))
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
        first, second = (fit_smooth(s.response, s.counts).detected_everywhere() for s in (a, b))
        detected = first, second
    common = np.minimum(a.response.acceptance / a.livetime, b.response.acceptance / b.livetime)
    exposures = np.array([a.response.acceptance, b.response.acceptance]) + TINY
    # Each is as bright as the energies that both see suggest, and counts where it is sensitive.
    brightness = (np.array(detected) / exposures) @ common + TINY
    flux = (detected[0] + detected[1]) / (brightness @ exposures)
    seen = np.flatnonzero(flux)
    support = slice(seen[0], seen[-1] + 1)
    density = (flux * common)[support] + TINY
    density /= density.sum()
    modes = _shape_modes(grid.CENTERS[support], density)
    z, root = _score_of_change(a, b, flux, support, modes)

    # Unfolding amplifies the noise of short waves, so they are damped, as the spline damps them.
    information = root @ root.T
    damping = 0.05 * information[0, 0] * np.arange(MODES) ** 2
    change = np.linalg.solve(information + np.diag(damping), root)
    cumulative = np.cumsum(density[:, None] * modes, axis=0)
    # Every other energy that holds events tells the gap as well as all do.
    gap = cumulative[density > 1e-4][::2] @ change if len(density) > 20 else cumulative @ change
    axes = np.linalg.eigh(gap.T @ gap)[1]
    directions, weights = _directions()
    observed, null = np.abs(gap @ z), np.abs((gap @ axes) @ directions) + TINY
    half = np.array([observed.sum() / null.sum(axis=0), observed.max() / null.max(axis=0)]) ** 2 / 2
    # The chance that a standard normal vector of six dimensions reaches that far.
    emd_p, ks_p = ((np.exp(-half) * (1 + half + half**2 / 2)) @ weights).tolist()
    return min(max(emd_p, 1e-300), 1), min(max(ks_p, 1e-300), 1)


def expected_sample(like: Sample, flux: Floats, index_error: float) -> tuple[Sample, Curve]:
    """The mean counts and the density of a sample that would fix the index of `flux` as well."""
    detected = like.response.acceptance * flux
    shares = detected / detected.sum()
    ln_energy = grid.CENTERS * np.log(10)
    events = 1 / (index_error**2 * (shares @ (ln_energy - shares @ ln_energy) ** 2 + TINY))
    counts = Counts(like.response.matrix @ flux * events / detected.sum())
    return Sample(like.response, counts, like.livetime), (grid.CENTERS, shares * events)


def _common_share(a: Sample, b: Sample) -> Floats:
    """Per true bin, the share of each sample's events that the common response keeps."""
    acceptance = np.array([s.response.acceptance / s.livetime for s in (a, b)]) + TINY
    return acceptance.min(axis=0) / acceptance


def _shape_modes(log10_energy: Floats, density: Floats) -> Floats:
    """Changes of the log-density, of zero mean: the index, and waves along the quantiles."""
    quantile = np.cumsum(density) - density / 2
    waves = np.cos(np.pi * quantile[:, None] * np.arange(1, MODES))
    modes = np.column_stack([log10_energy, waves])
    modes -= density @ modes
    return modes / np.sqrt(density @ modes**2 + TINY)


def _score_of_change(
    a: Sample, b: Sample, flux: Floats, support: slice, modes: Floats
) -> tuple[Floats, Floats]:
    """The evidence for a change as standard normal numbers, and the root of its information."""
    cells = (a.response.matrix @ flux + b.response.matrix @ flux) > 0
    signals, slopes = [], []
    for sample in (a, b):
        expected = sample.response.matrix[cells, support] * flux[support]
        expected *= max(float(sample.counts.excess[cells].sum()), 1) / (expected.sum() + TINY)
        signals.append(expected.sum(axis=1))
        slopes.append(expected @ modes)
    signal, zero = np.concatenate(signals), np.zeros_like(signals[0])
    variance = signal + np.concatenate([s.counts.noise[cells] for s in (a, b)]) + TINY
    residual = np.concatenate([s.counts.excess[cells] for s in (a, b)]) - signal

    # Free under the null: the common shape and each window's brightness.
    free = np.column_stack([np.vstack(slopes), signal, np.concatenate([signals[0], zero])])
    change = np.vstack([slopes[0], -slopes[1]]) / 2
    weighted = free.T / variance
    normal = weighted @ free
    change -= free @ np.linalg.solve(
        normal + np.diag(1e-9 * normal.diagonal() + TINY), weighted @ change
    )
    weights = change / variance[:, None]

    shift = signals[0] / (signals[0].sum() + TINY) - signals[1] / (signals[1].sum() + TINY)
    mismodelled = RESPONSE_ERROR * signals[0].sum() * np.concatenate([shift, zero]) @ weights
    covariance = change.T @ weights + np.outer(mismodelled, mismodelled)
    score = residual @ weights
    if (
        score @ np.linalg.solve(_invertible(covariance), score) > MODES
    ):  # A lesser change needs no excuse.
        tilts = (slopes[0] + slopes[1])[:, :2] / (signals[0] + signals[1] + TINY)[:, None]
        excused = (
            (tilts @ _change_of_sky(a, b, cells, tilts)).T * signals[0] @ weights[: len(tilts)]
        )
        covariance += excused.T @ excused
    root = np.linalg.cholesky(_invertible(covariance))
    weights = np.linalg.solve(root, weights.T).T
    z = residual @ weights
    return z * _poisson_discount(weights @ z, variance, float(z @ z)), root


def _change_of_sky(a: Sample, b: Sample, cells: Mask, tilts: Floats) -> Floats:
    """The OFF events as a control: what changed them has changed the gamma rays too.

    Args:
        tilts: (cells, 2): changes of shape, in the logarithm of each cell's rate.

    Returns:
        Their size in the OFF events, and then its errors, as columns. There are none unless the
        OFF events changed in rate or shape.
    """
    unchanged = np.zeros((2, 0))
    if not (np.any(a.counts.background) and np.any(b.counts.background)):
        return unchanged
    off = np.array([a.counts.background, b.counts.background])[:, cells]
    variance = np.add(a.counts.background_variance, b.counts.background_variance)[cells]
    first, second = (
        (s.response.matrix @ grid.power_law(grid.TYPICAL_INDEX))[cells] for s in (a, b)
    )
    share = first / (first + second + TINY)
    terms = np.column_stack([np.ones_like(share), tilts])
    score = (off[0] - share * off.sum(axis=0)) @ terms
    binomial = terms.T * share * (1 - share)
    noise = _invertible((binomial * variance) @ terms)
    if score @ np.linalg.solve(noise, score) < SKY_CHANGED:
        return unchanged
    per_score = np.linalg.inv(_invertible((binomial * off.sum(axis=0)) @ terms))[1:]
    return np.asarray(per_score @ np.column_stack([score, np.linalg.cholesky(noise)]))


def _invertible(covariance: Floats) -> Floats:
    """Even where the events fill fewer cells than it has rows."""
    return np.asarray(covariance + np.eye(len(covariance)) * 1e-9 * (covariance.trace() + 1))


def _poisson_discount(weights: Floats, variance: Floats, observed: float) -> float:
    """How much less surprising a weighted sum is for Poisson counts than for Gaussian ones.

    This is the ratio of the two Chernoff exponents' roots. It matters for a few events far out in
    the tail, which is where false alarms come from.
    """
    if observed < 1:
        return 1.0
    tilted = np.minimum(TILTS[:, None] * weights, 50)
    exponent = TILTS * observed - (np.expm1(tilted) - tilted) @ variance
    return float(min(max(2 * exponent.max() / observed, 0), 1) ** 0.5)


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
    return points, weights / weights.sum()
