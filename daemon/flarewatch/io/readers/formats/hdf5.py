"""HDF5, in the layouts of FACT and lstchain."""

from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  # registers Blosc, with which lstchain compresses

from flarewatch.config import Config
from flarewatch.data.errors import InputError
from flarewatch.io.readers.formats import fact, lstchain
from flarewatch.io.readers.formats.table import Table


def open_hdf5(path: Path, config: Config) -> Table:
    with h5py.File(path) as file:
        if lstchain.KEY in file:
            return lstchain.open_lstchain(path, file[lstchain.KEY], config)
        if isinstance(file.get("events"), h5py.Group) and "axis0" not in file["events"]:
            return fact.open_fact(path, file, config)
    raise InputError(
        f"has neither FACT's group `events` nor lstchain's table `{lstchain.KEY}`. "
        "Save its events as Parquet or CSV."
    )
