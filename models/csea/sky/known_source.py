"""The likelihood ratio of flares at a known position, from each event's energy and distance.

It is the test of `csea.sequential`, with the surroundings of the source cut into rings and the
whole field as the OFF region. With any stakes x >= 0 for each band and ring, and

    u = MARGIN * sum over rings of x * (the ring's background for each event in the field),

the product of 1 + x / (1 + u) over the events in the rings, of 1 / (1 + u) over the field's events,
and of exp(-quiet signal * x / (1 + u)) has a mean of at most 1, whatever the background's rate.
"""

from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Integers

MARGIN = 1.1
"""The field's background model, interpolated to the source, may be this much too low."""

RING_EDGES = np.array([0, 0.15, 0.25, 0.35, 0.45, 0.55, 0.7, 0.85, 1])
"""In units of the radius within which events are weighed."""

LARGEST_STAKE = 300.0


class Stakes(NamedTuple):
    """
    Attributes:
        events: x, of shape (templates, bands, rings).
        background: u, of shape (templates, bands).
        signal: The quiet signal's rate times x, summed over the rings.
    """

    events: Floats
    background: Floats
    signal: Floats


def choose_stakes(quiet: Floats, flares: Floats, background: Floats, field_rate: Floats) -> Stakes:
    """Those with which ln L grows fastest during each flare.

    Args:
        quiet: The tolerated signal's rate, of shape (bands, rings).
        flares: The same during each flare.
        background: In each band and ring, for each of the band's events in the field.
        field_rate: Of those events.
    """
    cosmic_rays = background * field_rate[:, None]
    surplus = np.maximum(flares - quiet - (MARGIN - 1) * cosmic_rays, 0)
    stakes = surplus / (quiet + MARGIN * cosmic_rays + 1e-300)
    stakes = np.minimum(stakes, LARGEST_STAKE) * (background > 0)
    return Stakes(stakes, MARGIN * (stakes * background).sum(axis=2), (stakes * quiet).sum(axis=2))


def log_likelihoods(
    stakes: Stakes, band: Integers, ring: Integers, in_field: Integers, livetime: float, halo: float
) -> Floats:
    """ln L of each template.

    Args:
        band, ring: Of each event near the source.
        in_field: The field's events in each band.
        halo: The factor by which other sources raise the background here.
    """
    scale = 1 + halo * stakes.background
    near = np.log1p(stakes.events[:, band, ring] / scale[:, band]).sum(axis=1)
    return np.asarray(near - np.log(scale) @ in_field - livetime * (stakes.signal / scale).sum(1))
