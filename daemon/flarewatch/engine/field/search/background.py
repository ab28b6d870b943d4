"""The background of one observation, learned from its own events outside the known sources."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from csea.arrays import Floats, Integers, Mask
from csea.sky.acceptance import counted_areas, fit_acceptance
from csea.sky.coverage import covered
from csea.sky.events import background
from csea.sky.halo import add_lasting_halo
from csea.sky.pixels import BANDS, PIXEL, Pixels
from flarewatch.engine.field.search.layout import Layout
from flarewatch.engine.field.search.recent import PackedSlice, Placed, placed

REFIT_GROWTH = 0.8
"""The model is fitted anew when its events have grown by this part."""

MEMORY_EVENTS = 50_000
MEMORY_SECONDS = 2400.0
"""Beyond either the counts are halved, since the field turns and the zenith angle changes."""

INNER_FIELD = 1.5
"""Degrees. A source is expected to have the spectrum of the background within them."""


class BackgroundCounts(Struct):
    """What the model is fitted to.

    Attributes:
        in_rings, in_blocks: The events well away from the known sources, by energy band; fading.
        in_pixels: All events of the observation.
        events, seconds: The number and the live time of the former.
    """

    in_rings: Floats
    in_blocks: Floats
    in_pixels: Integers
    events: float = 0.0
    seconds: float = 0.0

    @classmethod
    def empty(cls, pixels: Pixels) -> BackgroundCounts:
        return cls(
            np.zeros((BANDS, pixels.half), np.float32),
            np.zeros((BANDS, pixels.blocks_across**2), np.float32),
            np.zeros(pixels.side**2, np.int32),
        )

    def outgrown_by(self, events: int) -> bool:
        return events > REFIT_GROWTH * self.events

    def add(self, slices: Sequence[PackedSlice], layout: Layout) -> None:
        if self.events > MEMORY_EVENTS or self.seconds > MEMORY_SECONDS:
            self.in_rings, self.in_blocks = self.in_rings / 2, self.in_blocks / 2
            self.events, self.seconds = self.events / 2, self.seconds / 2
        events = placed(slices, layout.pixels)
        np.add.at(self.in_pixels, events.pixel, np.int32(1))
        self._add_background(events, slices, layout)

    def restart(self, slices: Sequence[PackedSlice], layout: Layout) -> None:
        """Keep only these slices, which were added before, and only what is background now."""
        self.in_rings, self.in_blocks = np.zeros_like(self.in_rings), np.zeros_like(self.in_blocks)
        self.events = self.seconds = 0.0
        if slices:
            self._add_background(placed(slices, layout.pixels), slices, layout)

    def _add_background(
        self, events: Placed, slices: Sequence[PackedSlice], layout: Layout
    ) -> None:
        kept = layout.modelled[events.pixel]
        band, pixel = events.band[kept], events.pixel[kept]
        np.add.at(self.in_rings, (band, layout.pixels.ring[pixel]), np.float32(1))
        np.add.at(self.in_blocks, (band, layout.pixels.block[pixel]), np.float32(1))
        self.events += len(pixel)
        self.seconds += sum(piece.livetime for piece in slices)


class BackgroundModel:
    """The fit to some counts, in the forms that the tests take.

    Attributes:
        rate: Counted events a second.
        shares: The part of them that each pixel expects, also within the masks;
            0 where no events come from.
        factors: On the acceptance in each pixel: 0 where events are not counted, and above 1 in
            the lasting halo of a known source.
        rim_shares: The weighted background in each source's mask, for each counted event.
        band_weights: A source's expected share of events in each band, over the background's.
    """

    @classmethod
    def of(cls, counts: BackgroundCounts, layout: Layout) -> BackgroundModel | None:
        """None until events outside the known sources sample a field."""
        coverage = covered(layout.pixels, counts.in_pixels)
        modelled = coverage & layout.modelled
        if not (counts.events and counts.seconds) or not counts.in_pixels.any(where=modelled):
            return None
        return cls(counts, layout, coverage, modelled)

    def __init__(
        self, counts: BackgroundCounts, layout: Layout, coverage: Mask, modelled: Mask
    ) -> None:
        self.layout, pixels, counted = layout, layout.pixels, coverage & layout.counted
        areas = counted_areas(pixels, modelled)
        fit = fit_acceptance(pixels, counts.in_rings, counts.in_blocks, areas, layout.table)
        fit, more = fit.over(pixels, counted_areas(pixels, counted))
        self.acceptance, self.rate = fit, more * counts.events / counts.seconds
        self.shares, self._modelled = fit.map(pixels) * coverage, modelled.astype(float)
        self.factors = counted.astype(float)
        expected = self.expected(counts.in_pixels)
        self.rim_shares = np.zeros(len(layout.sources))
        for k, (near, ring, mask, weights) in enumerate(layout.surroundings):
            add_lasting_halo(self.factors, near, ring, counts.in_pixels, expected)
            self.rim_shares[k] = max(float(weights @ self.shares[mask]), 1e-6)

        weights = fit.rings[:, : round(INNER_FIELD / PIXEL)].mean(axis=1)
        self.band_weights: Floats = weights / (weights @ fit.shares)

    def at(self, events: Placed) -> Floats:
        """The part of its band's events per square degree where each event is; 0 if not counted."""
        fit, pixels = self.acceptance, self.layout.pixels
        density: Floats = background(
            events.band,
            events.pixel,
            fit.rings,
            fit.blocks,
            pixels.ring,
            pixels.block,
            self.factors,
        )
        return density

    def expected(self, counts: Integers) -> Floats:
        """The background in each pixel of a map of counts."""
        return self.shares * float(counts @ self._modelled / (self.shares @ self._modelled))
