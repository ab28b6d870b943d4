"""A field laid out in pixels: where it lies on the sky, its known sources, and its response."""

from functools import lru_cache

import numpy as np
from msgspec import Struct

from csea import grid
from csea.arrays import Floats, Mask
from csea.sky.halo import surroundings
from csea.sky.pixels import BAND_EDGES, BANDS, PIXEL, Pixels, in_bands, pixels_within
from csea.sky.psf import PointSpread, king_containment
from csea.sphere import project, unproject
from flarewatch.data.field import PSF_RADII, FieldResponse, Position, interpolation_weights
from flarewatch.engine.field.view import FieldView

# Degrees from the pointing that are searched.
USUAL_RADIUS = 3.0
RADIUS_RANGE = 2.5, 3.5  # where a response tells how far it reaches

EDGE_PRIOR = 0.2
"""Of a central pixel's. Fewer sources are bright enough where the telescope sees less."""

FARTHEST_ANCHOR = 3.0
"""Degrees. Pointings this close to an earlier one share its pixels, and so its evidence."""

TYPICAL_OFFSET = 1.0
USUAL_PSF = 0.11
"""The radius in degrees that holds 68% of a source's events, where nothing tells better."""

GUESSED_PSF_ERROR, MEASURED_PSF_ERROR = 0.4, 0.1  # of the logarithm of the width

SMALLEST_MASK = 0.2
MASKED_PSFS = 1.8
MASKED_EXTENTS = 1.6
"""A known source is masked out to so many 68% radii of the point spread, and of its own."""

UNMODELLED_RINGS = 3
"""Of `csea.sky.halo`, around each mask. A flare's events there would draw the model away from the
rest of the field, where it would be too low once the flare is over."""

TABLE_FLOOR = 0.01
"""Of a band's highest value. Background tables have holes where their own data ran out."""


class Frame(Struct, frozen=True):
    """A square of pixels on the sky, whose centre is `east` and `north` pixels from an anchor."""

    anchor: Position
    east: int
    north: int
    half: int

    @classmethod
    def around(cls, view: FieldView, anchor: Position) -> Frame:
        radius = USUAL_RADIUS
        if view.response is not None:
            radius = float(np.clip(view.response.offset_range[1], *RADIUS_RANGE))
        east, north = (round(float(way) / PIXEL) for way in project(*view.pointing, *anchor))
        return cls(anchor, east, north, round(radius / PIXEL))

    def can_anchor(self, view: FieldView) -> bool:
        return bool(self.anchor.separation(*view.pointing) < FARTHEST_ANCHOR)

    @property
    def pixels(self) -> Pixels:
        return pixels_within(self.half * PIXEL)

    @property
    def centre(self) -> tuple[float, float]:
        return self.east * PIXEL, self.north * PIXEL

    def project(self, ra: Floats | float, dec: Floats | float) -> tuple[Floats, Floats]:
        x, y = project(ra, dec, *self.anchor)
        return x - self.centre[0], y - self.centre[1]

    def unproject(self, x: Floats | float, y: Floats | float) -> tuple[Floats, Floats]:
        return unproject(x + self.centre[0], y + self.centre[1], *self.anchor)

    def moved(self, maps: Floats, earlier: Frame) -> Floats:
        """Maps of an earlier frame with the same anchor, in this one. New pixels get 0."""
        steps, side = np.arange(self.pixels.side) + earlier.half - self.half, earlier.pixels.side
        rows, columns = steps + self.north - earlier.north, steps + self.east - earlier.east
        inside = ((rows >= 0) & (rows < side))[:, None] & (columns >= 0) & (columns < side)
        index = (rows[:, None] * side + columns) * inside
        return np.ascontiguousarray(maps[:, index.ravel()] * inside.ravel())


class Layout:
    """All that follows from a view and its frame.

    Attributes:
        sources: Those whose masks reach into the frame.
        masks: For each of them a row of x, y and the radius of its mask.
        counted: The pixels of the disc outside the masks. Their events are taken as background,
            and they are searched.
        modelled: Those of them from which the background is learned.
    """

    def __init__(self, view: FieldView, frame: Frame, on_radius: float | None) -> None:
        self.view, self.frame, self.pixels = view, frame, frame.pixels
        self.psf, psf_radius = _point_spread(view.response, on_radius)
        self.table = _background_table(view.response, frame.half)
        point = max(SMALLEST_MASK, MASKED_PSFS * psf_radius)
        masks = np.array(
            [(*frame.project(s.ra, s.dec), point + MASKED_EXTENTS * s.extent) for s in view.sources]
        ).reshape(-1, 3)
        near = np.hypot(masks[:, 0], masks[:, 1]) < frame.half * PIXEL + masks[:, 2]
        self.sources = [source for source, kept in zip(view.sources, near, strict=True) if kept]
        self.masks: Floats = masks[near]
        self.surroundings = [surroundings(self.pixels, *mask) for mask in self.masks]
        self.counted = self.pixels.in_disc.copy()
        self.modelled = self.pixels.in_disc.copy()
        for around in self.surroundings:
            self.modelled[around.pixels[around.ring <= UNMODELLED_RINGS]] = False
            self.counted[around.mask] = False
        self.prior = prior(self.pixels, self.counted)
        self.prior_sum = float(self.prior.sum(dtype=float))


def prior(pixels: Pixels, searched: Mask) -> Floats:
    """Each pixel's relative share of the false alarms."""
    offsets = pixels.distance(0.0, 0.0) / (pixels.half * PIXEL)
    return (searched * np.exp(np.log(EDGE_PRIOR) * offsets**2)).astype(np.float32)


def band_containment(response: FieldResponse, offset: float) -> tuple[Floats, Floats]:
    """A typical source's events in each band, and those of them within `PSF_RADII` if known."""
    per_cell = response.matrix(offset) @ grid.power_law(grid.TYPICAL_INDEX)
    measured = response.containment(offset)
    within = np.zeros((len(per_cell), len(PSF_RADII))) if measured is None else measured
    return in_bands(per_cell), in_bands(within * per_cell[:, None])


@lru_cache(maxsize=4)
def _point_spread(
    response: FieldResponse | None, on_radius: float | None
) -> tuple[PointSpread, float]:
    """With the 68% radius of all bands together. A directional cut stands in for that radius."""
    r68 = np.full(BANDS, on_radius or USUAL_PSF)
    if response is None:
        containment = king_containment(PSF_RADII, r68[:, None])
        return PointSpread(PSF_RADII, containment, GUESSED_PSF_ERROR), float(r68[0])
    offset = float(np.clip(TYPICAL_OFFSET, *response.offset_range))
    if response.rad_max is not None:
        cut = response.cut_radius(offset, (BAND_EDGES[1:] + BAND_EDGES[:-1]) / 2)
        r68 = np.where(cut > 0, cut, r68)
    containment = king_containment(PSF_RADII, r68[:, None])
    rates, within = band_containment(response, offset)
    known = within[:, -1] > rates / 2
    containment[known] = within[known] / rates[known, None]
    weights = rates + 1e-300
    overall = np.interp(0.68, weights @ containment / weights.sum(), PSF_RADII)
    error = MEASURED_PSF_ERROR if known.any() else GUESSED_PSF_ERROR
    return PointSpread(PSF_RADII, containment, error), float(overall)


def _background_table(response: FieldResponse | None, rings: int) -> Floats | None:
    if response is None or response.background is None:
        return None
    offsets, table = (np.arange(rings) + 0.5) * PIXEL, response.background
    density = in_bands((interpolation_weights(offsets, table.offsets) @ table.values).T)
    highest = density.max(axis=1, keepdims=True)
    return np.where(highest > 0, np.maximum(density / (highest + 1e-300), TABLE_FLOOR), 1.0)
