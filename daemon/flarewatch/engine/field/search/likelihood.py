"""What a field tells of one known source in a slice; see `csea.sky.known_source`."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from csea.arrays import Floats, Integers
from csea.sky import known_source
from csea.sky.known_source import RING_EDGES, Stakes
from csea.sky.pixels import BANDS, in_bands
from csea.sky.psf import PointSpread
from flarewatch.data.field import PSF_RADII
from flarewatch.engine.field.search.background import BackgroundModel
from flarewatch.engine.field.search.layout import Layout, band_containment
from flarewatch.engine.field.search.observation import Searched
from flarewatch.engine.field.view import FieldSource

UNSAFE_TOLERANCE = 1.5
"""Outside the safe range the quiet source may give so many times what the response predicts."""


class SourceResponse:
    """A point source's response in the rings of its mask, also outside the safe range."""

    def __init__(self, layout: Layout, number: int) -> None:
        response, (x, y, radius) = layout.view.response, layout.masks[number]
        assert response is not None
        offset = abs(layout.view.place(layout.sources[number]))
        matrix = response.matrix(offset)
        tolerance = np.where(response.safe_cells(offset), 1.0, UNSAFE_TOLERANCE)
        self.matrix, self.tolerated = in_bands(matrix), in_bands(matrix * tolerance[:, None])
        rates, within = band_containment(response, offset)
        self.edges = radius * RING_EDGES
        psf = PointSpread(PSF_RADII, within / (rates[:, None] + 1e-300))
        self.in_rings = np.diff(psf.within(self.edges))
        self.pixel = layout.pixels.index(x, y)
        self._chosen_for: tuple[object, ...] = (None, None, None)

    def stakes(self, model: BackgroundModel, quiet: Floats, flares: Floats) -> Stakes:
        asked = model, quiet, flares
        if any(new is not old for new, old in zip(asked, self._chosen_for, strict=True)):
            fit = model.acceptance
            density = fit.density(model.layout.pixels, np.arange(BANDS), self.pixel)
            self._chosen_for = asked
            self._stakes = known_source.choose_stakes(
                (self.tolerated @ quiet)[:, None] * self.in_rings,
                (flares @ self.matrix.T)[:, :, None] * self.in_rings,
                np.outer(density, np.pi * np.diff(self.edges**2)),
                model.rate * fit.shares,
            )
        return self._stakes


@dataclass(frozen=True, eq=False)
class SourceLikelihood:
    """A `SliceLikelihood`. `band` and `ring` are of the events near the source."""

    response: SourceResponse
    model: BackgroundModel
    band: Integers
    ring: Integers
    in_field: Integers
    livetime: float
    halo: float

    def log_likelihoods(self, quiet: Floats, flares: Floats) -> Floats:
        stakes = self.response.stakes(self.model, quiet, flares)
        return known_source.log_likelihoods(
            stakes, self.band, self.ring, self.in_field, self.livetime, self.halo
        )


def weigh(searched: Searched, source: FieldSource) -> SourceLikelihood | None:
    """None for an extended source, and where the point spread or the background is not known."""
    from csea.sky.sudden_halo import halo_of_others  # loads numba

    model, events = searched.model, searched.events
    layout, known = model.layout, _responses(model.layout).get(source.name)
    if known is None or not model.shares[known[1].pixel]:
        return None
    number, response = known
    x, y, radius = layout.masks[number]
    distance = np.hypot(events.x - x, events.y - y)
    near = distance < radius
    return SourceLikelihood(
        response,
        model,
        events.band[near],
        response.edges[1:].searchsorted(distance[near]),
        np.bincount(events.band[searched.background > 0], minlength=BANDS),
        searched.livetime,
        halo_of_others(searched.brightness, layout.masks, number),
    )


@lru_cache(maxsize=16)
def _responses(layout: Layout) -> dict[str, tuple[int, SourceResponse]]:
    response = layout.view.response
    if response is None or response.psf is None:
        return {}
    return {
        source.name: (number, SourceResponse(layout, number))
        for number, source in enumerate(layout.sources)
        if not source.extent
    }
