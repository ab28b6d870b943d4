"""How the density of background events falls with the offset, as measured in the field itself."""

import numpy as np
from msgspec import Struct, field

from csea.arrays import Floats
from flarewatch.engine.field.regions import Circles

RING_WIDTH = 0.1  # deg
RINGS = 40
OFFSETS = (np.arange(RINGS) + 0.5) * RING_WIDTH

REFINEMENT = 2
"""The profile is renewed whenever its events have grown by this factor."""

TYPICAL_SLOPE, SLOPE_SCATTER = -0.15, 0.2
"""Of ln(density) against the squared offset, per square degree, among Cherenkov cameras."""

SLOPES = np.linspace(-1.5, 0.5, 201)

# Points that sample each ring evenly, to find how much of it lies outside the sources.
_SAMPLE = (OFFSETS[:, None] + RING_WIDTH * np.array([-0.25, 0.25])).reshape(RINGS, 2, 1) * np.exp(
    2j * np.pi * np.arange(180) / 180
)


def clear_areas(excluded: Circles) -> Floats:
    """Square degrees of each ring that lie outside these circles."""
    clear = excluded.outside(_SAMPLE)
    return (clear * abs(_SAMPLE)).mean(axis=(1, 2)) * 2 * np.pi * RING_WIDTH


class RadialAcceptance(Struct, dict=True):
    """Background events and their exposure, in rings about the pointing.

    Attributes:
        running: Two rows: the events, and square degrees times live seconds.
        profile: `running` as it was when last renewed. Regions are cut by this, so that they
            change only now and then.
    """

    running: Floats = field(default_factory=lambda: np.zeros((2, RINGS)))
    profile: Floats = field(default_factory=lambda: np.zeros((2, RINGS)))

    def __post_init__(self) -> None:
        self._in_profile = float(self.profile[0].sum())

    def renew(self, events: float) -> bool:
        """Now that `running` holds so many events. Says whether `profile` is new."""
        renewed = events > REFINEMENT * self._in_profile
        if renewed:
            self.profile, self._in_profile = self.running.copy(), events
        return renewed

    def slope(self, nearest: float, farthest: float) -> float:
        """The posterior mean of b, for a density ~ exp(b offset^2) between these offsets."""
        rings = (nearest <= OFFSETS) & (farthest >= OFFSETS) & (self.profile[1] > 0)
        counts, exposure = self.profile[:, rings]
        log_posterior = -0.5 * ((SLOPES - TYPICAL_SLOPE) / SLOPE_SCATTER) ** 2
        if counts.any():
            exponents = np.outer(SLOPES, OFFSETS[rings] ** 2)
            log_posterior += exponents @ counts - counts.sum() * np.log(
                np.exp(exponents) @ exposure
            )
        return float(np.average(SLOPES, weights=np.exp(log_posterior - log_posterior.max())))
