"""Does gammapy read the flux points back with the times and values of the records?

Run `flarewatch report DIR` first, and then this with a Python that has gammapy:

    python scripts/benchmarks/gammapy_readback.py DIR...
"""

import json
import logging
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
from astropy.table import Table
from astropy.utils import iers
from gammapy.estimators import FluxPoints
from markdown_table import print_table


def unix(iso):
    return datetime.fromisoformat(iso).timestamp()


def relative_error(quantity, unit, expected):
    read, expected = quantity.quantity.to_value(unit).ravel(), np.array(expected, dtype=float)
    known = np.isfinite(expected)
    assert np.isfinite(read[known]).all()
    return np.max(abs(read - expected)[known] / np.maximum(abs(expected[known]), 1e-30), initial=0)


def light_curve_errors(points, records):
    axis = points.geom.axes["time"]
    stops = np.array([unix(record["stop"]) for record in records])
    rows = [records[np.abs(stops - stop).argmin()] for stop in axis.time_max.utc.unix]
    late = [
        axis.time_min.utc.unix - [unix(row["start"]) for row in rows],
        axis.time_max.utc.unix - [unix(row["stop"]) for row in rows],
    ]
    limits = [row["integral_flux_upper_limit"] for row in rows]
    assert list(points.is_ul.data.ravel()) == [limit is not None for limit in limits]
    return np.abs(late).max(), max(
        relative_error(points.flux, "cm-2 s-1", [row["integral_flux"] for row in rows]),
        relative_error(points.flux_err, "cm-2 s-1", [row["integral_flux_error"] for row in rows]),
        relative_error(points.flux_ul, "cm-2 s-1", limits),
    )


def spectrum_errors(points, run):
    x, dnde, high = np.array([run[key] for key in ("log10_energy", "dnde", "dnde_high")], float)
    known = np.isfinite(dnde)
    return 0, max(
        np.abs(points.energy_ref.to_value("TeV") / 10 ** x[known] - 1).max(),
        relative_error(points.dnde, "cm-2 s-1 TeV-1", dnde[known]),
        relative_error(points.dnde_errp, "cm-2 s-1 TeV-1", (high - dnde)[known]),
    )


def check(folder):
    """The number of files, the worst error of a time in seconds, and the worst of a value."""
    errors = []
    for path in sorted((folder / "fluxpoints").iterdir()):
        meta, points = Table.read(path).meta, FluxPoints.read(path)
        kind = "windows" if path.stem.endswith("_windows") else "runs"
        records = map(json.loads, (folder / f"{kind}.jsonl").read_text().splitlines())
        records = [record for record in records if record["target"] == meta["OBJECT"]]
        if meta["SED_TYPE"] == "flux":
            errors.append(light_curve_errors(points, records))
        else:
            [run] = [run for run in records if run["start"] == meta["DATE-BEG"] + "Z"]
            errors.append(spectrum_errors(points, run))
    return len(errors), *np.max(errors, axis=0)


def main():
    iers.conf.auto_download = False
    logging.disable(logging.WARNING)
    found = {name: check(Path(name)) for name in sys.argv[1:]}
    print_table(
        "Flux points read back by gammapy",
        ["Folder", "Files", "Worst time error (s)", "Worst relative error of a value"],
        ([name, n, f"{late:.1e}", f"{off:.1e}"] for name, (n, late, off) in found.items()),
    )
    sys.exit(any(late > 1e-3 or off > 1e-6 for _, late, off in found.values()))


if __name__ == "__main__":
    main()
