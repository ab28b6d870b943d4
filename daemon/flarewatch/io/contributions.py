"""Each ON event's contribution to the density of its window, as Parquet."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from csea.arrays import Integers
from flarewatch.engine.spectra import Contributions

GROUP_ROWS = 16384

SCHEMA = pa.schema(
    {
        "telescope": pa.string(),
        "target": pa.string(),
        "window": pa.string(),
        "time": pa.timestamp("us", "UTC"),
        "cell": pa.int32(),
        "log10_energy": pa.list_(pa.float64()),
        "contribution": pa.list_(pa.float64()),
    }
)


@contextmanager
def contribution_file(path: Path) -> Iterator[Callable[[list[Contributions]], None]]:
    """Yields the function that appends to it."""
    with pq.ParquetWriter(path, SCHEMA, compression="zstd") as writer:

        def write(windows: list[Contributions]) -> None:
            for window in windows:
                rows = np.flatnonzero(window.on)
                for first in range(0, len(rows), GROUP_ROWS):
                    writer.write_table(_table(window, rows[first : first + GROUP_ROWS]))

        yield write


def _table(window: Contributions, rows: Integers) -> pa.Table:
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * len(window.log10_energy)
    columns = [
        *(pa.repeat(text, len(rows)) for text in (*window.stream, window.window_id)),
        np.round(window.time[rows] * 1e6).astype("datetime64[us]"),
        window.cell[rows].astype(np.int32),
        pa.ListArray.from_arrays(offsets, np.tile(window.log10_energy, len(rows))),
        pa.ListArray.from_arrays(offsets, window.by_cell[window.cell[rows]].ravel()),
    ]
    return pa.table(columns, schema=SCHEMA)
