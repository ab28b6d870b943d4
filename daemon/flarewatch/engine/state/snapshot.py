"""A stream's whole state as bytes: a versioned envelope around the stored form of each stage."""

import zlib
from compression import zstd
from dataclasses import dataclass

import msgspec

from csea.model import Model
from flarewatch.data.errors import InputError, LaterReleaseError
from flarewatch.data.messages import StreamKey
from flarewatch.engine.field import FieldAnalysis
from flarewatch.engine.intake import Intake
from flarewatch.engine.state import field as stored_field
from flarewatch.engine.state import intake as stored_intake
from flarewatch.engine.state import intake_format_1
from flarewatch.engine.state import stream as stored_analysis
from flarewatch.engine.state.codec import Codec, Stored
from flarewatch.engine.stream import StreamAnalysis

FORMAT_VERSION = 2
ZSTD_LEVEL = -1  # Counts are mostly zeros, and slower levels make nothing of the rest.


@dataclass(eq=False)
class Stages:
    """What is kept under one key.

    Attributes:
        intake: Of a stream under which messages arrive.
        analysis: Of a source. One that lies in another stream's field has no intake.
        field: Of a telescope, under a key of its own.
        counted, live_until: The ON and OFF events that a field has given the source, and the end
            of its latest slice.
    """

    intake: Intake | None = None
    analysis: StreamAnalysis | None = None
    field: FieldAnalysis | None = None
    counted: int = 0
    live_until: float = 0.0


class _Version(msgspec.Struct):
    format_version: int


class _Envelope(Stored):
    format_version: int
    stream: StreamKey
    responses: dict[str, bytes]
    state: bytes


class _State(Stored):
    intake: stored_intake.State | None
    analysis: stored_analysis.State | None
    field: stored_field.State | None
    counted: int
    live_until: float


def pack(key: StreamKey, stages: Stages) -> bytes:
    codec = Codec()
    state = _State(
        None if stages.intake is None else stored_intake.save(stages.intake, codec),
        None if stages.analysis is None else stored_analysis.save(stages.analysis, codec),
        None if stages.field is None else stored_field.save(stages.field, codec),
        stages.counted,
        stages.live_until,
    )
    packed = zstd.compress(codec.encode(state), ZSTD_LEVEL)
    return msgspec.msgpack.encode(_Envelope(FORMAT_VERSION, key, codec.responses, packed))


def unpack(snapshot: bytes, model: Model | None) -> tuple[StreamKey, Stages, bool]:
    """Also says whether the state's counts were made by a model other than this one."""
    try:
        version = msgspec.msgpack.decode(snapshot, type=_Version).format_version
        if version > FORMAT_VERSION:
            raise LaterReleaseError(
                f"the saved state has format version {version}, from a later release. "
                "Upgrade Flarewatch."
            )
        envelope = msgspec.msgpack.decode(snapshot, type=_Envelope)
        codec = Codec(model, envelope.responses)
        if version == 1:
            state = _from_format_1(zlib.decompress(envelope.state), envelope.stream, codec)
        else:
            state = codec.decode(zstd.decompress(envelope.state), _State)
        stages = Stages(
            None if state.intake is None else stored_intake.load(state.intake, codec),
            None if state.analysis is None else stored_analysis.load(state.analysis, codec),
            None if state.field is None else stored_field.load(state.field, codec),
            state.counted,
            state.live_until,
        )
    except (msgspec.DecodeError, zlib.error, zstd.ZstdError, KeyError, TypeError) as error:
        raise InputError(
            f"the saved state is damaged ({error}). Restore it, or remove it to start afresh."
        ) from error
    return envelope.stream, stages, codec.other_model


def _from_format_1(data: bytes, key: StreamKey, codec: Codec) -> _State:
    stream = msgspec.msgpack.decode(data)
    analysis = stored_analysis.from_format_1(
        stream["timeline"]["watch"], intake_format_1.OBSERVATION
    )
    intake = intake_format_1.from_format_1(stream, key, codec)
    return _State(intake, codec.convert(analysis, stored_analysis.State), None, 0, 0.0)
