"""What is known of a gamma-ray source before it is observed."""

import math
from typing import Literal

import numpy as np
from msgspec import Struct

from csea.arrays import Floats

HIGHEST_ENERGY = 1000.0  # TeV; where integrals stop

SpectrumState = Literal["steady", "low", "average"]


class QuietSpectrum(Struct, frozen=True):
    """A published spectrum of a whole source outside its flares.

    dN/dE = norm E^-slope exp(-E / cutoff), with E in TeV.

    Attributes:
        norm: In cm-2 s-1 TeV-1.
        state: `steady` for a source that does not vary, `low` for a state that its authors call
            low, `average` for the mean of a campaign.
        uncertainty: The factor by which the usual level, as another instrument measures it in
            another year, may plausibly lie above this spectrum.
        reference: The paper's ADS bibcode.
        e_min, e_max: The range in which it was measured, where the paper gives one.
    """

    norm: float
    slope: float
    state: SpectrumState
    uncertainty: float
    reference: str
    cutoff: float | None = None
    e_min: float | None = None
    e_max: float | None = None

    @property
    def index(self) -> float:
        """The local photon index at 1 TeV."""
        return self.slope + 1 / (self.cutoff or math.inf)

    def dnde(self, energy: Floats) -> Floats:
        """The differential flux in cm-2 s-1 TeV-1, at energies in TeV."""
        return self.norm * energy**-self.slope * np.exp(-energy / (self.cutoff or math.inf))

    def flux(self, above: float = 1.0) -> float:
        """The integral flux in cm-2 s-1, above an energy in TeV."""
        energy = np.geomspace(above, HIGHEST_ENERGY, 500)
        return float(np.trapezoid(energy * self.dnde(energy), np.log(energy)))


class Source(Struct, frozen=True):
    """A named position on the sky, in degrees (ICRS).

    Attributes:
        extent: The radius that holds about 68% of the emission; 0 for a point source, or
            where none is published.
        kind: The class, as a key of `KINDS`.
        spectrum: None where only flares are published.
        listed: Whether it is a known TeV source, and not just a position that the user named.
        reference: Where the position comes from.
    """

    name: str
    ra: float
    dec: float
    aliases: tuple[str, ...] = ()
    extent: float = 0.0
    kind: str = "unid"
    redshift: float | None = None
    spectrum: QuietSpectrum | None = None
    listed: bool = True
    reference: str = ""

    @property
    def variable(self) -> bool:
        """Whether its class may vary. A point source of unknown nature might."""
        return self.kind not in STEADY_KINDS and (self.kind != "unid" or not self.extent)


STEADY_KINDS = {
    "pwn": "pulsar wind nebula",
    "snr": "supernova remnant",
    "psr": "pulsar",
    "galaxy": "starburst galaxy",
    "superbubble": "superbubble",
}
KINDS = STEADY_KINDS | {
    "hbl": "high-frequency-peaked BL Lac object",
    "ibl": "intermediate BL Lac object",
    "lbl": "low-frequency-peaked BL Lac object",
    "fsrq": "flat-spectrum radio quasar",
    "blazar": "blazar",
    "fri": "radio galaxy",
    "bin": "binary",
    "unid": "unidentified",
}
