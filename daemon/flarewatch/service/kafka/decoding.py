"""From Kafka records to each stream's messages. Whatever cannot be used raises InputError.

Consecutive records of one kind are decoded together, since most costs are per batch.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from csea.arrays import Floats, Integers
from flarewatch.config.columns import Columns
from flarewatch.data.errors import InputError
from flarewatch.data.messages import Events, StreamKey, joined
from flarewatch.io.readers.events import events_from_table
from flarewatch.io.readers.mapping import ColumnMap
from flarewatch.service.kafka import arrow, batches, wire
from flarewatch.service.kafka.client import KafkaRecord

MAX_MESSAGE_BYTES = 16 * 2**20
MAX_DAYS_AHEAD = 30
BYTES_AT_ONCE = 32 * 2**20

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
ORIGIN = "flarewatch origin"  # travels with the features, to tell each event's row
MALFORMED = (msgspec.DecodeError, ValueError, TypeError, RecursionError)


class Stretch(NamedTuple):
    """Consecutive records and what each holds.

    That is JSON events, or Arrow tables of one schema, or one control message or InputError.
    """

    records: Sequence[KafkaRecord]
    contents: list[Any]


class Parcel(NamedTuple):
    """One message; `origins` holds the place in the stretch of each event's record."""

    content: Events | wire.AnyControl
    origins: Integers


class Decoder:
    """Reads the features of every model in use: an old one serves until its runs end."""

    def __init__(self, feature_sets: Sequence[Sequence[str]]) -> None:
        self._feature_sets = feature_sets
        self._features = sorted({name for names in feature_sets for name in names})
        optional = dict.fromkeys(self._features, float | None) | OPTIONAL_KEYS
        # A feature's name need not be an identifier.
        self._keys = {"time": "time"} | {f"key{i}": key for i, key in enumerate(optional)}
        fields = [(f"key{i}", kind, None) for i, kind in enumerate(optional.values())]
        self._event = msgspec.defstruct(
            "Event", [("time", float | str), *fields], rename=self._keys, gc=False
        )
        self._decode_event = msgspec.json.Decoder(self._event, strict=False).decode

    def stretches(self, records: Sequence[KafkaRecord]) -> Iterable[Stretch]:
        values = [record.value or b"" for record in records]
        if max(map(len, values)) <= MAX_MESSAGE_BYTES:
            with suppress(*MALFORMED):  # most polls hold nothing but JSON events
                return [Stretch(records, list(map(self._decode_event, values)))]
        return self._mixed_stretches(records)

    def _mixed_stretches(self, records: Sequence[KafkaRecord]) -> Iterator[Stretch]:
        contents: list[Any] = []
        start, kind, size = 0, None, 0
        for i, record in enumerate(records):
            content = self._content(record.value or b"")
            joins = type(content) is kind is self._event
            if isinstance(content, pa.Table):
                # Rows count too, since a column of nulls takes no room until it is decoded.
                size += (own := content.get_total_buffer_size() + 8 * content.num_rows)
                joins = kind is pa.Table and size < BYTES_AT_ONCE
                joins = joins and content.schema == contents[0].schema
                size = size if joins else own
            if not joins:
                if contents:
                    yield Stretch(records[start:i], contents)
                start, contents, kind = i, [], type(content)
            contents.append(content)
        yield Stretch(records[start:], contents)

    def _content(self, value: bytes) -> Any:
        if len(value) > MAX_MESSAGE_BYTES:
            return InputError(f"the message is over {MAX_MESSAGE_BYTES} bytes. Split it.")
        if value == batches.OVERSIZED:
            limit = batches.MAX_UNPACKED_BYTES
            return InputError(f"the batch from here on unpacks to over {limit} bytes. Split it.")
        if value.startswith(wire.ARROW_MAGIC):
            return _arrow_table(value)
        try:
            return self._decode_event(value)
        except MALFORMED as error:
            return _control(value) if b'"control"' in value else _malformed(error)

    def parcels(
        self, stretch: Stretch, identity: Callable[[StreamKey], Hashable] = tuple
    ) -> list[Parcel]:
        """Streams of the same `identity` are spellings of one, whose events keep their order."""
        first, places = stretch.contents[0], np.arange(len(stretch.contents))
        if isinstance(first, InputError):
            raise first
        if isinstance(first, wire.AnyControl):
            return [Parcel(first, places)]
        try:
            if isinstance(first, pa.Table):
                table = self._known_columns(pa.concat_tables(stretch.contents))
                places = np.repeat(places, [part.num_rows for part in stretch.contents])
            else:
                table = self._table_of(stretch.contents)
            table = table.append_column(ORIGIN, pa.array(np.arange(len(places))))
            streams = events_from_table(table, features=[*self._features, ORIGIN])
        except InputError:
            raise
        except Exception as error:  # Arrow has more types than any reader foresees
            raise _malformed(error) from error
        spellings = defaultdict(list)
        for events in sorted(streams, key=lambda events: events.features[ORIGIN][0]):
            spellings[identity(events.stream), events.ra is None].append(events)
        merged = map(_in_order_of_arrival, spellings.values())
        return [Parcel(e, places[e.features.pop(ORIGIN).astype(int)]) for e in merged]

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


decoder_for = lru_cache(maxsize=1)(Decoder)


def _in_order_of_arrival(parts: list[Events]) -> Events:
    if len(parts) == 1:
        return parts[0]
    events = reduce(joined, parts)
    return events[np.argsort(events.features[ORIGIN])]


def _column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except pa.ArrowException, OverflowError:  # numbers and text side by side
        return pa.array([None if value is None else str(value) for value in values])


def _arrow_table(value: bytes) -> pa.Table | InputError:
    try:
        return arrow.read_table(value)
    except InputError as error:
        return error


def _control(value: bytes) -> wire.AnyControl | InputError:
    try:
        return wire.CONTROLS.decode(value)
    except MALFORMED as error:
        return _malformed(error)


def _malformed(error: Exception) -> InputError:
    return InputError(f"{error}. See docs/kafka.md for the messages.")


def horizons(stretch: Stretch) -> Floats:
    """The latest time that each record may speak of.

    The engine has no clock. Only the record's own time stamp shows that a camera's has run
    ahead, and it shows that alike whenever the record is read.
    """
    sent = np.array([record.timestamp for record in stretch.records]) / 1000
    return np.where(sent > 0, sent + MAX_DAYS_AHEAD * 86400, np.inf)


def times_of(content: Events | wire.AnyControl) -> Floats:
    """One for each of a parcel's origins."""
    match content:
        case Events():
            return content.time
        case wire.RunStart():
            return np.array([content.start])
        case wire.RunStop() | wire.BadData():
            return np.array([content.stop])
    return np.zeros(1)
