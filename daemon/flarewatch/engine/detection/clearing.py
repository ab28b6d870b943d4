"""Telling a flare from a clearing sky, where the reference may have been learned under clouds.

A clearing sky or a rising source brings more background too. So the source must also be too bright
for each background event, which a binomial test of ON against OFF events shows in each band.
"""

import math

import numpy as np

from csea.arrays import Floats
from csea.folding import TINY
from flarewatch.engine.dataset import OnOffDataset, total
from flarewatch.engine.detection.null_hypothesis import NullHypothesis
from flarewatch.engine.reference import in_bands

EVIDENCE = 7.0  # nats. A sky clears far less often than a test fires by chance.
BEFORE_ONSET = 300.0  # live seconds that show whether the background had risen by itself
MARGIN = 2.0  # standard errors


def beyond_clearing(
    null: NullHypothesis, pieces: list[OnOffDataset], onset: int, alpha: float
) -> bool:
    """Whether the latest of the `pieces` have more signal for each OFF event than is tolerated."""
    background, response = null.level.background, null.conditions.response
    if background is None or not alpha:
        return True
    background = background * _moonlight(null, background, pieces[:onset])
    quiet, flares, background = (
        in_bands(rates, response)
        for rates in (null.quiet, null.flare_rates(background), background)
    )
    # The odds that an event is ON. A band that the reference has no background for tells nothing.
    odds = alpha * (1 + quiet / (background + TINY))
    flare_odds = np.maximum(alpha * (1 + flares / (background + TINY)), odds)
    per_off = np.log((1 + odds) / (1 + flare_odds)) * (background > 0)
    per_on = per_off + np.log(flare_odds / odds) * (background > 0)
    counts = in_bands(np.cumsum([piece.counts for piece in pieces[::-1]], axis=0), response)
    return bool((counts[:, 0] @ per_on.T + counts[:, 1] / alpha @ per_off.T).max() >= EVIDENCE)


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
    return float(max(sky / max(source, 1), 1))
