"""What a field tells of one known source in a slice; see `csea.sky.known_source`."""

from typing import NamedTuple

import numpy as np

from csea.arrays import Floats
from csea.sky import known_source
from csea.sky.pixels import in_bands
from csea.sky.psf import PointSpread
from flarewatch.data.field import PSF_RADII
from flarewatch.engine.field.search.background import BackgroundModel
from flarewatch.engine.field.search.layout import Layout, band_containment
from flarewatch.engine.field.search.recent import Placed
from flarewatch.engine.field.view import FieldSource

UNSAFE_TOLERANCE = 1.5
"""Outside the safe range the quiet source may give so many times what the response predicts."""


class Searched(NamedTuple):
    """A slice's events, their background density, and the known sources' brightness meanwhile."""

    model: BackgroundModel
    events: Placed
    background: Floats
    brightness: Floats
    livetime: float


class SourceResponse:
    """A point source's response in the rings of its mask, also outside the safe range."""

    @classmethod
    def of(cls, layout: Layout, source: FieldSource) -> SourceResponse | None:
        """None for an extended source, and without a point-spread function."""
        response = layout.view.response
        if (
            response is None
            or response.psf is None
            or source.extent
            or source not in layout.sources
        ):
            return None
        return cls(layout, layout.sources.index(source))

    def __init__(self, layout: Layout, number: int) -> None:
        response, (x, y, radius) = layout.view.response, layout.masks[number]
        assert response is not None
        offset = abs(layout.view.place(layout.sources[number]))
        matrix = response.matrix(offset)
        tolerance = np.where(response.safe_cells(offset), 1.0, UNSAFE_TOLERANCE)
        self.matrix, self.tolerated = in_bands(matrix), in_bands(matrix * tolerance[:, None])
        rates, within = band_containment(response, offset)
        edges = radius * known_source.RING_EDGES
        psf = PointSpread(PSF_RADII, within / (rates[:, None] + 1e-300))
        self.in_rings = np.diff(psf.within(edges))
        self.areas = np.pi * np.diff(edges**2)
        self.number, self.pixel = number, int(layout.pixels.index(x, y))
        self._chosen_for: tuple[object, ...] = (None, None, None)

    def weights(self, model: BackgroundModel, quiet: Floats, flares: Floats) -> tuple[Floats, ...]:
        """A plain tuple, which compiled code takes much faster than a named one."""
        old = self._chosen_for
        if model is not old[0] or quiet is not old[1] or flares is not old[2]:
            fit, self._chosen_for = model.acceptance, (model, quiet, flares)
            weights = known_source.choose_weights(
                (self.tolerated @ quiet)[:, None] * self.in_rings,
                (flares @ self.matrix.T)[:, :, None] * self.in_rings,
                fit.at(model.layout.pixels, self.pixel)[:, None] * self.areas,
                model.rate * fit.shares,
            )
            self._weights = tuple(weights)
        return self._weights


class SourceLikelihood(NamedTuple):
    """A `SliceLikelihood`."""

    response: SourceResponse
    searched: Searched

    def log_likelihoods(self, quiet: Floats, flares: Floats) -> Floats:
        model, (x, y, band, _), background, brightness, livetime = self.searched
        gains: Floats = known_source.log_likelihoods(
            self.response.weights(model, quiet, flares),
            (x, y, band, background),
            *(livetime, model.layout.masks, brightness, self.response.number),
        )
        return gains
