"""The stored form of a stream's history: one chunk for each night."""

from collections.abc import Mapping

from flarewatch.engine.stream import StreamAnalysis


def take(analysis: StreamAnalysis) -> list[tuple[str, bytes | None]]:
    """The chunks that have changed since the last call. None deletes one."""
    return []


def restore(analysis: StreamAnalysis, chunks: Mapping[str, bytes]) -> None:
    """Give a restored analysis its chunks back."""
