"""From a table's rows to events, for files and Kafka messages alike."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from csea.arrays import Integers, Mask
from flarewatch.config.columns import Columns
from flarewatch.data.errors import InputError
from flarewatch.data.messages import UNKNOWN, Events, StreamKey
from flarewatch.io.readers import values
from flarewatch.io.readers.mapping import ColumnMap
from flarewatch.io.readers.rows import DIRECTED, FEATURE, Rows
from flarewatch.io.readers.streams import Streams


def events_from_table(
    table: pa.Table | pa.RecordBatch | Mapping[str, pa.Array],
    columns: Columns = Columns(),  # noqa: B008
    features: Sequence[str] = (),
) -> list[Events]:
    """One batch for each stream in `table`, in the table's own order.

    Each row is judged alone: one with `ra` or `dec` and no `region` goes by its direction, in a
    batch apart from the others. Features that the table lacks are left out. One unreadable value
    raises `InputError`.
    """
    if isinstance(table, Mapping):
        table = pa.table(dict(table))
    if not table.num_rows:
        return []
    if isinstance(table, pa.Table):
        table = table.combine_chunks().to_batches()[0]
    mapping = ColumnMap(columns)
    rows = to_rows(table, mapping, features, Streams(exact=True))
    if DIRECTED in rows.columns:
        rows.columns[DIRECTED] = _given("ra", table, mapping) | _given("dec", table, mapping)
        rows.columns[DIRECTED] &= ~_given("region", table, mapping)
    return rows.events()


def _given(name: str, table: pa.RecordBatch, mapping: ColumnMap) -> Mask:
    heading = mapping.heading(name, table.schema.names)
    if heading is None:
        return np.zeros(table.num_rows, bool)
    return table.column(heading).is_valid().to_numpy(zero_copy_only=False)


def to_rows(
    table: pa.RecordBatch, mapping: ColumnMap, features: Sequence[str], streams: Streams
) -> Rows:
    time = mapping.read("time", table)
    if time is None:
        raise InputError("has no time column. Add one, or name it as `time` under [columns].")
    on = mapping.read("region", table)
    columns = {
        "time": time,
        "on": np.ones(len(time), bool) if on is None else on,
        "stream": _stream_numbers(table, mapping, streams),
    }
    optional = {name: name for name in ("energy", "zenith", "gammaness", "event_id")}
    for key, name in (optional | {FEATURE + name: name for name in features}).items():
        if (column := mapping.read(name, table)) is not None:
            columns[key] = column
    ra, dec = mapping.read("ra", table), mapping.read("dec", table)
    if ra is not None or dec is not None:
        ra, dec = (np.full(len(time), np.nan) if angle is None else angle for angle in (ra, dec))
        on_the_sky = (np.abs(ra) <= 360) & (np.abs(dec) <= 90)  # and no placeholder such as -999
        columns["ra"] = np.where(on_the_sky, np.where(ra < 0, ra + 360, ra), np.nan)
        columns["dec"] = np.where(on_the_sky, dec, np.nan)
        columns[DIRECTED] = np.ones(len(time), bool)
    return Rows(columns, streams.keys)


def _stream_numbers(table: pa.RecordBatch, mapping: ColumnMap, streams: Streams) -> Integers:
    def names(column: str) -> tuple[list[str], Integers]:
        default = mapping.setting(f"default_{column}") or UNKNOWN
        heading = mapping.heading(column, table.schema.names)
        if heading is None:
            return [default], np.zeros(table.num_rows, np.int32)
        try:
            words, places = values.labels(table.column(heading))
        except pa.ArrowException as error:
            raise InputError(
                f"column {heading!r} is not UTF-8 text. Save the table as UTF-8."
            ) from error
        return [word or default for word in words], places

    (telescopes, telescope), (targets, target) = names("telescope"), names("target")
    if len(telescopes) == len(targets) == 1:
        number = streams.number(StreamKey(telescopes[0], targets[0]), table.num_rows)
        return np.full(table.num_rows, number, np.int32)
    pairs = np.ascontiguousarray(telescope.astype(np.int64) * len(targets) + target)
    coded = pa.Array.from_buffers(pa.int64(), len(pairs), [None, pa.py_buffer(pairs)])
    coded = coded.dictionary_encode()
    places = values.to_numpy(coded.indices)
    keys = (
        StreamKey(telescopes[pair // len(targets)], targets[pair % len(targets)])
        for pair in coded.dictionary.to_pylist()
    )
    numbers = list(map(streams.number, keys, np.bincount(places).tolist(), strict=True))
    return np.array(numbers, np.int32).take(places)
