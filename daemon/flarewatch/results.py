"""The results folder: one JSON record a line, and each stream's last status."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import RECORD_KINDS, Alert, Night, Record, Run, SkyMap, Status, Window

SUMMARY = "summary.json"
SUMMARY_FORMAT = 1


class Results(NamedTuple):
    """Every record of a replay or a daemon.

    Windows, runs and nights are in the order of their ends, the rest in that of publication.
    """

    windows: list[Window]
    runs: list[Run]
    alerts: list[Alert]
    statuses: dict[StreamKey, Status]
    nights: list[Night] = []  # noqa: RUF012
    maps: list[SkyMap] = []  # noqa: RUF012

    @classmethod
    def of(cls, records: Iterable[Record], statuses: dict[StreamKey, Status]) -> Results:
        kinds: dict[str, list[Any]] = {name: [] for name in RECORD_KINDS.values()}
        for record in records:
            kinds[RECORD_KINDS[type(record)]].append(record)
        kinds["nights"] = current_nights(kinds["nights"])
        for name in ("windows", "runs", "nights"):
            kinds[name].sort(key=lambda record: (record.stop, record.telescope, record.target))
        return cls(statuses=statuses, **kinds)


class _Stream(msgspec.Struct):
    telescope: str
    target: str
    status: Status


class _Version(msgspec.Struct):
    format: int


class _Summary(_Version):
    streams: list[_Stream]


def current_nights(nights: Iterable[Night]) -> list[Night]:
    """A night that got more data is published again, and replaces the records that it overlaps."""
    current: list[Night] = []
    by_stream: dict[StreamKey, list[Night]] = defaultdict(list)  # in time order, and disjoint
    for night in reversed(list(nights)):
        later = by_stream[StreamKey(night.telescope, night.target)]
        place = bisect_right(later, night.start, key=lambda other: other.stop)
        if place == len(later) or later[place].start >= night.stop:
            later.insert(place, night)
            current.append(night)
    return current[::-1]


def encode_summary(statuses: dict[StreamKey, Status]) -> bytes:
    """The content of `summary.json`."""
    streams = [_Stream(*key, status) for key, status in sorted(statuses.items())]
    return msgspec.json.format(msgspec.json.encode(_Summary(SUMMARY_FORMAT, streams))) + b"\n"


def read_results(folder: Path) -> Results:
    """Read what `replay` wrote, or what `run` has written so far."""
    kinds: Iterable[Any] = RECORD_KINDS
    records = (record for kind in kinds for record in read_records(folder, kind))
    return Results.of(records, read_statuses(folder))


def read_records[R: (Window, Run, Night, Alert, SkyMap)](
    folder: Path, kind: type[R]
) -> Iterator[R]:
    """One at a time. A last line without its end is still being written, and is left out."""
    decoder = msgspec.json.Decoder(kind)
    for night in night_folders(folder):
        path = night / f"{RECORD_KINDS[kind]}.jsonl"
        with reading(path), path.open("rb") as file:
            yield from (decoder.decode(x) for x in file if x.endswith(b"\n") and not x.isspace())


def read_statuses(folder: Path) -> dict[StreamKey, Status]:
    """Each stream's latest. A night that is still being written may have none."""
    statuses = {}
    for path in (night / SUMMARY for night in night_folders(folder)):
        with reading(path):
            content = path.read_bytes()
            if msgspec.json.decode(content, type=_Version).format > SUMMARY_FORMAT:
                raise InputError(f"{path}: was written by a newer Flarewatch. Upgrade to read it.")
            for stream in msgspec.json.decode(content, type=_Summary).streams:
                statuses[StreamKey(stream.telescope, stream.target)] = stream.status
    return statuses


def night_folders(folder: Path) -> list[Path]:
    """The folder itself, or the dated folders that `run` keeps in it."""
    found = [*folder.glob("windows.jsonl")] or sorted(folder.glob("????-??-??/windows.jsonl"))
    if not found:
        raise InputError(
            f"{folder}: has no windows.jsonl. Give a folder that `replay` or `run` wrote."
        )
    return [path.parent for path in found]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """A file that is not there yet holds nothing."""
    try:
        with suppress(FileNotFoundError):
            yield
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: cannot be read: {error}. Run `replay` again.") from error
