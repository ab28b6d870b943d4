"""The results folder: one JSON record a line, and each stream's last status."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from flarewatch.errors import InputError
from flarewatch.messages import StreamKey
from flarewatch.records import RECORD_KINDS, Alert, Run, Status, Window

SUMMARY = "summary.json"
SUMMARY_FORMAT = 1

R = TypeVar("R", Window, Run, Alert)


class Results(NamedTuple):
    windows: list[Window]
    runs: list[Run]
    alerts: list[Alert]
    statuses: dict[StreamKey, Status]


class _Stream(msgspec.Struct):
    telescope: str
    target: str
    status: Status


class _Version(msgspec.Struct):
    format: int


class _Summary(_Version):
    streams: list[_Stream]


def encode_summary(statuses: dict[StreamKey, Status]) -> bytes:
    """The content of `summary.json`."""
    streams = [_Stream(*key, status) for key, status in sorted(statuses.items())]
    return msgspec.json.format(msgspec.json.encode(_Summary(SUMMARY_FORMAT, streams))) + b"\n"


def read_results(folder: Path) -> Results:
    """Read what `replay` wrote, or what `run` has written so far."""
    return Results(
        list(read_records(folder, Window)),
        list(read_records(folder, Run)),
        list(read_records(folder, Alert)),
        read_statuses(folder),
    )


def read_records(folder: Path, kind: type[R]) -> Iterator[R]:
    """One at a time. A last line without its end is still being written, and is left out."""
    if not (folder / "windows.jsonl").is_file():
        raise InputError(f"{folder}: has no windows.jsonl. Give a folder that `replay` wrote.")
    path = folder / f"{RECORD_KINDS[kind]}.jsonl"
    decoder = msgspec.json.Decoder(kind)
    try:
        with suppress(FileNotFoundError), path.open("rb") as file:
            yield from (decoder.decode(x) for x in file if x.endswith(b"\n") and not x.isspace())
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: cannot be read: {error}. Run `replay` again.") from error


def read_statuses(folder: Path) -> dict[StreamKey, Status]:
    """Empty while a night is still being written."""
    path = folder / SUMMARY
    if not path.exists():
        return {}
    try:
        content = path.read_bytes()
        if msgspec.json.decode(content, type=_Version).format > SUMMARY_FORMAT:
            raise InputError(f"{path}: was written by a newer Flarewatch. Upgrade to read it.")
        streams = msgspec.json.decode(content, type=_Summary).streams
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: cannot be read: {error}. Run `replay` again.") from error
    return {StreamKey(stream.telescope, stream.target): stream.status for stream in streams}
