"""Each night's result files, in a folder named for the date of its evening."""

import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

import msgspec

from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import RECORD_KINDS, Alert, Record, SkyMap, Status, Window, unix_time
from flarewatch.io.files import replacing
from flarewatch.results import SUMMARY, encode_summary

log = logging.getLogger(__name__)

BULKY = (Window, SkyMap)
"""Nearly all of the bytes. Light curves over years need only the other records."""

MAX_WAITING = 5000
"""Bulky records that wait in memory for a full disk, at about 30 kB each."""


def night_of(time: float) -> str:
    """Nights change at noon in the host's time zone."""
    return date.fromtimestamp(time - 12 * 3600).isoformat()


class Filed(NamedTuple):
    """Where a record lies: its file, relative to the output folder, and its id."""

    stream: StreamKey
    file: str
    id: str

    @classmethod
    def of(cls, record: Record) -> Filed:
        file = f"{_night_folder(record)}/{RECORD_KINDS[type(record)]}.jsonl"
        return cls(StreamKey(record.telescope, record.target), file, record.id)


class ResultFiles:
    """Appends records to the output folder. What cannot be written waits for the next try.

    Attributes:
        maybe_present: Whether the next write must look for its records in the files first.
    """

    def __init__(self, output: Path) -> None:
        self.waiting: list[Record] = []
        self._output = output
        self.maybe_present = False
        self._without_summary: set[str] = set()
        self._withdrawn: dict[str, set[str]] = defaultdict(set)

    def withdraw(self, records: set[Filed]) -> None:
        """They are superseded, and leave the files with the next `purge`."""
        self.waiting = [record for record in self.waiting if Filed.of(record) not in records]
        for _, file, name in records:
            self._withdrawn[file].add(name)

    def purge(self) -> None:
        """Raises `InputError` where the disk refuses. It must succeed before the next `write`."""
        for file, names in list(self._withdrawn.items()):
            if (path := self._output / file).exists():
                with replacing(path) as draft, path.open("rb") as old, draft.open("wb") as new:
                    whole = (line for line in old if line.endswith(b"\n") and line.strip())
                    new.writelines(line for line in whole if _id_of(line, path) not in names)
            del self._withdrawn[file]

    def add(self, records: Sequence[Record], again: bool = False) -> None:
        """`again` if some of them may have been written before a crash."""
        self.waiting += records
        self.maybe_present |= again and bool(records)

    def write(self) -> None:
        """Raises `InputError` where the disk refuses, and leaves whole lines only."""
        nights = defaultdict(list)
        for record in self.waiting:
            nights[_night_folder(record)].append(record)
        try:
            for night, records in nights.items():
                for record_type, kind in RECORD_KINDS.items():
                    of_kind = [record for record in records if type(record) is record_type]
                    _append(self._output / night / f"{kind}.jsonl", of_kind, self.maybe_present)
        except InputError:
            self.maybe_present = True
            bulky = [record for record in self.waiting if type(record) in BULKY]
            given_up = set(map(id, bulky[:-MAX_WAITING]))
            self.waiting = [record for record in self.waiting if id(record) not in given_up]
            raise
        self.waiting, self.maybe_present = [], False
        self._without_summary |= set(nights)

    def summarise(self, statuses: Mapping[StreamKey, Status]) -> None:
        """Rewrite the summary of each night that has new records."""
        for night in sorted(self._without_summary):
            its = {key: s for key, s in statuses.items() if s.clock and night_of(s.clock) == night}
            if its or not (self._output / night / SUMMARY).exists():
                with replacing(self._output / night / SUMMARY) as draft:
                    draft.write_bytes(encode_summary(its))
            self._without_summary.remove(night)

    def trim(self, max_bytes: float) -> None:
        """Empty the oldest nights' bulky files until all fit. The latest night stays whole."""
        bulky = {f"{RECORD_KINDS[kind]}.jsonl" for kind in BULKY}
        try:
            sizes = {p: p.stat().st_size for p in sorted(self._output.glob("????-??-??/*.jsonl"))}
            excess = sum(sizes.values()) - max_bytes
            latest = max((path.parent for path in sizes), default=None)
            for path, size in sizes.items():
                if excess > 0 and size and path.name in bulky and path.parent != latest:
                    os.truncate(path, 0)
                    excess -= size
                    log.warning("Emptied %s, to stay within files.max_gigabytes", path)
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}. Check `output`.") from error


def _night_folder(record: Record) -> str:
    """An episode can last for weeks, so each alert goes into the night in which it was raised."""
    return night_of(unix_time(record.time if isinstance(record, Alert) else record.stop))


def _append(path: Path, records: Sequence[Record], maybe_present: bool) -> None:
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        if not records:
            return
        lines = [msgspec.json.encode(record) + b"\n" for record in records]
        if maybe_present:
            lines = _missing(path, records, lines)
        size = path.stat().st_size
        try:
            with path.open("ab") as file:
                file.writelines(lines)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            os.truncate(path, size)
            raise
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written: {error.strerror}. Check the folder and its free space."
        ) from error


class _Identified(msgspec.Struct):
    id: str


def _id_of(line: bytes, path: Path) -> str:
    try:
        return msgspec.json.decode(line, type=_Identified).id
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}. Remove the damaged line.") from error


def _missing(path: Path, records: Sequence[Record], lines: list[bytes]) -> list[bytes]:
    """The lines that the file lacks. It loses a last line that a crash left unfinished."""
    # A night's record is published again under its id when late data change it.
    renewable = path.stem == "nights"
    present: set[bytes | str] = set()
    with path.open("r+b") as file:
        for line in file:
            if not line.endswith(b"\n"):
                file.truncate(file.tell() - len(line))
            elif renewable:
                present.add(line)
            elif line.strip():
                present.add(_id_of(line, path))
    return [line for r, line in zip(records, lines, strict=True) if not {r.id, line} & present]
