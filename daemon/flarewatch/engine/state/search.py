"""The stored state of one telescope's blind search.

Each commit writes it, so its arrays are compressed. All of it is disposable: a search that starts
afresh loses only the evidence that has not yet led to a find.
"""

from compression import zstd
from typing import Any

import msgspec
import numpy as np

from csea.sky.pixels import BANDS, PIXEL
from csea.sky.strengths import STRENGTHS
from flarewatch.engine.field.search import FieldSearch
from flarewatch.engine.state.codec import Codec, Disposable, Stored

ALGORITHM = f"pixel scan 2, {len(STRENGTHS)} strengths, {BANDS} bands, {PIXEL} deg"


class State(Stored):
    search: Disposable


def save(search: FieldSearch, codec: Codec) -> State:
    plain = msgspec.msgpack.encode(search, enc_hook=_to_planes)
    return State(Disposable(ALGORITHM, zstd.compress(plain, 1)))


def load(state: State, codec: Codec) -> FieldSearch:
    if state.search.algorithm != ALGORITHM:
        return FieldSearch()
    plain = zstd.decompress(state.search.data)
    return msgspec.msgpack.decode(plain, type=FieldSearch, dec_hook=_from_planes)


def _to_planes(value: Any) -> Any:
    """All first bytes, then all second bytes and so on, most of which are alike."""
    if not isinstance(value, np.ndarray):
        return value.item()
    planes = value.reshape(-1, 1).view(np.uint8).T
    return value.dtype.str, value.shape, planes.tobytes()


def _from_planes(kind: type, value: Any) -> Any:
    dtype, shape, data = value
    planes = np.frombuffer(data, np.uint8).reshape(np.dtype(dtype).itemsize, -1)
    return planes.T.copy().view(dtype).reshape(shape)
