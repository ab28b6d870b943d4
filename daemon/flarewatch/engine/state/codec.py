"""The building blocks of the stored schema, and how arrays and responses become MessagePack."""

import zlib
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from csea.arrays import Floats
from csea.model import Model
from csea.response import Response
from flarewatch.data.field import FieldResponse
from flarewatch.engine.conditions import AT_FACE_VALUE, Conditions

# A run's response is the bulk of a snapshot, and never changes.
_packed_responses: WeakKeyDictionary[Response, bytes] = WeakKeyDictionary()


class Stored(msgspec.Struct, forbid_unknown_fields=True):
    """A durable part of the schema. A change needs a migration; a new field, a default."""


class Disposable(Stored):
    """A working object as it is, which starts afresh if another algorithm wrote it."""

    algorithm: str
    data: bytes


class Dataset(Stored):
    """The stored form of `OnOffDataset`."""

    start: float
    stop: float
    counts: Floats
    n_off: float
    background_variance: float
    livetime: float
    livetimes: dict[Conditions, float]
    cosmic_rays: float
    estimated: bool
    airmass_seconds: float
    zenith: float | None = None  # Format 1 has none.


class Codec:
    """Encodes and decodes the parts of one snapshot, which share its responses.

    Attributes:
        other_model: Whether any counts that it decoded were made by a model other than `model`.
    """

    def __init__(
        self, model: Model | None = None, responses: dict[str, bytes] | None = None
    ) -> None:
        self.model, self.responses = model, responses or {}
        self.other_model = False
        self._known = {AT_FACE_VALUE.name: AT_FACE_VALUE}

    def encode(self, value: Any) -> bytes:
        return msgspec.msgpack.encode(value, enc_hook=self._to_builtin)

    def decode[T](self, data: bytes, kind: type[T]) -> T:
        return msgspec.msgpack.decode(data, type=kind, dec_hook=self._from_builtin)

    def convert(self, value: Any, kind: Any) -> Any:
        """Decode a part that is already unpacked into built-in types, as a migration has it."""
        return self.decode(msgspec.msgpack.encode(value), kind)

    def name_of(self, field: FieldResponse) -> str:
        self.responses[field.id] = field.packed
        return field.id

    def field(self, name: str) -> FieldResponse:
        return FieldResponse.unpack(self.responses[name])

    def disposable(self, algorithm: str, value: Any) -> Disposable:
        return Disposable(algorithm, self.encode(value))

    def revive[T](self, stored: Disposable, algorithm: str, kind: type[T]) -> T:
        return self.decode(stored.data, kind) if stored.algorithm == algorithm else kind()

    def _to_builtin(self, value: Any) -> Any:
        if isinstance(value, Conditions):
            if value.model is None and value != AT_FACE_VALUE:
                if value.response not in _packed_responses:
                    matrix = value.response.matrix.astype("<f8").tobytes()
                    _packed_responses[value.response] = zlib.compress(matrix, 1)
                self.responses[value.name] = _packed_responses[value.response]
            return value.name
        if isinstance(value, np.ndarray):
            return value.dtype.str, value.shape, value.tobytes()
        return value.item()  # a numpy scalar

    def _from_builtin(self, kind: type, value: Any) -> Any:
        if value is None:
            return None
        if kind is Conditions:
            return self._known.get(value) or self._known.setdefault(value, self._conditions(value))
        dtype, shape, data = value
        return np.frombuffer(data, dtype).reshape(shape).copy()

    def _conditions(self, name: str) -> Conditions:
        if name in self.responses:
            matrix = np.frombuffer(zlib.decompress(self.responses[name]), "<f8")
            return Conditions(
                name, Response.from_area(matrix.reshape(-1, len(AT_FACE_VALUE.usable)))
            )
        model_id, _, zenith = name.partition(" at ")
        if self.model is None or self.model.id != model_id:
            self.other_model = True
            return AT_FACE_VALUE
        return Conditions.of_model(self.model, None if zenith == "None" else float(zenith))


def copy_as[T](kind: type[T], source: Any, **given: Any) -> T:
    """A `kind` with the `given` fields, and the others copied from `source` by name.

    It fails on a field that `source` lacks, so that a renamed one cannot come back as a default.
    """
    names: tuple[str, ...] = kind.__struct_fields__  # type: ignore[attr-defined]
    fields = {name: given[name] if name in given else getattr(source, name) for name in names}
    if issubclass(kind, Stored):  # Its parts are encoded as they are, and checked when decoded.
        return kind(**fields)
    return msgspec.convert(_plain(fields), kind, dec_hook=lambda _, value: value)


def _plain(value: Any) -> Any:
    """Structs as dicts, so that the schema's check for unknown fields applies to them."""
    match value:
        case msgspec.Struct():
            return {name: _plain(getattr(value, name)) for name in value.__struct_fields__}
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case np.generic():
            return value.item()
    return value


def disposable_of_format_1(algorithm: str, fields: Any) -> dict[str, Any]:
    return {"algorithm": algorithm, "data": msgspec.msgpack.encode(fields)}
