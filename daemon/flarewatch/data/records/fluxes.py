"""Parts that windows, runs and alerts share: fluxes in ranges of energy, and changes of shape."""

from typing import Literal

from msgspec import Struct


class Band(Struct, kw_only=True):
    """The flux from `e_min` to `e_max` (TeV), from the events reconstructed there alone."""

    e_min: float
    e_max: float
    flux: float  # cm-2 s-1
    flux_error: float
    flux_upper_limit: float | None  # 95%, where nothing is detected
    excess: float
    significance: float
    extrapolated: bool  # the band begins below the safe energy


class SpectralPoint(Struct, kw_only=True):
    """A differential flux in cm-2 s-1 TeV-1 at `e_ref`. No two points share an event."""

    e_min: float
    e_ref: float
    e_max: float
    dnde: float
    dnde_error: float
    dnde_upper_limit: float | None  # 95%, where nothing is detected
    significance: float


class Hardness(Struct, kw_only=True):
    """The flux in the band that begins at `energy` (TeV), over that in the band that ends there."""

    energy: float
    ratio: float
    ratio_error: float


class ChangedEnergies(Struct, kw_only=True):
    """The range of energies, in TeV, whose share of the gamma rays grew most significantly."""

    e_min: float
    e_max: float | None  # None: and all above
    factor: float  # by which it grew against the other energies


class Drift(Struct, kw_only=True):
    """One comparison of the spectrum's shape, at one length."""

    against: Literal["window", "run", "night", "reference"]
    emd: float
    ks: float
    emd_p: float
    ks_p: float
