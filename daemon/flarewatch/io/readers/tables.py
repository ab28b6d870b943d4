"""Event tables in any format and any row order, checked and cut into pieces for the timeline."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from csea.arrays import Floats
from flarewatch.config import Config
from flarewatch.config.columns import DateOrder
from flarewatch.data.errors import InputError
from flarewatch.data.messages import Message, RunStart, RunStop, StreamKey
from flarewatch.io.readers import values
from flarewatch.io.readers.events import to_rows
from flarewatch.io.readers.formats import open_table
from flarewatch.io.readers.mapping import DIRECTIONS, STANDARD, ColumnMap, listing
from flarewatch.io.readers.paths import Skip, naming, skipping
from flarewatch.io.readers.plausibility import Plausibility
from flarewatch.io.readers.pointings import Pointings
from flarewatch.io.readers.reasons import only_dropped
from flarewatch.io.readers.rows import Rows
from flarewatch.io.readers.sky import whole_run
from flarewatch.io.readers.spool import Spool
from flarewatch.io.readers.streams import Streams
from flarewatch.io.readers.timeline import Piece

DAMAGE = pa.ArrowException, KeyError, RuntimeError, ValueError
"""What Arrow and h5py raise for a damaged file."""

POINTING = "pointing_ra", "pointing_dec"

MAX_OPEN_TABLES = 4
"""Sorted tables that are read side by side, each with a batch in memory; more go by the spool."""


class EventTable:
    """One file, seen through its column mapping."""

    def __init__(self, path: Path, config: Config) -> None:
        self.path = path
        with naming(path, *DAMAGE):
            self.table = open_table(path, config)
        self.mapping = ColumnMap(config.columns, self.table.preset, cache(self._date_orders))
        self.pointings = Pointings()

    def _date_orders(self) -> list[DateOrder]:
        from flarewatch.io.readers.dates import possible_orders

        return possible_orders(
            batch[heading].cast(pa.string())
            for batch in self.batches(["time"])
            if (heading := self.mapping.heading("time", batch.schema.names))
        )

    def batches(self, names: Sequence[str] | None) -> Iterator[pa.RecordBatch]:
        """The columns behind `names`, or all of them."""
        wanted = (lambda _: True) if names is None else self.mapping.wanted(names)
        empty = True
        for batch in self.table.batches(wanted):
            if batch.num_rows:
                empty = False
                yield batch
        if empty and not self.table.dropped:
            raise InputError("has no rows. Give a table that holds events.")

    def needed_columns(self, features: Sequence[str]) -> list[str]:
        """Refuses a table that lacks a time, or the model's features, or else an energy."""
        headings = self.table.headings
        self.mapping.check(headings)

        def lacks(name: str) -> bool:
            return self.mapping.heading(name, headings) is None

        absent = [name for name in features if lacks(name)]
        if not headings:
            raise InputError("has no rows. Give a table that holds events.")
        if lacks("time"):
            cause = "has no time column. Name it as `time` under [columns]"
        elif absent:
            cause = (
                f"lacks the model's features {listing(absent)}. "
                "Add them, map their names under [columns.features], or leave out the model"
            )
        elif not features and lacks("energy"):
            cause = "has no energy column. Give a --model, or name it as `energy` under [columns]"
        else:
            # A model gives the energy, so the table's is not looked at.
            unread = ["weight", "energy"] if features else ["weight"]
            if not self.has_directions:
                unread += DIRECTIONS
            return [*(name for name in STANDARD if name not in unread), *features]
        raise InputError(f"{cause}; the file has {listing(headings)}.")

    @property
    def has_directions(self) -> bool:
        """Whether regions can be cut from it, and have not been cut already."""
        names = "time", "ra", "dec", "region"
        *needed, region = (self.mapping.heading(name, self.table.headings) for name in names)
        return all(needed) and not region

    def has_pointing(self, needed: list[str]) -> bool:
        headings = self.table.headings
        return all(name in needed and self.mapping.heading(name, headings) for name in POINTING)

    def rows(self, needed: list[str], features: Sequence[str], streams: Streams) -> Iterator[Rows]:
        with naming(self.path, *DAMAGE):
            for batch in self.batches(needed):
                rows = to_rows(batch, self.mapping, features, streams)
                ra, dec = (self.mapping.read(name, batch) for name in POINTING)
                if ra is not None and dec is not None and not self.table.runs:
                    self.pointings.update(rows, ra, dec)
                yield rows

    def spans(self, needed: list[str]) -> Floats:
        """The first and last time of each batch, after checking the units."""
        plausibility = Plausibility()
        spans = []
        for batch in self.batches(
            [name for name in ("time", "energy", "ra", "dec") if name in needed]
        ):
            read = cache(partial(self.mapping.read, table=batch))
            plausibility.add(read)
            time = read("time")
            assert time is not None
            spans.append((np.fmin.reduce(time, initial=math.inf), np.fmax.reduce(time)))
        plausibility.check(self.mapping.columns)
        return np.array(spans)


def table_pieces(
    paths: Sequence[Path],
    config: Config,
    features: Sequence[str],
    streams: Streams,
    resources: ExitStack,
    skip: Skip | None = None,
) -> list[Piece]:
    """Check every table, so that a bad one is refused or skipped before the first event goes out.

    A Parquet file in time order is then read in place, and damage to its other columns shows only
    there. Other tables are sorted through a spool file.
    """
    spool = resources.enter_context(closing(Spool()))
    pieces: list[Piece] = []
    runs: list[tuple[RunStart, float]] = []
    dropped: Counter[tuple[StreamKey, str]] = Counter()
    in_place: list[tuple[float, float]] = []
    pointings = Pointings()
    for path in paths:
        with skipping(skip), naming(path, *DAMAGE), spool.all_or_none():
            source = EventTable(path, config)
            needed = source.needed_columns(features)
            rows = source.rows(needed, features, streams)
            # The runs must be known before the first event goes out.
            two_passes = source.table.seekable and not source.has_pointing(needed)
            spans = source.spans(needed) if two_passes else None
            if spans is not None and _can_stream(spans, in_place):
                in_place.append((spans[0, 0], spans[-1, 1]))
                pieces += [
                    Piece(start, partial(_next_rows, rows, skip, last=n == len(spans)))
                    for n, start in enumerate(spans[:, 0], 1)
                ]
                continue
            plausibility = Plausibility()
            for batch in rows:
                plausibility.add(batch.columns.get)
                spool.add(batch)
            plausibility.check(source.mapping.columns)
            runs += source.table.runs
            dropped += source.table.dropped
            pointings.extend(source.pointings)
    runs += pointings.runs(streams.keys)
    return _run_pieces(runs, streams) + pieces + spool.pieces() + _drop_pieces(dropped, streams)


def _can_stream(spans: Floats, others: list[tuple[float, float]]) -> bool:
    """Whether the batches follow each other, give or take an overlap with their neighbours."""
    starts, stops = spans.T
    beside = sum(start < stops[-1] and starts[0] < stop for start, stop in others)
    ordered = (starts[1:] >= starts[:-1]).all() and (starts[2:] >= stops[:-2]).all()
    return bool(ordered and beside < MAX_OPEN_TABLES)


def _next_rows(rows: Iterator[Rows], skip: Skip | None, last: bool) -> Rows | list[Message]:
    with skipping(skip):
        batches = list(rows if last else islice(rows, 1))  # running it out closes its file
        if batches:
            return batches[0]
    return []


def _message(time: float, message: Message) -> Piece:
    return Piece(time, lambda: [message])


def _run_pieces(runs: list[tuple[RunStart, float]], streams: Streams) -> list[Piece]:
    """A run that is spread over several files starts and stops once."""
    parts: dict[tuple[StreamKey, int], list[tuple[RunStart, float]]] = defaultdict(list)
    for start, stop in sorted(runs, key=lambda run: run[0].start):
        start = replace(start, stream=streams.spelling(start.stream))
        parts[start.stream, start.run].append((start, stop))
    return [
        piece
        for start, stop in map(whole_run, parts.values())
        for piece in (
            _message(start.start, start),
            _message(stop, RunStop(start.stream, start.run, stop)),
        )
    ]


def _drop_pieces(dropped: Counter[tuple[StreamKey, str]], streams: Streams) -> list[Piece]:
    return [
        _message(math.inf, only_dropped(streams.spelling(stream), reason, count))
        for (stream, reason), count in dropped.items()
    ]


def whole_tables(
    paths: Sequence[Path], config: Config, names: Sequence[str] | None
) -> dict[str, NDArray[Any]]:
    """The columns that all the tables have, joined."""
    tables = []
    for path in paths:
        source = EventTable(path, config)
        with naming(path, *DAMAGE):
            batches = source.batches(None if names is None else [*STANDARD, *names])
            parts = [_plain_columns(batch, source.mapping, names or ()) for batch in batches]
            if not parts:
                raise InputError("has no events in the ON or OFF regions. Give another table.")
        tables += parts
    # Losing one of these because a part lacks it would falsify the events of the other parts.
    for name, default in (("region", "on"), ("gammaness", np.nan), ("weight", 1.0)):
        if any(name in table for table in tables):
            for table in tables:
                table.setdefault(name, np.full(max(map(len, table.values()), default=0), default))
    first, *others = tables
    others = [{name.casefold(): column for name, column in table.items()} for table in others]
    return {
        name: np.concatenate([column, *(table[name.casefold()] for table in others)])
        for name, column in first.items()
        if all(name.casefold() in table for table in others)
    }


def _plain_columns(
    batch: pa.RecordBatch, mapping: ColumnMap, names: Sequence[str]
) -> dict[str, NDArray[Any]]:
    headings = batch.schema.names
    if twice := [name for name, count in Counter(headings).items() if count > 1]:
        raise InputError(f"has two columns named {twice[0]!r}. Keep one of them.")
    columns = {}
    has_regions = mapping.heading("region", headings) is not None
    standard = [name for name in STANDARD if not (has_regions and name in DIRECTIONS)]
    for name in dict.fromkeys([*standard, *mapping.columns.features, *names]):
        if (column := mapping.read(name, batch)) is not None:
            columns[name] = np.where(column, "on", "off") if name == "region" else column
    taken = {name.casefold() for name in columns}
    for heading, column in zip(headings, batch.columns, strict=True):
        if heading.casefold() not in taken and not pa.types.is_nested(column.type):
            try:
                columns[heading] = values.numbers_or_text(column)
            except InputError as error:
                raise InputError(f"column {heading!r} {error}") from error
    return columns
