"""A run's ON and OFF regions, and the response that goes with them."""

import numpy as np

from csea.arrays import Floats, Mask
from csea.response import CELL_EDGES, Response
from flarewatch.data.errors import InputError
from flarewatch.io.readers import sky
from flarewatch.io.readers.dl3 import response
from flarewatch.io.readers.dl3.hdus import Hdu

ON_RADIUS = 0.11
"""Degrees, for full-enclosure responses; it holds about three quarters of a point source."""

OFFSET_MARGIN = 0.25
"""Degrees beyond its offset axis that a response is still trusted, as one-bin axes need."""


class UnusableRunError(Exception):
    """The file is sound, but its run cannot be analysed."""


class Regions:
    """A point-like response dictates the ON radius; a full-enclosure one is corrected for it."""

    def __init__(
        self,
        tables: dict[str, Hdu],
        pointing: sky.Position,
        target: sky.Position,
        on_radius: float | None,
    ) -> None:
        self._pointing = pointing
        self._offset, self._bearing = map(float, sky.polar(*target, *pointing))
        aeff = tables["aeff"]
        area = response.effective_area(aeff, self._offset)
        safe = response.safe_cells(aeff, area)

        self._cut = _directional_cut(tables, on_radius)
        if self._cut is None:
            self._cut = on_radius or ON_RADIUS
            area = area * response.containment(tables["psf"], self._offset, self._cut)
        # A cut may change inside a cell, so look at both of its ends.
        ends = self._radius(CELL_EDGES[:-1] + 1e-4), self._radius(CELL_EDGES[1:] - 1e-4)
        widest = np.maximum(*ends)
        fitting = (np.minimum(*ends) > 0) & (widest <= self._offset)
        if not fitting.any():
            raise UnusableRunError(sky.no_off_region(self._offset))

        matrix = response.migration(tables["edisp"], self._offset) * area
        matrix[~(safe & fitting)] = 0
        nearest, farthest = response.offset_range(aeff)
        if not (
            nearest - OFFSET_MARGIN <= self._offset <= farthest + OFFSET_MARGIN and matrix.any()
        ):
            raise UnusableRunError(
                f"the target is {self._offset:.2f} deg from the pointing, "
                "outside the field that the response covers"
            )
        self.response = Response.from_area(matrix)
        self._turns = sky.off_angles(self._offset, float(widest[safe & fitting].max()))
        self.alpha = 1 / len(self._turns)

    def classify(self, ra: Floats, dec: Floats, energy: Floats) -> tuple[Mask, Mask]:
        """Which events lie in the ON region, and which in an OFF region."""
        with np.errstate(all="ignore"):
            radius = self._radius(np.log10(energy))
            distance, angle = sky.polar(ra, dec, *self._pointing)
            return sky.in_regions(
                distance, angle - self._bearing, self._offset, self._turns, radius
            )

    def _radius(self, log10_energy: Floats) -> Floats:
        if isinstance(self._cut, Hdu):
            return response.cut_radius(self._cut, self._offset, log10_energy)
        return np.full(len(log10_energy), self._cut)


def _directional_cut(tables: dict[str, Hdu], on_radius: float | None) -> Hdu | float | None:
    """The RAD_MAX table or value of a point-like response; None for a full-enclosure one."""
    keywords = (tables[kind].header.get("RAD_MAX") for kind in ("aeff", "edisp", "events"))
    cut = tables.get("rad_max") or next(map(float, filter(None, keywords)), None)
    enclosure = str(tables["aeff"].header.get("HDUCLAS3")).upper()
    if enclosure == "POINT-LIKE" or (cut and enclosure != "FULL-ENCLOSURE"):
        if not (cut or on_radius):
            raise InputError(
                "its point-like response has no RAD_MAX. "
                "Set `on_radius` under [selection] to the cut that it was made with."
            )
        return cut or on_radius
    if "psf" not in tables:
        raise InputError(
            "its full-enclosure response has no PSF table. "
            "Copy the file again if it is cut short, or list the PSF in the HDU index."
        )
    return None
