"""Events of many streams in one set of arrays, as they are while being put in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csea.arrays import Floats, Integers
from flarewatch.data.messages import Events, StreamKey

FEATURE = "feature "
"""Sets the model's features apart from standard columns of the same name."""

DIRECTED = "directed"
"""The column that marks the rows which go by `ra` and `dec`, even if NaN, and not by `on`."""

ABSENT = {"event_id": -1, DIRECTED: False}
"""What stands for a missing value where NaN cannot."""


@dataclass(frozen=True, eq=False)
class Rows:
    """`columns["stream"]` holds each row's place in `streams`, a list that tables may share."""

    columns: dict[str, NDArray[Any]]
    streams: list[StreamKey]

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | Integers) -> Rows:
        columns = self.columns.items()
        if isinstance(rows, slice):
            return Rows({name: column[rows] for name, column in columns}, self.streams)
        return Rows({name: column.take(rows) for name, column in columns}, self.streams)

    @property
    def time(self) -> Floats:
        return self.columns["time"]

    def sorted(self) -> Rows:
        if (self.time[1:] >= self.time[:-1]).all():
            return self
        return self[np.argsort(self.time)]

    def events(self) -> list[Events]:
        """One batch for each stream, with its rows in their present order."""
        stream = self.columns["stream"]
        if not len(self):
            return []
        directed = self.columns.get(DIRECTED)
        if directed is not None and directed.any() != directed.all():
            return (
                self[np.flatnonzero(~directed)].events() + self[np.flatnonzero(directed)].events()
            )
        if stream.min() == stream.max():
            return [self._as_events()]
        # numpy sorts 16-bit numbers by radix, in linear time.
        narrow = stream.astype(np.min_scalar_type(len(self.streams)))
        grouped = self[np.argsort(narrow, kind="stable")]
        counts = np.bincount(stream)
        return [
            grouped[stop - count : stop]._as_events()
            for stop, count in zip(np.cumsum(counts).tolist(), counts.tolist(), strict=True)
            if count
        ]

    def _as_events(self) -> Events:
        columns = dict(self.columns)
        stream = self.streams[columns.pop("stream")[0]]
        if not columns.pop(DIRECTED, [False])[0]:
            columns.pop("ra", None)
            columns.pop("dec", None)
        names = [name for name in columns if name.startswith(FEATURE)]
        features = {name.removeprefix(FEATURE): columns.pop(name) for name in names}
        return Events(stream, features=features, dropped={}, **columns)


def concatenate(parts: Sequence[Rows]) -> Rows:
    """Rows that share their `streams`. A column that a part lacks is marked as missing there."""
    if len(parts) == 1:
        return parts[0]

    def column(part: Rows, name: str) -> NDArray[Any]:
        if name in part.columns:
            return part.columns[name]
        return np.full(len(part), ABSENT.get(name, np.nan))

    names = dict.fromkeys(name for part in parts for name in part.columns)
    joined = {name: np.concatenate([column(part, name) for part in parts]) for name in names}
    return Rows(joined, parts[0].streams)
