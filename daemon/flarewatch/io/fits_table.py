"""Writing a table as FITS, quickly where many tables have the same columns.

astropy takes four times as long to work out a table's header as to write the file, and a report
has a table for each run.
"""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table


def write_fits(table: Table, path: Path) -> None:
    """The bytes that `table.write` gives, for columns of numbers, flags and ASCII text."""
    rows = table.as_array()
    header, stored_type = _layout(rows.dtype, tuple(column.unit for column in table.itercols()))
    stored = np.empty(len(rows), stored_type)
    for name in table.colnames:
        is_flag = rows[name].dtype == bool
        stored[name] = np.where(rows[name], ord("T"), ord("F")) if is_flag else rows[name]
    header = header.copy()
    header["NAXIS2"] = len(rows)
    header.update(table.meta)
    path.unlink(missing_ok=True)  # or the table would be appended
    with fits.StreamingHDU(path, header) as file:
        file.write(stored.view(np.uint8))


@lru_cache(maxsize=64)
def _layout(columns: np.dtype[Any], units: tuple[Any, ...]) -> tuple[fits.Header, np.dtype[Any]]:
    """The header's description of such columns, and a row as it lies in the file."""
    hdu = fits.table_to_hdu(Table(np.zeros(1, columns), units=units))
    return hdu.header, hdu.columns.dtype.newbyteorder(">")
