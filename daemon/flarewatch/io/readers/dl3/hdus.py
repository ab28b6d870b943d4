"""Reading FITS tables, in the units that we ask for."""

import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from csea.arrays import Floats
from flarewatch.data.errors import InputError
from flarewatch.io.readers.paths import naming

KINDS = {
    "events": ("EVENTS",),
    "gti": ("GTI",),
    "aeff": ("EFF_AREA", "AEFF", "EFFECTIVE AREA", "AEFF_2D"),
    "edisp": ("EDISP", "ENERGY DISPERSION", "EDISP_2D"),
    "psf": ("PSF", "RPSF", "POINT SPREAD FUNCTION", "PSF_2D_TABLE"),
    "rad_max": ("RAD_MAX", "RAD_MAX_2D"),
    "bkg": ("BKG", "BACKGROUND", "BKG_2D", "BKG_3D"),
    "al_cuts": ("AL_CUTS",),
    "pointing": ("POINTING",),
    "index": ("HDU_INDEX", "HDU"),
}
"""The index's name for each kind of table, and the class or extension names that it goes by."""

TIME_KEYS = ("MJDREFI", "MJDREFF", "MJDREF", "TIMESYS", "TIMEUNIT", "TIMEZERO")

VARIABLE_LENGTH = r"\d*[PQ]"
"""The TFORM of a column that only points to its values. GADF has none."""

Header = dict[str, Any]


def number(header: Header, key: str) -> float:
    if key not in header:
        raise InputError(f"the EVENTS header has no {key}, which GADF requires. Add it.")
    return float(header[key])


@lru_cache(maxsize=64)
def conversion(stored: str, wanted: str) -> float:
    """The factor from one unit to another. Raises `ValueError` if there is none."""
    return float(units.Unit(stored.replace("^", "")).to(wanted))


@dataclass(frozen=True, eq=False)
class Hdu:
    """A table copied out of its file."""

    header: Header
    columns: dict[str, Any]
    units: dict[str, str]

    @property
    def name(self) -> str:
        return str(self.header.get("EXTNAME", "")).upper()

    def axis(self, name: str, unit: str = "") -> tuple[Floats, Floats]:
        """The lower and upper edges of its bins."""
        return self.column(f"{name}_LO", unit).ravel(), self.column(f"{name}_HI", unit).ravel()

    def column(self, name: str, unit: str = "", default_unit: str | None = None) -> Floats:
        """In `unit`, which is also what a column without one is taken to be in."""
        if name not in self.columns:
            raise InputError(
                f"{self.name} has no column {name}, which GADF requires. Export it again."
            )
        column = np.asarray(self.columns[name], float)
        stored = self.units[name] or default_unit or unit
        if not unit or stored == unit:
            return column
        try:
            return column * conversion(stored, unit)
        except ValueError as error:
            raise InputError(
                f"{self.name} gives {name} in {stored!r}, which is no multiple of {unit}. "
                "Correct its TUNIT keyword."
            ) from error


@contextmanager
def open_fits(path: Path, whole: bool = True) -> Iterator[fits.HDUList]:
    """Unless the `whole` file is needed, a compressed one is unpacked only as far as it is read."""
    failures = (AstropyWarning, fits.VerifyError, zlib.error, KeyError, TypeError, ValueError)
    with naming(path, *failures), warnings.catch_warnings():
        # astropy only warns of a file that is cut short, and reads on.
        warnings.simplefilter("ignore", AstropyWarning)
        warnings.filterwarnings("error", "(?s).*(truncated|Error validating header)")
        with fits.open(path, memmap=False, decompress_in_memory=whole) as hdus:
            yield hdus


def kind_of(hdu: Any) -> str | None:
    names = (str(hdu.header.get(key)).upper() for key in ("EXTNAME", "HDUCLAS2", "HDUCLAS1"))
    found = (kind for name in names for kind, known in KINDS.items() if name in known)
    return next(found, None) if isinstance(hdu, fits.BinTableHDU) else None


def copy_header(hdu: Any, keys: tuple[str, ...]) -> Header:
    """Only the keywords that are used: parsing all of them is most of the cost of a small file."""
    header = hdu.header
    return {
        key: value for key in keys if key in header and (value := header[key]) not in (None, "")
    }


def copy_table(hdu: fits.BinTableHDU, keys: tuple[str, ...]) -> Hdu:
    """The rows are taken as they are stored, since `hdu.data` costs as much as all the rest."""
    header, place = hdu.header, hdu.fileinfo()
    numbers = range(1, header["TFIELDS"] + 1)
    dtype = _row_type(tuple((header[f"TFORM{n}"], header.get(f"TDIM{n}")) for n in numbers))
    if dtype.itemsize != header["NAXIS1"]:
        raise ValueError("a table's columns do not add up to the length of its rows")
    place["file"].seek(place["datLoc"])
    rows = np.frombuffer(place["file"].read(hdu.size), dtype, header["NAXIS2"])
    table = Hdu(copy_header(hdu, ("EXTNAME", *keys)), {}, {})
    for n in numbers:
        name, column = str(header.get(f"TTYPE{n}", n)).upper(), rows[f"column{n}"]
        scale, zero = header.get(f"TSCAL{n}", 1), header.get(f"TZERO{n}", 0)
        if not re.match(VARIABLE_LENGTH, header[f"TFORM{n}"]):
            table.columns[name] = (
                column if (scale, zero) == (1, 0) else column * float(scale) + zero
            )
            table.units[name] = str(header.get(f"TUNIT{n}") or "").strip()
    return table


@lru_cache(maxsize=64)
def _row_type(layout: tuple[tuple[str, str | None], ...]) -> np.dtype[Any]:
    """From each column's TFORM and TDIM, which the runs of an archive share."""
    columns = [fits.Column(f"column{n}", form, dim=dim) for n, (form, dim) in enumerate(layout, 1)]
    return np.dtype(fits.ColDefs(columns).dtype.newbyteorder(">"))
