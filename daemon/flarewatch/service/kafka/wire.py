"""The bytes on the events topic: JSON events, Arrow batches and JSON control messages."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Meta, Struct

from csea import grid
from csea.response import CELL_EDGES, Response
from flarewatch.data import messages
from flarewatch.data.messages import EARLIEST_TIME, LATEST_TIME, UNKNOWN, Events, Message, StreamKey
from flarewatch.data.records import iso_time

ARROW_MAGIC = b"\xff\xff\xff\xff"
BATCH_BYTES = 500_000  # half of what a broker accepts by default
BATCH_SECONDS = 600  # of event time, which bounds the work that one message causes

Time = Annotated[float, Meta(ge=EARLIEST_TIME, le=LATEST_TIME)]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Text = Annotated[str, Meta(max_length=500)]
ResponseRow = Annotated[
    list[Annotated[float, Meta(ge=0)]],
    Meta(min_length=len(grid.CENTERS), max_length=len(grid.CENTERS)),
]
ResponseMatrix = Annotated[
    list[ResponseRow], Meta(min_length=len(CELL_EDGES) - 1, max_length=len(CELL_EDGES) - 1)
]


class Control(
    Struct, kw_only=True, tag_field="control", omit_defaults=True, forbid_unknown_fields=True
):
    telescope: str = UNKNOWN
    target: str = UNKNOWN

    @property
    def stream(self) -> StreamKey:
        return StreamKey(self.telescope.strip() or UNKNOWN, self.target.strip() or UNKNOWN)


class RunStart(Control, tag="run_start", kw_only=True):
    run: Count
    start: Time
    live_fraction: Annotated[float, Meta(gt=0, le=1)] = 1.0
    alpha: Annotated[float, Meta(gt=0, le=100)] | None = None
    response: ResponseMatrix | None = None
    gaps: tuple[tuple[Time, Time], ...] = ()
    ra: Annotated[float, Meta(ge=0, le=360)] | None = None
    dec: Annotated[float, Meta(ge=-90, le=90)] | None = None
    unusable: Text | None = None


class RunStop(Control, tag="run_stop", kw_only=True):
    run: Count
    stop: Time


class BadData(Control, tag="bad_data", kw_only=True):
    start: Time
    stop: Time
    reason: Text


class Dropped(Control, tag="dropped", kw_only=True):
    """Events that the producer has left out, by reason."""

    counts: Annotated[dict[Annotated[str, Meta(max_length=60)], Count], Meta(max_length=20)]


class Tick(Control, tag="tick", kw_only=True):
    """Void once the stream's clock has moved from `clock`: events overtook it on the way in."""

    idle: Annotated[float, Meta(ge=0, le=1e9)]
    clock: float | None


class EndOfInput(Control, tag="end_of_input"):
    pass


AnyControl = RunStart | RunStop | BadData | Dropped | Tick | EndOfInput
CONTROLS = msgspec.json.Decoder(AnyControl)

_ON_THE_WIRE: dict[type, type[Control]] = {
    messages.RunStart: RunStart,
    messages.RunStop: RunStop,
    messages.BadData: BadData,
    messages.EndOfInput: EndOfInput,
}
_IN_THE_ENGINE = {wire: engine for engine, wire in _ON_THE_WIRE.items()}


def key_of(stream: StreamKey) -> bytes:
    return "/".join(stream).encode()


def to_message(control: AnyControl) -> Message:
    if isinstance(control, Dropped):
        return Events(control.stream, np.empty(0), np.empty(0, bool), dropped=control.counts)
    if isinstance(control, Tick):
        return messages.Tick(control.stream, control.idle)
    fields = msgspec.structs.asdict(control)
    del fields["telescope"], fields["target"]
    if fields.get("response") is not None:
        fields["response"] = Response.from_area(fields["response"])
    return _IN_THE_ENGINE[type(control)](control.stream, **fields)


def encode(message: Message) -> Iterator[bytes]:
    """The Kafka values that carry any message but a tick."""
    fields: dict[str, Any] = message.stream._asdict()
    if isinstance(message, Events):
        if message.dropped:
            yield msgspec.json.encode(Dropped(**fields, counts=message.dropped))
        yield from _arrow_batches(message)
        return
    fields |= {name: value for name, value in vars(message).items() if name != "stream"}
    if fields.get("response") is not None:
        fields["response"] = fields["response"].matrix
    control = _ON_THE_WIRE[type(message)](**fields)
    yield msgspec.json.encode(control, enc_hook=lambda array: array.tolist())


def _arrow_batches(events: Events) -> Iterator[bytes]:
    numbers = {
        "time": events.time,
        "energy": events.energy,
        "zenith": events.zenith,
        "gammaness": events.gammaness,
        "event_id": events.event_id,
    }
    columns = events.features | {name: c for name, c in numbers.items() if c is not None}
    for name, text in events.stream._asdict().items():
        columns[name] = pa.DictionaryArray.from_arrays(np.zeros(len(events), np.int16), [text])
    columns["region"] = pa.DictionaryArray.from_arrays(events.on.astype(np.int8), ["off", "on"])
    batch = pa.record_batch(columns)
    rows = max(1, BATCH_BYTES // (8 * len(columns)))
    start = 0
    while start < len(events):
        too_late = events.time[start : start + rows] > events.time[start] + BATCH_SECONDS
        length = int(too_late.argmax()) or rows
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch.slice(start, length))
        yield sink.getvalue().to_pybytes()
        start += length


def dead_letter(record: Any, reason: str) -> bytes:
    """Why a Kafka record was refused, where it lies, and how it begins."""
    return msgspec.json.encode(
        {
            "reason": reason[:1000],
            "topic": record.topic,
            "partition": record.partition,
            "offset": record.offset,
            "time": iso_time(min(max(record.timestamp / 1000, 0), LATEST_TIME)),
            "value": (record.value or b"")[:10_000].decode(errors="backslashreplace"),
        }
    )
