"""From a table's rows to events, for files and Kafka messages alike."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from csea.arrays import Integers
from flarewatch.config.columns import Columns
from flarewatch.data.errors import InputError
from flarewatch.data.messages import UNKNOWN, Events, StreamKey
from flarewatch.io.readers import values
from flarewatch.io.readers.mapping import ColumnMap
from flarewatch.io.readers.rows import FEATURE, Rows
from flarewatch.io.readers.streams import Streams


def events_from_table(
    table: pa.Table | pa.RecordBatch | Mapping[str, pa.Array],
    columns: Columns = Columns(),  # noqa: B008
    features: Sequence[str] = (),
) -> list[Events]:
    """One batch for each stream in `table`, in the table's own order.

    Features that the table lacks are left out. One unreadable value raises `InputError`.
    """
    if isinstance(table, Mapping):
        table = pa.table(dict(table))
    if not table.num_rows:
        return []
    if isinstance(table, pa.Table):
        table = table.combine_chunks().to_batches()[0]
    return to_rows(table, ColumnMap(columns), features, Streams(exact=True)).events()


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
    numbers = list(map(streams.number, keys, np.bincount(places).tolist()))
    return np.array(numbers, np.int32).take(places)
