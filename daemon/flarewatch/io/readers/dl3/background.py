"""GADF's background models, averaged in rings about the pointing."""

import numpy as np

from csea.arrays import Floats
from csea.response import CELL_EDGES
from flarewatch.data.errors import InputError
from flarewatch.data.field import OffsetTable, interpolation_weights
from flarewatch.io.readers.dl3.hdus import Hdu

RING_WIDTH = 0.2  # deg


def background_rates(bkg: Hdu) -> OffsetTable | None:
    """Events per second and square degree in each cell.

    None for a table that cannot be understood: the field's own events measure the background too.
    """
    try:
        low, high = bkg.axis("ENERG", "TeV")
        rates = bkg.column("BKG", "TeV-1 s-1 deg-2", "MeV-1 s-1 sr-1")[0]
        offsets, rates = _in_rings(bkg, np.nan_to_num(rates, posinf=0).clip(0), len(low))
    except InputError, ValueError:
        return None
    if not rates.any() or low.min() <= 0:
        return None
    centers, nodes = (CELL_EDGES[1:] + CELL_EDGES[:-1]) / 2, np.log10(low * high) / 2
    tiny = 1e-12 * rates.max()
    rates = np.exp(np.log(rates + tiny) @ interpolation_weights(centers, nodes).T)
    widths = np.diff(10**CELL_EDGES) * ((low[0] < 10**centers) & (10**centers < high[-1]))
    return OffsetTable(offsets, (rates * widths).astype(np.float32))


def _in_rings(bkg: Hdu, rates: Floats, n_energies: int) -> tuple[Floats, Floats]:
    """Offsets, and the rates at each by energy. Files differ in the order of their axes."""
    if "THETA_LO" in bkg.columns:
        offsets = np.mean(bkg.axis("THETA", "deg"), axis=0)
        shape = n_energies, len(offsets)
        return offsets, rates if rates.shape == shape[::-1] != shape else rates.reshape(shape).T
    x, y = (np.mean(bkg.axis(name, "deg"), axis=0) for name in ("DETX", "DETY"))
    cube = n_energies, len(y), len(x)
    rates = rates.T if rates.shape == cube[::-1] != cube else rates.reshape(cube)
    offset = np.hypot(x, y[:, None]).ravel()
    ring = (offset / RING_WIDTH).astype(int)
    members = (ring == np.unique(ring[offset <= abs(x).max()])[:, None]).astype(float)
    members /= members.sum(axis=1, keepdims=True)
    return members @ offset, members @ rates.reshape(n_energies, -1).T
