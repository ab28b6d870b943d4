"""From Kafka records to each stream's messages, and the reasons why some cannot be used.

Many records are decoded together, and each stream gets its events as one batch, since most costs
are per batch.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import batched, chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from csea.arrays import Integers
from flarewatch.config.columns import Columns
from flarewatch.data.errors import InputError
from flarewatch.data.messages import Events, StreamKey, joined
from flarewatch.io.readers.events import events_from_table
from flarewatch.io.readers.mapping import ColumnMap
from flarewatch.service.kafka import arrow, batches, wire
from flarewatch.service.kafka.client import KafkaRecord
from flarewatch.service.kafka.parcels import Parcel, Stretch, is_too_long

MAX_MESSAGE_BYTES = 16 * 2**20
BYTES_AT_ONCE = 64 * 2**20
EVENTS_AT_ONCE = 2 * arrow.MAX_BATCH_EVENTS  # a column of nulls takes no room until it is decoded
STREAMS_AT_ONCE = 250  # of Arrow; their many small arrays then stay in the cache
CONTROL_GROWTH = 16  # a number in a response takes two bytes as text, and 32 once it is decoded

NO_KEY = (
    "the message has no key, so its stream is scattered over the partitions and out of order. "
    "Send it with the telescope's name as its key."
)

OPTIONAL_KEYS = {
    "telescope": str | int | None,
    "target": str | int | None,
    "region": str | None,
    "event_id": int | str | None,
    "energy": float | None,
    "zenith": float | None,
    "gammaness": float | None,
    "ra": float | None,
    "dec": float | None,
}
ROW = "flarewatch row"  # travels with the features, to tell each event's row
MALFORMED = (msgspec.DecodeError, ValueError, TypeError, RecursionError)


class Decoder:
    """It decodes records, with the features of every model in use.

    Args:
        feature_sets: The newest model's come last. An old one serves until its runs end.
        identity: The same for all spellings of a stream, whose events keep their order.
    """

    def __init__(
        self,
        feature_sets: Sequence[Sequence[str]],
        identity: Callable[[StreamKey], Hashable] = tuple,
        needs_keys: bool = False,
    ) -> None:
        self._feature_sets, self._identity, self._needs_keys = feature_sets, identity, needs_keys
        self._features = sorted({name for names in feature_sets for name in names})
        optional = dict.fromkeys(self._features, float | None) | OPTIONAL_KEYS
        # A feature's name need not be an identifier.
        self._keys = {"time": "time"} | {f"key{i}": key for i, key in enumerate(optional)}
        fields = [(f"key{i}", kind, None) for i, kind in enumerate(optional.values())]
        self._event = msgspec.defstruct(
            "Event", [("time", float | str), *fields], rename=self._keys, gc=False
        )
        self._decode_event = msgspec.json.Decoder(self._event, strict=False).decode

    def stretches(self, records: Sequence[KafkaRecord]) -> Iterator[Stretch]:
        """As long as memory allows."""
        start = 0
        for contents in self._contents(records):
            yield from self._decoded(records[start : start + len(contents)], contents)
            start += len(contents)

    def _contents(self, records: Sequence[KafkaRecord]) -> Iterable[list[Any]]:
        """Each is a JSON event, an Arrow stream's bytes, a control message or an InputError."""
        values = [record.value or b"" for record in records]
        keyless = self._needs_keys and any(record.key is None for record in records)
        if not keyless and max(map(len, values)) <= MAX_MESSAGE_BYTES:
            with suppress(*MALFORMED):  # most polls hold nothing but JSON events
                return [list(map(self._decode_event, values))]
        return self._mixed_contents(records)

    def _mixed_contents(self, records: Sequence[KafkaRecord]) -> Iterator[list[Any]]:
        contents: list[Any] = []
        total = 0
        for record in records:
            try:
                content, size = self._content(record)
            except InputError as error:
                content, size = InputError(str(error)), 0
            if contents and total + size > BYTES_AT_ONCE:
                yield contents
                contents, total = [], 0
            contents.append(content)
            total += size
        yield contents

    def _content(self, record: KafkaRecord) -> tuple[Any, int]:
        """With the memory that it will take."""
        value = record.value or b""
        if self._needs_keys and record.key is None:
            raise InputError(NO_KEY)
        if len(value) > MAX_MESSAGE_BYTES:
            raise InputError(f"the message is over {MAX_MESSAGE_BYTES} bytes. Split it.")
        if value.startswith(wire.ARROW_MAGIC):
            return value, arrow.unpacked_size(value)
        if value == batches.OVERSIZED:
            limit = batches.MAX_UNPACKED_BYTES
            raise InputError(f"the batch from here on unpacks to over {limit} bytes. Split it.")
        try:
            return self._decode_event(value), len(value)
        except MALFORMED as error:
            if b'"control"' not in value:
                raise _malformed(error) from error
        try:
            return wire.CONTROLS.decode(value), CONTROL_GROWTH * len(value)
        except MALFORMED as error:
            raise _malformed(error) from error

    def _decoded(self, records: Sequence[KafkaRecord], contents: list[Any]) -> Iterator[Stretch]:
        try:
            stretch = self._stretch(records, contents)
        except InputError as error:
            stretch = Stretch(records)
            stretch.refusals[0] = str(error)
        else:
            yield stretch
            return
        if middle := len(records) // 2:  # halve until the culprits stand alone
            yield from self._decoded(records[:middle], contents[:middle])
            yield from self._decoded(records[middle:], contents[middle:])
        else:
            yield stretch

    def _stretch(self, records: Sequence[KafkaRecord], contents: list[Any]) -> Stretch:
        """Raises `InputError` for events that cannot be read, or are too many."""
        stretch, room = Stretch(records), EVENTS_AT_ONCE
        tables: dict[bytes | None, list[int]] = defaultdict(list)  # by schema; None for JSON
        for place, content in enumerate(contents):
            if type(content) is self._event:
                tables[None].append(place)
            elif isinstance(content, bytes):
                tables[arrow.schema_of(content)].append(place)
            elif isinstance(content, InputError):
                stretch.refusals[place] = str(content)
            else:
                stretch.add(Parcel(content, np.array([place])))
        for places in tables.values():
            for parcel in self._parcels([contents[p] for p in places], np.array(places), room):
                room -= len(parcel.origins)
                stretch.add(parcel)
        return stretch

    def _parcels(self, contents: list[Any], places: Integers, room: int) -> list[Parcel]:
        """Of JSON events, or of Arrow streams with one schema."""
        try:
            if isinstance(contents[0], bytes):
                table, rows = self._arrow_table(contents, room)
                places = np.repeat(places, rows)
            else:
                table = self._table_of(contents)
            table = table.append_column(ROW, pa.array(np.arange(len(places))))
            streams = events_from_table(table, features=[*self._features, ROW])
        except InputError:
            raise
        except Exception as error:  # Arrow has more types than any reader foresees
            raise _malformed(error) from error
        spellings = defaultdict(list)
        for events in sorted(streams, key=lambda events: events.features[ROW][0]):
            name = events.stream if is_too_long(events.stream) else self._identity(events.stream)
            spellings[name, events.ra is None].append(events)
        merged = map(_in_order_of_arrival, spellings.values())
        return [Parcel(e, places[e.features.pop(ROW).astype(int)]) for e in merged]

    def _arrow_table(self, streams: list[bytes], room: int) -> tuple[pa.Table, Integers]:
        """With the number of rows in each stream."""
        tables, counts = [], []
        for some in batched(streams, STREAMS_AT_ONCE, strict=False):
            table, rows = arrow.read_table(some)
            if (room := room - table.num_rows) < 0:
                raise InputError("there are too many events to decode at once.")
            tables.append(self._known_columns(table))
            counts.append(rows)
        return pa.concat_tables(tables), np.concatenate(counts)

    def _known_columns(self, table: pa.Table) -> pa.Table:
        mapping = ColumnMap(Columns())
        headings = {mapping.heading(key, table.schema.names) for key in self._keys.values()}
        known = [i for i, name in enumerate(table.schema.names) if name in headings]
        return arrow.checked(table.select(known))

    def _table_of(self, events: list[Any]) -> pa.Table:
        cells = list(chain.from_iterable(map(msgspec.structs.astuple, events)))
        keys = self._keys.values()
        columns = {key: _column(cells[i :: len(keys)]) for i, key in enumerate(keys)}
        self._require_measurements(columns)
        return pa.table({key: c for key, c in columns.items() if c.type != pa.null()})

    def _require_measurements(self, columns: dict[str, pa.Array]) -> None:
        """Judge each event alone, so that its fate does not depend on its neighbours."""

        def lacking(key: str) -> Any:
            return columns[key].is_null().to_numpy(zero_copy_only=False)

        unmeasured = lacking("energy")
        for names in self._feature_sets:
            unmeasured &= np.any([lacking(name) for name in names], axis=0)
        if unmeasured.any():
            names = self._feature_sets[-1] if self._feature_sets else ()
            missing = ", ".join(name for name in names if columns[name].null_count)
            raise InputError(
                f"the event has no energy, and lacks the model's {missing}. Send either."
                if names
                else "the event has no energy, and no model is configured. Provide either."
            )


def _in_order_of_arrival(parts: list[Events]) -> Events:
    if len(parts) == 1:
        return parts[0]
    events = reduce(joined, parts)
    return events[np.argsort(events.features[ROW])]


def _column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except pa.ArrowException, OverflowError:  # numbers and text side by side
        return pa.array([None if value is None else str(value) for value in values])


def _malformed(error: Exception) -> InputError:
    return InputError(f"{error}. See docs/kafka.md for the messages.")
