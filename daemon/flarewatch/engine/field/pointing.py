"""Where a telescope points, as told by its events, for input that does not say."""

import numpy as np
from msgspec import Struct, field

from csea.arrays import Floats
from flarewatch.data.field import Position

RECENT_SLICES = 64
"""How far back a move of the telescope is looked for."""

MOVE_CHI2 = 36.0
"""With two degrees of freedom, chance gives this once in 10^8 comparisons."""

SMALLEST_MOVE = np.radians(0.1)
LEAST_SPREAD = np.radians(0.5)
"""Per axis. Assumed for the events until they show a wider one."""

REFINEMENT = 2
"""The estimate is renewed whenever its events have grown by this factor."""


class PointingEstimate(Struct):
    """The mean direction of the background since the telescope last moved.

    Its error biases the background by far less than the Poisson error of one region, because it
    rests on the events of the whole field. So it can be used from the first events on.

    Attributes:
        sums: A row for each recent slice: its events' summed unit vectors, and their number. The
            first row holds all that came earlier.
        n_events: Behind `position`.
        error: Of `position`, per axis in degrees.
    """

    sums: Floats = field(default_factory=lambda: np.zeros((0, 4)))
    position: Position | None = None
    n_events: float = 0.0
    error: float = 0.0

    def update(self, ra: Floats, dec: Floats) -> bool:
        """Take one slice's events, and say whether the telescope has moved."""
        if not len(ra):
            return False
        lon, lat = np.radians(ra, dtype=float), np.radians(dec, dtype=float)
        vectors = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)
        sums = np.vstack([self.sums, [*np.sum(vectors, axis=1), len(ra)]])
        if len(sums) > RECENT_SLICES:
            sums = np.vstack([sums[:2].sum(axis=0), sums[2:]])
        since = _last_move(sums)
        self.sums = sums[since:]
        total = self.sums.sum(axis=0)
        if since or total[3] >= REFINEMENT * self.n_events:
            x, y, z, self.n_events = total.tolist()
            lon, lat = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
            self.position = Position(float(lon % 360), float(lat))
            self.error = float(np.degrees(np.sqrt(_variance(total) / self.n_events)))
        return since > 0


def _variance(sums: Floats) -> Floats:
    """Per axis, in square radians: the mean of unit vectors is shorter than 1 by about that."""
    length = np.linalg.norm(sums[..., :3], axis=-1) / sums[..., 3]
    return np.maximum(1 - length, LEAST_SPREAD**2)


def _last_move(sums: Floats) -> int:
    """The first row after the likeliest change of the mean direction; 0 if there was none."""
    if len(sums) < 2:
        return 0
    before = sums.cumsum(axis=0)[:-1]
    after = sums.sum(axis=0) - before
    shift = np.linalg.norm(before[:, :3] / before[:, 3:] - after[:, :3] / after[:, 3:], axis=1)
    variance = np.maximum(_variance(before), _variance(after))
    chi2 = shift**2 / (variance * (1 / before[:, 3] + 1 / after[:, 3])) * (shift > SMALLEST_MOVE)
    return int(chi2.argmax()) + 1 if chi2.max() > MOVE_CHI2 else 0
