"""HDF5, in the layouts of FACT and lstchain."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  # registers Blosc, with which lstchain compresses
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flarewatch.config import Config
from flarewatch.errors import InputError
from flarewatch.readers.formats import Table

BLOCK_ROWS = 32768


def open_hdf5(path: Path, config: Config) -> Table:
    from flarewatch.readers.formats import fact, lstchain

    with h5py.File(path) as file:
        if lstchain.KEY in file:
            return lstchain.open_lstchain(path, file[lstchain.KEY], config)
        if isinstance(file.get("events"), h5py.Group) and "axis0" not in file["events"]:
            return fact.open_fact(path, file, config)
    raise InputError(
        f"has neither FACT's group `events` nor lstchain's table `{lstchain.KEY}`. "
        "Save its events as Parquet or CSV."
    )


def row_ranges(length: int) -> Iterator[slice]:
    return (slice(first, first + BLOCK_ROWS) for first in range(0, length, BLOCK_ROWS))


def to_arrow(column: NDArray[Any]) -> pa.Array:
    if column.dtype.kind in "SO":
        return pa.array(column.astype(bytes)).cast(pa.string())
    return pa.array(column.astype(column.dtype.newbyteorder("="), copy=False))


def to_batch(columns: Mapping[str, NDArray[Any]], rows: NDArray[np.bool_]) -> pa.RecordBatch:
    return pa.record_batch({name: to_arrow(column[rows]) for name, column in columns.items()})
