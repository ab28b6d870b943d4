"""The toy telescope's field of view: its acceptance and its point-spread function."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from csea import grid
from csea.arrays import Floats
from flarewatch.data.field import PSF_ENERGIES, PSF_RADII, FieldResponse, OffsetTable
from flarewatch.simulation import telescope

KING_TAIL = 2.5
"""The index of the King function that serves as the point-spread function."""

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
        angle = self._king_core(log10_energy) * _king_quantile(rng.random(n))
        turn = 2 * np.pi * rng.random(n)
        return angle * np.array([np.cos(turn), np.sin(turn)])

    def _king_core(self, log10_energy: Floats) -> Floats:
        return self.psf * np.clip(1 - 0.3 * log10_energy, 0.8, 1.5) / _king_quantile(0.68)

    def containment(self, radius: Floats, log10_energy: Floats) -> Floats:
        """The part of a point source's events within `radius`."""
        return 1 - (1 + (radius / self._king_core(log10_energy)) ** 2) ** (1 - KING_TAIL)


def _king_quantile(share: Floats | float) -> Floats:
    return np.sqrt((1 - np.asarray(share)) ** (1 / (1 - KING_TAIL)) - 1)


@lru_cache(maxsize=32)
def field_response(camera: Camera, zeniths: tuple[float, ...], background: float) -> FieldResponse:
    """The mean response at these zenith angles, with `background` events a second in the field."""
    offsets = np.linspace(0, camera.radius, 11)
    on_axis = telescope.response(np.array(zeniths))
    acceptance = camera.acceptance(offsets[:, None], grid.CENTERS)
    migration = on_axis.matrix / np.maximum(on_axis.acceptance, 1e-300)
    cosmic_rays = (acceptance * grid.power_law(grid.TYPICAL_INDEX)) @ on_axis.matrix.T
    in_field = np.trapezoid(2 * np.pi * offsets * cosmic_rays.sum(axis=1), offsets)
    everywhere = np.zeros(1)
    return FieldResponse(
        OffsetTable(offsets, (acceptance * on_axis.acceptance).astype(np.float32)),
        OffsetTable(everywhere, migration[None].astype(np.float32)),
        (0.0, camera.radius),
        (float(10 ** (telescope.log10_threshold(max(zeniths)) + SAFE_MARGIN)), 0.0),
        psf=OffsetTable(everywhere, camera.containment(PSF_RADII[:, None], PSF_ENERGIES)[None]),
        background=OffsetTable(offsets, (cosmic_rays * background / in_field).astype(np.float32)),
    )
