"""The state of a daemon that watches a folder: its streams, and the files that it has read."""

import fcntl
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import Record
from flarewatch.io.files import replacing
from flarewatch.io.state_file import STATE, StateFile
from flarewatch.service.readings import MAX_FILES, Reading, Span, Version
from flarewatch.service.saved import (
    Changes,
    SavedStream,
    SavedStreams,
    pack_records,
    read_streams,
    unpack_records,
    write_changes,
)

COMMANDS = "commands"
"""The folder in `output` where the operator's commands wait."""

FORMAT_1_STATE = "state.msgpack"
FILE = "file "
READING = "reading "
RESULTS = "results"


class Fingerprint(NamedTuple):
    """A file as it was read. Release 0.1.0 kept only the size."""

    size: int
    changed: int = 0
    digest: bytes = b""
    span: Span | None = None


class _Format1(msgspec.Struct):
    format_version: Literal[1] = 1
    sizes: dict[bytes, int] = {}
    snapshots: list[tuple[StreamKey, bytes]] = []
    results: list[bytes] = []


class FolderState:
    """Saved in one transaction, so that a file counts as read exactly when its events are in.

    Attributes:
        readings: The latest, by rising numbers.
    """

    def __init__(self, output: Path) -> None:
        self.file = StateFile(output / STATE)
        self.files: dict[bytes, Fingerprint] = {}
        self.readings: dict[int, Reading] = {}
        self._format_1 = output / FORMAT_1_STATE
        self._changes = Changes()
        self._notes: dict[str, bytes | None] = {}

    @contextmanager
    def locked(self) -> Iterator[FolderState]:
        """Two writers would undo each other's work."""
        folder = os.open(self.file.path.parent, os.O_RDONLY)
        try:
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"{self.file.path.parent}: a daemon is using this folder. Stop it first."
                ) from None
            if self.file.path.exists():
                with suppress(InputError):  # only a writer can undo what a crash left half done
                    self.file.write({})
            yield self
        finally:
            os.close(folder)

    def load(self) -> tuple[SavedStreams, list[Record]]:
        """The streams, and the records that may not have been delivered."""
        # A first write that failed leaves an empty file.
        exists = self.file.path.exists() and self.file.path.stat().st_size
        notes = None
        while notes != (latest := self.file.notes() if exists else {}):  # a daemon may be writing
            notes, streams = latest, read_streams(self.file) if latest else {}
        if not notes:
            return self._load_format_1() if self._format_1.exists() else ({}, [])
        self.files = {
            bytes.fromhex(name.removeprefix(FILE)): msgspec.msgpack.decode(note, type=Fingerprint)
            for name, note in notes.items()
            if name.startswith(FILE)
        }
        numbers = sorted(int(n.removeprefix(READING)) for n in notes if n.startswith(READING))
        self.readings = {
            n: msgspec.msgpack.decode(notes[f"{READING}{n}"], type=Reading) for n in numbers
        }
        packed = msgspec.msgpack.decode(notes[RESULTS]) if RESULTS in notes else []
        return streams, unpack_records(packed)

    def _load_format_1(self) -> tuple[SavedStreams, list[Record]]:
        try:
            saved = msgspec.msgpack.decode(self._format_1.read_bytes(), type=_Format1)
        except (OSError, msgspec.DecodeError) as error:
            raise InputError(
                f"{self._format_1}: {error}. "
                "Restore it, or choose a new `output` to read every file again."
            ) from error
        for name, size in saved.sizes.items():
            self.note(name, Fingerprint(size))
        streams = {key: SavedStream(snapshot) for key, snapshot in saved.snapshots}
        self.add(Changes.between({}, streams))
        return streams, unpack_records(saved.results)

    def note(self, name: bytes, fingerprint: Fingerprint) -> None:
        self.files[name] = fingerprint
        self._notes[FILE + name.hex()] = msgspec.msgpack.encode(fingerprint)

    def is_news(self, name: bytes, file: Fingerprint) -> bool:
        """A new owner or a restored backup changes a file's time, but not its content."""
        known = self.files.get(name)
        if known is not None and known.size == file.size and known.digest in (file.digest, b""):
            return False
        return all(version.digest != file.digest for version in self.read_during(file.span))

    def read_during(self, span: Span | None) -> set[Version]:
        """The DL3 files of that telescope and time that have been read."""
        if span is None:
            return set()
        return {Version(name, f.digest) for name, f in self.files.items() if span.overlaps(f.span)}

    def keep(self, reading: Reading) -> None:
        """One without files, as of ticks, goes with the last."""
        number = max(self.readings, default=0) + bool(reading.files)
        if reading.files or self.readings:
            self.readings.setdefault(number, Reading([])).extend(reading)
            self._notes[f"{READING}{number}"] = msgspec.msgpack.encode(self.readings[number])
        while sum(len(each.files) for each in [*self.readings.values()][:-1]) >= MAX_FILES:
            self.drop([min(self.readings)])

    def drop(self, numbers: Iterable[int]) -> None:
        """These readings can no longer be undone."""
        for number in list(numbers):
            del self.readings[number]
            self._notes[f"{READING}{number}"] = None

    def file_notes(self) -> dict[str, bytes]:
        return {FILE + name.hex(): msgspec.msgpack.encode(f) for name, f in self.files.items()}

    def replace(self, streams: SavedStreams, file_notes: dict[str, bytes]) -> None:
        """Files that these notes lack are read again. Their records are not written twice."""
        notes: dict[str, bytes | None] = {RESULTS: msgspec.msgpack.encode([]), **file_notes}
        with replacing(self.file.path) as draft:
            write_changes(StateFile(draft), Changes.between({}, streams), notes)

    def add(self, changes: Changes) -> None:
        self._changes.update(changes)

    def save(self, undelivered: Sequence[Record]) -> None:
        """Raises `InputError` where the disk refuses; the changes then wait for the next call."""
        if self._notes or self._changes.snapshots:
            results = {RESULTS: msgspec.msgpack.encode(pack_records(undelivered))}
            write_changes(self.file, self._changes, self._notes | results)
            self._changes, self._notes = Changes(), {}
