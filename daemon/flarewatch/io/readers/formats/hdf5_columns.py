"""HDF5 columns as Arrow batches."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

BLOCK_ROWS = 32768


def row_ranges(length: int) -> Iterator[slice]:
    return (slice(first, first + BLOCK_ROWS) for first in range(0, length, BLOCK_ROWS))


def to_arrow(column: NDArray[Any]) -> pa.Array:
    if column.dtype.kind in "SO":
        return pa.array(column.astype(bytes)).cast(pa.string())
    return pa.array(column.astype(column.dtype.newbyteorder("="), copy=False))


def to_batch(columns: Mapping[str, NDArray[Any]], rows: NDArray[np.bool_]) -> pa.RecordBatch:
    return pa.record_batch({name: to_arrow(column[rows]) for name, column in columns.items()})
