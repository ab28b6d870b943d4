"""lstchain's DL2 files of simulated gamma rays, with the ON cut that observed events get."""

from collections.abc import Iterator
from pathlib import Path

import erfa
import h5py
import numpy as np
import pyarrow as pa

from flarewatch.config import Config
from flarewatch.config.columns import Columns
from flarewatch.config.simulation import Simulation
from flarewatch.io.readers.formats.hdf5_columns import read_rows, row_ranges, to_batch
from flarewatch.io.readers.formats.lstchain import KEY, ON_RADIUS
from flarewatch.io.readers.formats.table import Table, Wanted

DIRECTIONS = ("reco_az", "reco_alt", "mc_az", "mc_alt")
IN_THE_CAMERA = ("reco_src_x", "reco_src_y", "src_x", "src_y")
FOCAL_LENGTH = 29.30565
"""Metres: the effective one, which turns distances in the camera into angles."""


def is_simulation(table: h5py.Dataset) -> bool:
    """Observed files may have the column of true energies too, filled with a placeholder."""
    first = read_rows(table, slice(100))
    return "mc_energy" in table.dtype.names and bool((first["mc_energy"] > 0).any())


def open_simulation(path: Path, file: h5py.File, config: Config) -> Table:
    dtype = file[KEY].dtype
    names = [name for name in dtype.names if not dtype[name].shape]
    altitude = next((name for name in ("alt_tel", "mc_alt_tel") if name in names), None)
    on_the_sky, in_the_camera = (set(each) <= set(names) for each in (DIRECTIONS, IN_THE_CAMERA))
    radius = (config.selection.on_radius or ON_RADIUS) if on_the_sky or in_the_camera else None

    def batches(wanted: Wanted) -> Iterator[pa.RecordBatch]:
        with h5py.File(path) as file:
            for rows in row_ranges(len(file[KEY])):
                block = read_rows(file[KEY], rows)
                chosen = {name: block[name] for name in names if wanted(name)}
                if altitude:
                    chosen["zenith"] = 90 - np.degrees(block[altitude])
                miss = np.zeros(len(block))
                if on_the_sky:
                    with np.errstate(invalid="ignore"):
                        miss = erfa.seps(*(block[name] for name in DIRECTIONS))
                    miss[np.isnan(block["reco_az"] + block["reco_alt"])] = np.nan
                elif in_the_camera:
                    x, y, true_x, true_y = (block[name] for name in IN_THE_CAMERA)
                    miss = np.hypot(x - true_x, y - true_y) / FOCAL_LENGTH
                yield to_batch(chosen, np.degrees(miss) < (radius or np.inf))

    # The showers that it lists are no thrown numbers: a DL2 file holds only the test sample.
    runs = file.get("simulation/run_config")
    stated = runs is not None and "spectral_index" in runs.dtype.names
    indices = set(np.abs(read_rows(runs)["spectral_index"]).tolist() if stated else ())
    return Table(
        names + ["zenith"] * bool(altitude),
        batches,
        Columns(energy="reco_energy"),
        on_radius=radius,
        simulation=Simulation(index=indices.pop()) if len(indices) == 1 else None,
    )
