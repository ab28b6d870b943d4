"""Does gammapy read every exported file back with the times and values that it holds?

Run `flarewatch report DIR` and `flarewatch stack DIR` first, and then this with a Python that has
gammapy:

    python scripts/benchmarks/gammapy_readback.py DIR...
"""

import logging
import sys
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.time import Time
from astropy.utils import iers
from gammapy.datasets import SpectrumDatasetOnOff
from gammapy.estimators import FluxPoints
from markdown_table import print_table


def relative_error(read, expected):
    read, expected = np.ravel(read), np.ma.filled(expected, np.nan).ravel()
    known = np.isfinite(expected)
    assert np.isfinite(read[known]).all()
    return np.max(abs(read - expected)[known] / np.maximum(abs(expected[known]), 1e-30), initial=0)


def errors_of_points(path):
    table, points = Table.read(path), FluxPoints.read(path)
    kind, late = table.meta["SED_TYPE"], 0
    if kind == "flux":
        axis = points.geom.axes["time"]
        for read, column in (axis.time_min, "start_utc"), (axis.time_max, "stop_utc"):
            late = max(late, abs(read.utc.unix - Time(list(table[column])).unix).max())
    assert (points.is_ul.data.ravel() == np.ravel(table["is_ul"])).all()
    columns = [table[name] for name in (kind, f"{kind}_err", f"{kind}_ul")]
    read = [getattr(points, column.name).quantity.to_value(column.unit) for column in columns]
    return late, max(map(relative_error, read, columns, strict=False))


def errors_of_dataset(path):
    dataset, (on, header) = SpectrumDatasetOnOff.read(path), fits.getdata(path, header=True)
    late = abs(dataset.exposure.meta["livetime"].to_value("s") - header["EXPOSURE"])
    return late, relative_error(dataset.counts.data, on["COUNTS"].astype(float))


def check(folder):
    """The number of files, the worst error of a time in seconds, and the worst of a value."""
    points = [*folder.glob("fluxpoints/*"), *folder.glob("stacked/*_points.*")]
    errors = [
        *map(errors_of_points, points),
        *map(errors_of_dataset, folder.glob("stacked/*_pha.fits")),
    ]
    return len(errors), *np.max(errors, axis=0)


def main():
    iers.conf.auto_download = False
    logging.disable(logging.WARNING)
    found = {name: check(Path(name)) for name in sys.argv[1:]}
    print_table(
        "Files read back by gammapy",
        ["Folder", "Files", "Worst time error (s)", "Worst relative error of a value"],
        ([name, n, f"{late:.1e}", f"{off:.1e}"] for name, (n, late, off) in found.items()),
    )
    sys.exit(any(late > 1e-3 or off > 1e-6 for _, late, off in found.values()))


if __name__ == "__main__":
    main()
