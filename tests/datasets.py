"""Datasets drawn straight from the toy telescope's response."""

from functools import cache

import numpy as np

from csea import grid
from flarewatch import simulation as toy
from flarewatch.config.windows import Windows
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.spectra import Assumptions, ReferenceSpectrum
from nights import T0

ALPHA = 0.2
ENERGY = 10**grid.CENTERS


@cache
def conditions(zenith=20.0):
    return Conditions(f"zenith {zenith}", toy.response(zenith))


def flux_of(rate, spectrum=2.7):
    """Per true bin: an index or a spectrum, scaled to so many events a second at 20 degrees."""
    shape = spectrum(ENERGY) * ENERGY if callable(spectrum) else grid.power_law(spectrum)
    return shape * rate / (conditions().response.acceptance @ shape)


def draw(rng, flux, background, start=0.0, seconds=1.0, zenith=20.0):
    """From `start` seconds after T0. Source and background are fluxes."""
    signal, noise = (conditions(zenith).response.matrix @ f for f in (flux, background))
    counts = rng.poisson(seconds * np.array([signal + noise, noise / ALPHA]))
    begin = T0 + start
    return OnOffDataset.of_slice(
        begin, begin + seconds, counts, ALPHA, seconds, conditions(zenith), zenith=zenith
    )


def assuming(quiet=None, index=2.7, **windows):
    reference = None if quiet is None else ReferenceSpectrum(quiet, 1.2 * quiet, index, 0.0)
    return Assumptions(Windows(**windows), ALPHA, reference, 3.6e6)
