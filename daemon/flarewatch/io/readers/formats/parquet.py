"""Parquet."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from flarewatch.io.readers.formats.table import BATCH_ROWS, Table, Wanted
from flarewatch.io.readers.mapping import split_heading

LABELS = ("telescope", "target", "region")


def open_parquet(path: Path) -> Table:
    with pq.ParquetFile(path) as file:
        headings = file.schema_arrow.names

    def batches(wanted: Wanted) -> Iterator[pa.RecordBatch]:
        labels = [name for name in headings if split_heading(name)[0] in LABELS]
        # These two buffer settings keep a huge row group from being read whole.
        with pq.ParquetFile(
            path, read_dictionary=labels, pre_buffer=False, buffer_size=1 << 18
        ) as file:
            columns = list(filter(wanted, headings))
            # Group by group, the batches end at the same rows whichever columns are read.
            for group in range(file.num_row_groups):
                yield from file.iter_batches(BATCH_ROWS, [group], columns, use_threads=False)

    return Table(headings, batches, seekable=True)
