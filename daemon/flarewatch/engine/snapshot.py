"""A stream's whole state as bytes: MessagePack, with arrays and responses as extensions.

The state's classes are the format. Renaming or removing one of their fields needs a new
`FORMAT_VERSION` and a migration here; a new field with a default does not.
"""

import zlib
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from csea.model import Model
from csea.response import Response
from flarewatch.engine.conditions import AT_FACE_VALUE, Conditions
from flarewatch.engine.stream import Stream
from flarewatch.errors import InputError
from flarewatch.messages import StreamKey

FORMAT_VERSION = 1

# A run's response is the bulk of a snapshot, and never changes.
_packed_responses: WeakKeyDictionary[Response, bytes] = WeakKeyDictionary()


class _Envelope(msgspec.Struct):
    format_version: int
    stream: StreamKey
    responses: dict[str, bytes]
    state: bytes


def pack(stream: Stream) -> bytes:
    responses: dict[str, bytes] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, Conditions):
            if value.model is None and value != AT_FACE_VALUE:
                if value.response not in _packed_responses:
                    matrix = value.response.matrix.astype("<f8").tobytes()
                    _packed_responses[value.response] = zlib.compress(matrix, 1)
                responses[value.name] = _packed_responses[value.response]
            return value.name
        if isinstance(value, np.ndarray):
            return value.dtype.str, value.shape, value.tobytes()
        return value.item()  # a numpy scalar

    state = zlib.compress(msgspec.msgpack.encode(stream, enc_hook=encode), 1)
    return msgspec.msgpack.encode(
        _Envelope(FORMAT_VERSION, stream.context.stream, responses, state)
    )


def unpack(snapshot: bytes, model: Model | None) -> tuple[StreamKey, Stream, bool]:
    """Also says whether the state's counts were made by a model other than this one."""
    known: dict[str, Conditions] = {AT_FACE_VALUE.name: AT_FACE_VALUE}
    foreign: list[str] = []

    def conditions(name: str) -> Conditions:
        if name in envelope.responses:
            matrix = np.frombuffer(zlib.decompress(envelope.responses[name]), "<f8")
            return Conditions(
                name, Response.from_area(matrix.reshape(-1, len(AT_FACE_VALUE.usable)))
            )
        model_id, _, zenith = name.partition(" at ")
        if model is None or model.id != model_id:
            foreign.append(model_id)
            return AT_FACE_VALUE
        return Conditions.of_model(model, None if zenith == "None" else float(zenith))

    def decode(kind: type, value: Any) -> Any:
        if kind is Conditions:
            return known.get(value) or known.setdefault(value, conditions(value))
        dtype, shape, data = value
        return np.frombuffer(data, dtype).reshape(shape).copy()

    try:
        version = msgspec.msgpack.decode(snapshot)["format_version"]
        if version > FORMAT_VERSION:
            raise InputError(
                f"the saved state has format version {version}, from a later release. "
                "Upgrade Flarewatch."
            )
        envelope = msgspec.msgpack.decode(snapshot, type=_Envelope)
        stream = msgspec.msgpack.decode(
            zlib.decompress(envelope.state), type=Stream, dec_hook=decode
        )
    except (msgspec.DecodeError, zlib.error, KeyError, TypeError) as error:
        raise InputError(
            f"the saved state is damaged ({error}). Restore it, or remove it to start afresh."
        ) from error
    return envelope.stream, stream, bool(foreign)
