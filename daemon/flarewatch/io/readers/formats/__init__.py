"""The table formats. Each one only turns a file into Arrow batches."""

from pathlib import Path

from flarewatch.config import Config
from flarewatch.data.errors import InputError
from flarewatch.io.readers import paths
from flarewatch.io.readers.formats.table import Table


def open_table(path: Path, config: Config) -> Table:
    """The file's ending decides its format; an unknown ending is taken for delimited text."""
    ending = paths.suffix(path)
    if ending in paths.PARQUET:
        from flarewatch.io.readers.formats.parquet import open_parquet

        return open_parquet(path, config.columns)
    if ending in paths.HDF5:
        from flarewatch.io.readers.formats.hdf5 import open_hdf5

        return open_hdf5(path, config)
    if ending in paths.JSON_LINES | {".json"}:
        from flarewatch.io.readers.formats.json_lines import open_json_lines

        return open_json_lines(path)
    if ending in paths.FITS | {".xlsx", ".xls", ".ods", ".root", ".npy", ".npz", ".pkl"}:
        raise InputError(
            "is not in a table format that can be read here. "
            "Save it as CSV, Parquet or JSON lines; DL3 FITS files go to `replay` or `unfold`."
        )
    from flarewatch.io.readers.formats.delimited import open_delimited

    return open_delimited(path)
