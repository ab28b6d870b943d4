"""The likelihood ratio of flares at a known position, from each event's energy and distance.

It is the test of `csea.sequential`, with the surroundings of the source cut into rings and the
whole field as the OFF region. With any weights x >= 0 for each band and ring, and

    u = MARGIN * sum over rings of x * (the ring's background for each event in the field),

the product of 1 + x / (1 + u) over the events in the rings, of 1 / (1 + u) over the field's events,
and of exp(-quiet signal * x / (1 + u)) has a mean of at most 1, whatever the background's rate.
"""

from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Integers
from csea.compiled import compiled
from csea.sky.sudden_halo import halo

MARGIN = 1.1
"""The field's background model, interpolated to the source, may be this much too low."""

RING_EDGES = np.array([0, 0.15, 0.25, 0.35, 0.45, 0.55, 0.7, 0.85, 1])
"""In units of the radius within which events are weighed."""

LARGEST_WEIGHT = 300.0


class Weights(NamedTuple):
    """
    Attributes:
        events: x, of shape (templates, bands, rings).
        background: u, of shape (templates, bands).
        signal: The quiet signal's rate times x, summed over the rings.
    """

    events: Floats
    background: Floats
    signal: Floats


def choose_weights(
    quiet: Floats, flares: Floats, background: Floats, field_rate: Floats
) -> Weights:
    """Those with which ln L grows fastest during each flare.

    Args:
        quiet: The tolerated signal's rate, of shape (bands, rings).
        flares: The same during each flare.
        background: In each band and ring, for each of the band's events in the field.
        field_rate: Of those events.
    """
    cosmic_rays = background * field_rate[:, None]
    surplus = np.maximum(flares - quiet - (MARGIN - 1) * cosmic_rays, 0)
    weights = surplus / (quiet + MARGIN * cosmic_rays + 1e-300)
    weights = np.minimum(weights, LARGEST_WEIGHT) * (background > 0)
    return Weights(
        weights, MARGIN * (weights * background).sum(axis=2), (weights * quiet).sum(axis=2)
    )


@compiled
def log_likelihoods(
    weights: tuple[Floats, Floats, Floats],
    events: tuple[Floats, Floats, Integers, Floats],
    livetime: float,
    masks: Floats,
    brightness: Floats,
    source: int,
) -> Floats:
    """ln L of each template.

    Args:
        weights: The fields of `Weights`.
        events: The x, y and band of the field's events, and a value above 0 for each background
            event.
        masks: Each known source's x and y, and the radius that its rings fill.
        brightness: That of `csea.sky.sudden_halo`, by which the others raise the background.
        source: Which of them is tested.
    """
    on_events, on_background, on_signal = weights
    x, y, bands, background = events
    mask, (templates, n_bands) = masks[source], on_background.shape
    raised = halo(brightness, masks, mask[0], mask[1], source)
    in_field, result = np.zeros(n_bands), np.zeros(templates)
    for event in range(len(x)):
        band = bands[event]
        in_field[band] += background[event] > 0
        distance = ((x[event] - mask[0]) ** 2 + (y[event] - mask[1]) ** 2) ** 0.5 / mask[2]
        if distance < 1:
            ring = 0
            while RING_EDGES[ring + 1] <= distance:
                ring += 1
            for k in range(templates):
                scale = 1 + raised * on_background[k, band]
                result[k] += np.log1p(on_events[k, band, ring] / scale)
    for k in range(templates):
        for band in range(n_bands):
            scale = 1 + raised * on_background[k, band]
            result[k] -= livetime * on_signal[k, band] / scale
            if in_field[band]:
                result[k] -= in_field[band] * np.log(scale)
    return result
