"""Parquet."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from flarewatch.config.columns import Columns
from flarewatch.io.readers.formats.table import BATCH_ROWS, Table, Wanted
from flarewatch.io.readers.mapping import ColumnMap, split_heading

LABELS = ("telescope", "target", "region")


def open_parquet(path: Path, columns: Columns) -> Table:
    with pq.ParquetFile(path) as file:
        schema = file.schema_arrow
    headings = schema.names

    def batches(wanted: Wanted) -> Iterator[pa.RecordBatch]:
        labels = [name for name in headings if split_heading(name)[0] in LABELS]
        # These two buffer settings keep a huge row group from being read whole.
        with pq.ParquetFile(
            path, read_dictionary=labels, pre_buffer=False, buffer_size=1 << 18
        ) as file:
            chosen = list(filter(wanted, headings))
            # Group by group, the batches end at the same rows whichever columns are read.
            for group in range(file.num_row_groups):
                yield from file.iter_batches(BATCH_ROWS, [group], chosen, use_threads=False)

    return Table(headings, batches, _astropy_units(schema, ColumnMap(columns)), seekable=True)


def _astropy_units(schema: pa.Schema, mapping: ColumnMap) -> Columns:
    """astropy keeps a table's units in the file's metadata."""
    header = (schema.metadata or {}).get(b"table_meta_yaml")
    if header is None:
        return Columns()
    from astropy.table.meta import get_header_from_yaml

    described = get_header_from_yaml(header.decode().splitlines())["datatype"]
    units = {column["name"]: column.get("unit") for column in described}
    energy, zenith, dec = (
        units.get(mapping.heading(n, schema.names)) for n in ("energy", "zenith", "dec")
    )
    return Columns(energy_unit=energy, zenith_unit=zenith, direction_unit=dec)
