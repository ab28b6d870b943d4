"""The bytes on the events topic: JSON events, Arrow batches and JSON control messages."""

import zlib
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Meta

from csea import grid
from csea.response import CELL_EDGES, Response
from flarewatch.data import messages
from flarewatch.data.errors import InputError
from flarewatch.data.field import FieldResponse
from flarewatch.data.messages import EARLIEST_TIME, LATEST_TIME, Events, Message, StreamKey
from flarewatch.data.names import plain_name
from flarewatch.data.records import iso_time
from flarewatch.service.commands import Control, Forget, Reset

ARROW_MAGIC = b"\xff\xff\xff\xff"
BATCH_BYTES = 500_000  # half of what a broker accepts by default
BATCH_SECONDS = 600  # of event time, which bounds the work that one message causes

PEAK_AREAS = (1e-6, 1e16)  # cm2; real telescopes reach 1e8 to 1e11
MAX_FIELD_BYTES = 32 * 2**20  # unpacked; a real one has some hundred kB

RightAscension = Annotated[float, Meta(ge=0, le=360)]
Declination = Annotated[float, Meta(ge=-90, le=90)]
Time = Annotated[float, Meta(ge=EARLIEST_TIME, le=LATEST_TIME)]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
EventCount = Annotated[int, Meta(ge=0, le=10**12)]
Text = Annotated[str, Meta(max_length=500)]
ResponseRow = Annotated[
    list[Annotated[float, Meta(ge=0)]],
    Meta(min_length=len(grid.CENTERS), max_length=len(grid.CENTERS)),
]
ResponseMatrix = Annotated[
    list[ResponseRow], Meta(min_length=len(CELL_EDGES) - 1, max_length=len(CELL_EDGES) - 1)
]


class RunStart(Control, tag="run_start", kw_only=True):
    run: Count
    start: Time
    live_fraction: Annotated[float, Meta(ge=1e-6, le=1)] = 1.0
    alpha: Annotated[float, Meta(ge=1e-6, le=100)] | None = None
    response: ResponseMatrix | None = None
    gaps: Annotated[tuple[tuple[Time, Time], ...], Meta(max_length=100_000)] = ()
    ra: RightAscension | None = None
    dec: Declination | None = None
    unusable: Text | None = None
    pointing_ra: RightAscension | None = None
    pointing_dec: Declination | None = None
    field: bytes | None = None
    on_radius: Annotated[float, Meta(ge=1e-3, le=2)] | None = None

    def __post_init__(self) -> None:
        for pair in (("ra", "dec"), ("pointing_ra", "pointing_dec")):
            if len({getattr(self, name) is None for name in pair}) > 1:
                raise ValueError(f"give both {' and '.join(pair)}, or neither")


class RunStop(Control, tag="run_stop", kw_only=True):
    run: Count
    stop: Time


class BadData(Control, tag="bad_data", kw_only=True):
    start: Time
    stop: Time
    reason: Text


class Dropped(Control, tag="dropped", kw_only=True):
    """Events that the producer has left out, by reason."""

    counts: Annotated[dict[Annotated[str, Meta(max_length=60)], EventCount], Meta(max_length=20)]


class Tick(Control, tag="tick", kw_only=True):
    """Void once the stream's clock has moved from `clock`: events overtook it on the way in."""

    idle: Annotated[float, Meta(ge=0, le=1e9)]
    clock: float | None


class EndOfInput(Control, tag="end_of_input"):
    pass


AnyControl = RunStart | RunStop | BadData | Dropped | Tick | EndOfInput | Reset | Forget
CONTROLS = msgspec.json.Decoder(AnyControl)

_ON_THE_WIRE: dict[type, type[Control]] = {
    messages.RunStart: RunStart,
    messages.RunStop: RunStop,
    messages.BadData: BadData,
    messages.EndOfInput: EndOfInput,
}
_IN_THE_ENGINE = {wire: engine for engine, wire in _ON_THE_WIRE.items()}


def key_of(stream: StreamKey) -> bytes:
    """All of a telescope's streams share a key, since one field of view can feed several."""
    return plain_name(stream.telescope).encode()


def to_message(control: AnyControl) -> Message:
    if isinstance(control, Dropped):
        return Events(control.stream, np.empty(0), np.empty(0, bool), dropped=control.counts)
    if isinstance(control, Tick):
        return messages.Tick(control.stream, control.idle)
    fields = msgspec.structs.asdict(control)
    del fields["telescope"], fields["target"]
    if fields.get("response") is not None:
        fields["response"] = _response(fields["response"])
    if fields.get("field") is not None:
        fields["field"] = _field(fields["field"])
    return _IN_THE_ENGINE[type(control)](control.stream, **fields)


def _response(matrix: list[list[float]]) -> Response:
    lowest, highest = PEAK_AREAS
    if (peak := max(map(max, matrix))) and not lowest <= peak <= highest:
        raise InputError(f"the response's largest value is {peak:g}. Give it in cm2.")
    try:
        return Response.from_area(np.array(matrix))
    except ValueError as error:
        raise InputError(f"`response`: {error}.") from error


def _field(packed: bytes) -> FieldResponse:
    try:
        if len(zlib.decompressobj().decompress(packed, MAX_FIELD_BYTES)) == MAX_FIELD_BYTES:
            raise ValueError(f"it unpacks to over {MAX_FIELD_BYTES} bytes")
        return FieldResponse.unpack(packed)
    except (zlib.error, ValueError, TypeError) as error:
        raise InputError(f"`field`: {error}. Send the run with `flarewatch publish`.") from error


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
    if fields.get("field") is not None:
        fields["field"] = fields["field"].packed
    control = _ON_THE_WIRE[type(message)](**fields)
    yield msgspec.json.encode(control, enc_hook=lambda array: array.tolist())


def _arrow_batches(events: Events) -> Iterator[bytes]:
    numbers = {
        "time": events.time,
        "energy": events.energy,
        "zenith": events.zenith,
        "gammaness": events.gammaness,
        "event_id": events.event_id,
        "ra": events.ra,
        "dec": events.dec,
    }
    columns = events.features | {name: c for name, c in numbers.items() if c is not None}
    for name, text in events.stream._asdict().items():
        columns[name] = pa.DictionaryArray.from_arrays(np.zeros(len(events), np.int16), [text])
    if events.ra is None:
        on = events.on.astype(np.int8)
        columns["region"] = pa.DictionaryArray.from_arrays(on, ["off", "on"])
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
