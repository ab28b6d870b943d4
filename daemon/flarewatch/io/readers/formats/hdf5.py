"""HDF5, in the layouts of FACT, lstchain and ctapipe."""

from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  # registers Blosc, with which lstchain compresses

from flarewatch.config import Config
from flarewatch.data.errors import InputError
from flarewatch.io.readers.formats import fact, lstchain, lstchain_simulation
from flarewatch.io.readers.formats.table import Table


def open_hdf5(path: Path, config: Config) -> Table:
    with h5py.File(path) as file:
        if lstchain.KEY in file and lstchain_simulation.is_simulation(file[lstchain.KEY]):
            return lstchain_simulation.open_simulation(path, file, config)
        if lstchain.KEY in file:
            return lstchain.open_lstchain(path, file[lstchain.KEY], config)
        from flarewatch.io.readers.formats import ctapipe  # It imports astropy, which is slow.

        if ctapipe.is_ctapipe(file):
            return ctapipe.open_ctapipe(path, file, config)
        if isinstance(file.get("events"), h5py.Group) and "axis0" not in file["events"]:
            return fact.open_fact(path, file, config)
    raise InputError(
        f"has neither FACT's group `events`, lstchain's table `{lstchain.KEY}` nor ctapipe's "
        "group `dl2/event/subarray`. "
        "Save its events as Parquet or CSV."
    )
