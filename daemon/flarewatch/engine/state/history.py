"""The stored form of a stream's history: one chunk for each night."""

import zlib
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import asdict

from csea.response import ResponseKind
from flarewatch.data.errors import InputError
from flarewatch.engine.reference import blocks
from flarewatch.engine.reference.history import NightOfHistory
from flarewatch.engine.state.codec import Stored
from flarewatch.engine.stream import StreamAnalysis

FORMAT_VERSION = 1


class Block(Stored, array_like=True):
    """`table` holds little-endian floats of four bytes: five rows of 25 bands."""

    start: float
    stop: float
    livetime: float
    kind: ResponseKind
    table: bytes
    background_variance: float
    airmass_seconds: float
    flaring: bool


class _Version(msgspec.Struct):
    format_version: int


class _Night(Stored):
    format_version: int
    blocks: list[Block]
    measured: bool


def take(analysis: StreamAnalysis) -> list[tuple[str, bytes | None]]:
    """The chunks that have changed since the last call. None deletes one."""
    changed = analysis.reference.history.take_changed()
    return [(name, pack(night) if night else None) for name, night in changed.items()]


def restore(analysis: StreamAnalysis, chunks: Mapping[str, bytes]) -> None:
    """Give a restored analysis its chunks back. Nights in its snapshot are newer, and stay."""
    analysis.reference.history.restore({name: unpack(chunk) for name, chunk in chunks.items()})


def pack(night: NightOfHistory) -> bytes:
    stored = _Night(FORMAT_VERSION, [save_block(block) for block in night.blocks], night.measured)
    return zlib.compress(msgspec.msgpack.encode(stored))


def unpack(chunk: bytes) -> NightOfHistory:
    try:
        data = zlib.decompress(chunk)
        if msgspec.msgpack.decode(data, type=_Version).format_version > FORMAT_VERSION:
            raise InputError("the saved history is of a later release. Upgrade Flarewatch.")
        night = msgspec.msgpack.decode(data, type=_Night)
        return NightOfHistory(tuple(map(load_block, night.blocks)), night.measured)
    except (msgspec.DecodeError, zlib.error) as error:
        raise InputError(
            f"a night of the saved history is damaged ({error}). Restore it, or remove it."
        ) from error


def save_block(block: blocks.Block) -> Block:
    fields: dict[str, Any] = {"table": block.table.astype("<f4").tobytes()}
    return Block(**asdict(block) | fields)


def load_block(block: Block) -> blocks.Block:
    table = np.frombuffer(block.table, "<f4").reshape(len(blocks.ROWS), blocks.BANDS)
    fields: dict[str, Any] = {"table": table}
    return blocks.Block(**asdict(block) | fields)
