"""The toy telescope's field of view: its acceptance and its point-spread function."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from csea import grid
from csea.arrays import Floats
from csea.sky.psf import king_containment, king_radius
from flarewatch.data.field import PSF_ENERGIES, PSF_RADII, FieldResponse, OffsetTable
from flarewatch.simulation import telescope

SAFE_MARGIN = 0.1
"""Decades above the threshold at which the safe range starts."""


@dataclass(frozen=True)
class Camera:
    """How events spread over the field; angles in degrees.

    Attributes:
        radius: No event lies farther from the pointing.
        width: Of the Gaussian acceptance at 1 TeV. Larger showers are seen from farther out.
        psf: Holds 68% of a point source's events at 1 TeV; more at lower energies.
    """

    radius: float = 2.5
    width: float = 1.4
    psf: float = 0.1

    def acceptance_width(self, log10_energy: Floats) -> Floats:
        return self.width * np.clip(1 + 0.3 * log10_energy, 0.7, 1.5)

    def acceptance(self, offset: Floats | float, log10_energy: Floats) -> Floats:
        """Relative to the pointing direction, for gamma rays and cosmic rays alike."""
        return np.exp(-0.5 * (offset / self.acceptance_width(log10_energy)) ** 2)

    def scatter(self, log10_energy: Floats, rng: np.random.Generator) -> Floats:
        """Errors of reconstructed directions, as two rows."""
        n = len(log10_energy)
        angle = self.r68(log10_energy) * king_radius(rng.random(n)) / king_radius(0.68)
        turn = 2 * np.pi * rng.random(n)
        return angle * np.array([np.cos(turn), np.sin(turn)])

    def r68(self, log10_energy: Floats) -> Floats:
        """Of the King function that serves as the point-spread function."""
        return self.psf * np.clip(1 - 0.3 * log10_energy, 0.8, 1.5)


@lru_cache(maxsize=32)
def field_response(camera: Camera, zeniths: tuple[float, ...], background: float) -> FieldResponse:
    """The mean response at these zenith angles, with `background` events a second in the field."""
    offsets = np.linspace(0, camera.radius, 11)
    on_axis = telescope.response(np.array(zeniths))
    acceptance = camera.acceptance(offsets[:, None], grid.CENTERS)
    migration = on_axis.matrix / np.maximum(on_axis.acceptance, 1e-300)
    cosmic_rays = (acceptance * grid.power_law(grid.TYPICAL_INDEX)) @ on_axis.matrix.T
    in_field = np.trapezoid(2 * np.pi * offsets * cosmic_rays.sum(axis=1), offsets)
    containment = king_containment(PSF_RADII[:, None], camera.r68(PSF_ENERGIES))
    everywhere = np.zeros(1)
    return FieldResponse(
        OffsetTable(offsets, (acceptance * on_axis.acceptance).astype(np.float32)),
        OffsetTable(everywhere, migration[None].astype(np.float32)),
        (0.0, camera.radius),
        (float(10 ** (telescope.log10_threshold(max(zeniths)) + SAFE_MARGIN)), 0.0),
        psf=OffsetTable(everywhere, containment[None]),
        background=OffsetTable(offsets, (cosmic_rays * background / in_field).astype(np.float32)),
    )
