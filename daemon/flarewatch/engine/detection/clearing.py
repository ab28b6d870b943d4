"""Telling a flare from a clearing sky, where the reference may have been learned under clouds.

A clearing sky or a rising source brings more background too. So the source must also be too bright
for each background event, which a binomial test of ON against OFF events shows in each band;
or else brighter than the thickest cloud could have hidden.
"""

import math

import numpy as np

from csea import sequential
from csea.arrays import Floats
from csea.folding import TINY
from flarewatch.engine.dataset import OnOffDataset, total
from flarewatch.engine.detection.null_hypothesis import NullHypothesis
from flarewatch.engine.reference import in_bands

EVIDENCE = 6.0
"""Nats at the first look. A sky clears seldom, but then stays clear for many more looks."""

BEFORE_ONSET = 300.0  # live seconds that show how the sky was just before
MARGIN = 2.0  # standard errors

THICKEST_CLOUD = 3.0
"""The factor by which it dims. Under a thicker one nobody observes."""


def beyond_clearing(
    null: NullHypothesis, pieces: list[OnOffDataset], onset: int, alpha: float, looks: int
) -> bool:
    """Whether the latest of the `pieces` are brighter than any change of the sky explains."""
    background = null.level.background
    if background is None or not alpha:
        return True
    needed = EVIDENCE + math.log(looks)
    response, latest = null.conditions.response, pieces[::-1]
    counts = in_bands(np.cumsum([piece.counts for piece in latest], axis=0), response)
    on, off = counts[:, 0], counts[:, 1] / alpha
    moonlit = background * _moonlight(null, background, pieces[:onset])
    quiet, flares, sky = (
        in_bands(rates, response) for rates in (null.quiet, null.flare_rates(background), moonlit)
    )
    # The odds that an event is ON. A band that the reference has no background for tells nothing.
    odds = alpha * (1 + quiet / (sky + TINY))
    flare_odds = np.maximum(alpha * (1 + flares / (sky + TINY)), odds)
    per_off = np.log((1 + odds) / (1 + flare_odds)) * (sky > 0)
    per_on = per_off + np.log(flare_odds / odds) * (sky > 0)
    if (on @ per_on.T + off @ per_off.T).max() >= needed:
        return True

    # A source can rise by far more than a cloud dims, unless a response follows it or it is sudden.
    before = sum(piece.livetime for piece in pieces[:onset])
    if response.kind != "area" and before < BEFORE_ONSET:
        return False
    weights = sequential.best_weights(flares, THICKEST_CLOUD * quiet, sky, alpha)
    cost = np.outer(np.cumsum([piece.livetime for piece in latest]), weights @ quiet)
    gain = np.hstack([on, off]) @ sequential.log_factors(weights, alpha).T - THICKEST_CLOUD * cost
    return bool(gain.max() >= needed)


def _moonlight(null: NullHypothesis, background: Floats, before: list[OnOffDataset]) -> float:
    """The factor by which the background had risen without the source before the onset."""
    if not before:
        return 1.0
    seconds = np.cumsum([piece.livetime for piece in before[::-1]])
    data = total(before[-1 - int(np.searchsorted(seconds, BEFORE_ONSET)) :])
    least_background = data.background - MARGIN * math.sqrt(data.background_variance)
    most_signal = data.excess + MARGIN * math.sqrt(data.n_on + data.background_variance + 1)
    sky = least_background / (background.sum() * data.livetime + TINY)
    source = null.tolerance * most_signal / (null.quiet.sum() * data.livetime + TINY)
    return max(float(sky) / max(float(source), 1), 1)
