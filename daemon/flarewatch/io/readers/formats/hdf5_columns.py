"""HDF5 columns as Arrow batches."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flarewatch.data.errors import InputError

BLOCK_ROWS = 32768


def row_ranges(length: int) -> Iterator[slice]:
    return (slice(first, first + BLOCK_ROWS) for first in range(0, length, BLOCK_ROWS))


def read_rows(table: h5py.Dataset, rows: slice = slice(None)) -> NDArray[Any]:
    """Rows of a PyTables table, as they are stored: h5py cannot convert its booleans."""
    first, stop, _ = rows.indices(len(table))
    block = np.empty(stop - first, table.dtype)
    if block.dtype.hasobject:  # text of variable length, which only h5py itself writes
        return table[rows]
    stored = table.id.get_type()
    if stored.get_size() != block.itemsize:
        raise InputError(f"the table {table.name} has an unknown layout. Write the file again.")
    if len(block):
        chosen = table.id.get_space()
        chosen.select_hyperslab((first,), block.shape)
        table.id.read(h5py.h5s.create_simple(block.shape), chosen, block, stored)
    return block


def read_columns(table: h5py.Dataset, names: Sequence[str]) -> list[NDArray[Any]]:
    """Whole columns of a PyTables table, without all of its other columns in memory."""
    columns = [np.empty(len(table), table.dtype[name]) for name in names]
    for rows in row_ranges(len(table)):
        block = read_rows(table, rows)
        for name, column in zip(names, columns, strict=True):
            column[rows] = block[name]
    return columns


def to_arrow(column: NDArray[Any]) -> pa.Array:
    if column.dtype.kind in "SO":
        return pa.array(column.astype(bytes)).cast(pa.string())
    column = np.ascontiguousarray(column, column.dtype.newbyteorder("="))
    if column.dtype.kind not in "iuf" or column.ndim != 1:
        return pa.array(column)
    # `pa.array` would import pandas, which takes as long as reading a million rows.
    buffers = [None, pa.py_buffer(column)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), buffers)


def to_batch(columns: Mapping[str, NDArray[Any]], rows: NDArray[np.bool_]) -> pa.RecordBatch:
    return pa.record_batch({name: to_arrow(column[rows]) for name, column in columns.items()})
