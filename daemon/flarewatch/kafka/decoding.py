"""From Kafka records to one stream's messages. Whatever cannot be used raises InputError."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from flarewatch.errors import InputError
from flarewatch.kafka import wire
from flarewatch.kafka.client import KafkaRecord
from flarewatch.messages import Events
from flarewatch.readers.events import events_from_table

MAX_MESSAGE_BYTES = 16 * 2**20
MAX_BATCH_EVENTS = 1_000_000
MAX_DAYS_AHEAD = 30

OPTIONAL_KEYS = {
    "telescope": str | int | None,
    "target": str | int | None,
    "region": str | None,
    "event_id": int | str | None,
    "energy": float | None,
    "zenith": float | None,
    "gammaness": float | None,
}
ROW = "flarewatch row"  # travels with the features, to tell which record each event came from
MALFORMED = (msgspec.DecodeError, ValueError, TypeError, RecursionError)


class Stretch(NamedTuple):
    """Consecutive JSON events with their decoded `rows`, or a single record of any other kind."""

    records: Sequence[KafkaRecord]
    rows: list[Any]


class Parcel(NamedTuple):
    """One message, with the record of each of its events, or the one record that held it all."""

    content: Events | wire.AnyControl
    records: Sequence[KafkaRecord]


@lru_cache(maxsize=1)
def decoder_for(feature_sets: tuple[tuple[str, ...], ...]) -> "Decoder":
    return Decoder(feature_sets)


class Decoder:
    """Reads the features of every model in use: an old one serves until its runs end."""

    def __init__(self, feature_sets: Sequence[Sequence[str]]) -> None:
        self._feature_sets = feature_sets
        self._features = sorted({name for names in feature_sets for name in names})
        optional = dict.fromkeys(self._features, float | None) | OPTIONAL_KEYS
        # A feature's name need not be an identifier.
        self._keys = {"time": "time"} | {f"key{i}": key for i, key in enumerate(optional)}
        fields = [(f"key{i}", kind, None) for i, kind in enumerate(optional.values())]
        event = msgspec.defstruct(
            "Event",
            [("time", float | str), *fields],
            rename=self._keys,
            gc=False,
        )
        self._decode_event = msgspec.json.Decoder(event, strict=False).decode

    def stretches(self, records: Sequence[KafkaRecord]) -> Iterator[Stretch]:
        rows: list[Any] = []
        for i, record in enumerate(records):
            try:
                if record.serialized_value_size <= MAX_MESSAGE_BYTES:
                    rows.append(self._decode_event(record.value))
                    continue
            except MALFORMED:
                pass
            if rows:
                yield Stretch(records[i - len(rows) : i], rows)
                rows = []
            yield Stretch([record], [])
        if rows:
            yield Stretch(records[-len(rows) :], rows)

    def parcels(self, stretch: Stretch) -> list[Parcel]:
        if stretch.rows:
            return self._json_events(stretch)
        return [Parcel(content, stretch.records) for content in self._other(*stretch.records)]

    def _json_events(self, stretch: Stretch) -> list[Parcel]:
        columns = {
            key: _column(list(map(attrgetter(field), stretch.rows)))
            for field, key in self._keys.items()
        }
        self._require_measurements(columns)
        table = {key: column for key, column in columns.items() if column.type != pa.null()}
        table[ROW] = pa.array(np.arange(len(stretch.rows), dtype=float))
        parcels = []
        for events in events_from_table(table, features=[*self._features, ROW]):
            rows = events.features.pop(ROW).astype(int).tolist()
            parcels.append(Parcel(events, [stretch.records[row] for row in rows]))
        return parcels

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

    def _other(self, record: KafkaRecord) -> Sequence[Events | wire.AnyControl]:
        value = record.value or b""
        if len(value) > MAX_MESSAGE_BYTES:
            raise InputError(f"the message is over {MAX_MESSAGE_BYTES} bytes. Split it.")
        if value.startswith(wire.ARROW_MAGIC):
            return events_from_table(_arrow_table(value), features=self._features)
        try:
            if b'"control"' not in value:
                self._decode_event(value)  # fails again, this time for its reason
            return [wire.CONTROLS.decode(value)]
        except MALFORMED as error:
            raise InputError(f"{error}. See docs/kafka.md for the messages.") from error


def _column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):  # numbers and text side by side
        return pa.array([None if value is None else str(value) for value in values])


def _arrow_table(value: bytes) -> pa.Table:
    try:
        table = pa.ipc.open_stream(value).read_all()
        table.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"broken Arrow batch: {error}. Send a whole IPC stream.") from error
    if table.num_rows > MAX_BATCH_EVENTS:
        raise InputError(f"the batch has over {MAX_BATCH_EVENTS} events. Split it.")
    return table


def without_future(parcel: Parcel) -> tuple[Parcel | None, Sequence[KafkaRecord]]:
    """The believable part of a parcel, and the records that hold the rest.

    The engine has no clock. Only the record's own time stamp shows that a camera's has run
    ahead, and it shows that alike whenever the record is read.
    """
    content, records = parcel
    sent = np.fromiter(map(attrgetter("timestamp"), records), float, len(records)) / 1000
    horizon = np.where(sent > 0, sent + MAX_DAYS_AHEAD * 86400, np.inf)
    if not isinstance(content, Events):
        stated = content.start if isinstance(content, wire.RunStart) else 0
        stated = content.stop if isinstance(content, wire.RunStop) else stated
        return (None, records) if stated > horizon[0] else (parcel, [])
    ahead = content.time > horizon
    if not ahead.any():
        return parcel, []
    kept = refused = records
    if len(records) > 1:
        kept = list(compress(records, ~ahead))
        refused = list(compress(records, ahead))
    return (None if ahead.all() else Parcel(content[~ahead], kept)), refused
