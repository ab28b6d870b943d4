"""A stream's whole state as bytes: a versioned envelope around the stored form of each stage."""

import zlib

import msgspec

from csea.model import Model
from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.engine.intake import Intake
from flarewatch.engine.state import intake as stored_intake
from flarewatch.engine.state import stream as stored_analysis
from flarewatch.engine.state.codec import Codec, Stored
from flarewatch.engine.stream import StreamAnalysis

FORMAT_VERSION = 2


class _Version(msgspec.Struct):
    format_version: int


class _Envelope(Stored):
    format_version: int
    stream: StreamKey
    responses: dict[str, bytes]
    state: bytes


class _State(Stored):
    intake: stored_intake.State
    analysis: stored_analysis.State


def pack(key: StreamKey, intake: Intake, analysis: StreamAnalysis) -> bytes:
    codec = Codec()
    state = _State(stored_intake.save(intake, codec), stored_analysis.save(analysis, codec))
    packed = zlib.compress(codec.encode(state), 1)
    return msgspec.msgpack.encode(_Envelope(FORMAT_VERSION, key, codec.responses, packed))


def unpack(snapshot: bytes, model: Model | None) -> tuple[StreamKey, Intake, StreamAnalysis, bool]:
    """Also says whether the state's counts were made by a model other than this one."""
    try:
        version = msgspec.msgpack.decode(snapshot, type=_Version).format_version
        if version > FORMAT_VERSION:
            raise InputError(
                f"the saved state has format version {version}, from a later release. "
                "Upgrade Flarewatch."
            )
        envelope = msgspec.msgpack.decode(snapshot, type=_Envelope)
        codec, data = Codec(model, envelope.responses), zlib.decompress(envelope.state)
        state = codec.decode(_from_format_1(data) if version == 1 else data, _State)
        intake = stored_intake.load(state.intake, codec)
        analysis = stored_analysis.load(state.analysis, codec)
    except (msgspec.DecodeError, zlib.error, KeyError, TypeError) as error:
        raise InputError(
            f"the saved state is damaged ({error}). Restore it, or remove it to start afresh."
        ) from error
    return envelope.stream, intake, analysis, codec.other_model


def _from_format_1(data: bytes) -> bytes:
    stream = msgspec.msgpack.decode(data)
    intake, observation = stored_intake.from_format_1(stream)
    analysis = stored_analysis.from_format_1(stream["timeline"]["watch"], observation)
    return msgspec.msgpack.encode({"intake": intake, "analysis": analysis})
