"""The table formats. Each one only turns a file into Arrow batches."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from flarewatch.config import Config
from flarewatch.config.columns import Columns
from flarewatch.errors import InputError
from flarewatch.messages import RunStart, StreamKey
from flarewatch.readers import paths

BATCH_ROWS = 131072

Wanted = Callable[[str], bool]
"""Tells by its heading whether a column is to be read."""


@dataclass(frozen=True, eq=False)
class Table:
    """A file whose header has been read.

    Attributes:
        preset: What the format or the header says about names and units.
        runs: The start of each observation run, and its stop time, where the file lists them.
        dropped: Rows left out of the batches so far, by stream and reason.
        seekable: Whether single columns are so cheap to read that two passes beat one.
    """

    headings: list[str]
    batches: Callable[[Wanted], Iterator[pa.RecordBatch]]
    preset: Columns = field(default_factory=Columns)
    runs: list[tuple[RunStart, float]] = field(default_factory=list)
    dropped: Counter[tuple[StreamKey, str]] = field(default_factory=Counter)
    seekable: bool = False


def open_table(path: Path, config: Config) -> Table:
    """The file's ending decides its format; an unknown ending is taken for delimited text."""
    ending = paths.suffix(path)
    if ending in paths.PARQUET:
        from flarewatch.readers.formats.parquet import open_parquet

        return open_parquet(path)
    if ending in paths.HDF5:
        from flarewatch.readers.formats.hdf5 import open_hdf5

        return open_hdf5(path, config)
    if ending in paths.JSON_LINES | {".json"}:
        from flarewatch.readers.formats.json_lines import open_json_lines

        return open_json_lines(path)
    if ending in paths.FITS | {".xlsx", ".xls", ".ods", ".root", ".npy", ".npz", ".pkl"}:
        raise InputError(
            "is not in a table format that can be read here. "
            "Save it as CSV, Parquet or JSON lines; DL3 FITS files go to `replay`."
        )
    from flarewatch.readers.formats.delimited import open_delimited

    return open_delimited(path)
