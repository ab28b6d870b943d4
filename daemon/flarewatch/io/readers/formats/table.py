"""What every table format gives: headings, and Arrow batches."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from flarewatch.config.columns import Columns
from flarewatch.config.simulation import Simulation
from flarewatch.data.messages import RunStart, StreamKey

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
        on_radius: Of the ON cut that the batches of a simulation have passed, in degrees.
        simulation: What the file says about the showers that were thrown.
    """

    headings: list[str]
    batches: Callable[[Wanted], Iterator[pa.RecordBatch]]
    preset: Columns = field(default_factory=Columns)
    runs: list[tuple[RunStart, float]] = field(default_factory=list)
    dropped: Counter[tuple[StreamKey, str]] = field(default_factory=Counter)
    seekable: bool = False
    on_radius: float | None = None
    simulation: Simulation | None = None
