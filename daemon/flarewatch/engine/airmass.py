"""A safe allowance for the zenith angle, where the response does not follow it.

The threshold grows about as airmass**2.5, so a steep source's rate falls as up to airmass**-5.5,
while the area at the highest energies grows as up to airmass**2.
"""

import math

from flarewatch.engine.conditions import Conditions

SAME_AIRMASS = 0.05  # in its logarithm


def log_airmass(zenith: float) -> float:
    return -math.log(math.cos(math.radians(zenith)))


def unfollowed(conditions: Conditions, zenith: float | None) -> float:
    """The part of the log airmass that the response knows nothing of."""
    model = conditions.model
    if zenith is None or (model is None and conditions.response.kind == "area"):
        return 0.0
    if model is None or model.zenith_range is None:
        return log_airmass(zenith)
    low, high = model.zenith_range
    nearest = min(max(zenith, low), high)
    return 0.0 if nearest == zenith else log_airmass(zenith) - log_airmass(nearest)


def allowance(change: float) -> float:
    """The most by which a steady source's rate can grow with this change of log airmass."""
    return math.exp(max(-5.5 * change, 2 * change))
