"""What the OFF rate says about the sky in one stretch of data, compared with another."""

import math

from flarewatch.engine.dataset import OnOffDataset

THICKEST_CLOUD = 1 / 3  # the share of the events that it leaves; a thicker one ends the run


def background_ratio(now: OnOffDataset, before: OnOffDataset) -> tuple[float, float]:
    """How the OFF rate changed beyond what the zenith can explain, and the error if it did not."""
    if not before.n_off:
        return 1.0, 0.0
    low, high = _unchanged_background(now, before)
    return _ratio(now, min(max(now.background, low), high), before)


def same_background(now: OnOffDataset, before: OnOffDataset) -> bool:
    ratio, error = background_ratio(now, before)
    return abs(ratio - 1) < 0.15 + 2 * error


def beyond_clouds(signal: float, dim: OnOffDataset, clear: OnOffDataset) -> bool:
    """Is this share of the signal less than any cloud leaves that the OFF rate allows?"""
    transparency = THICKEST_CLOUD
    if clear.n_off:
        ratio, error = _ratio(dim, _unchanged_background(dim, clear)[1], clear)
        transparency = min(ratio, 1) - 2 * error
    return 1.2 * signal < transparency


def _unchanged_background(now: OnOffDataset, before: OnOffDataset) -> list[float]:
    """Its least and its greatest value, as it follows the zenith angle or does not."""
    scales = now.cosmic_rays / before.cosmic_rays, now.livetime / before.livetime
    return sorted(before.background * scale for scale in scales)


def _ratio(now: OnOffDataset, expected: float, before: OnOffDataset) -> tuple[float, float]:
    n_expected = expected * before.n_off / before.background
    return now.background / expected, math.sqrt(1 / n_expected + 1 / before.n_off)
