"""The daemon's loop without a broker: files that appear in a folder are the input."""

import logging
import math
import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from flarewatch.data.errors import InputError
from flarewatch.data.messages import EARLIEST_TIME, Events, Message, RunStart, StreamKey
from flarewatch.data.records import Record
from flarewatch.io.files import replacing
from flarewatch.io.readers import read_messages
from flarewatch.service import undelivered
from flarewatch.service.station import Station

log = logging.getLogger(__name__)

STATE_FILE = "state.msgpack"
SETTLE_SECONDS = 3.0
UNFINISHED = (".part", ".partial", ".tmp", "~")


class File(NamedTuple):
    path: Path
    size: int
    changed: int

    @property
    def name(self) -> bytes:
        return os.fsencode(self.path.name)


class SavedState(msgspec.Struct):
    """Replaced as a whole, so that a file counts as read exactly when its events are in."""

    format_version: Literal[1] = 1
    sizes: dict[bytes, int] = {}  # of the files that were read, by name
    snapshots: list[tuple[StreamKey, bytes]] = []
    results: list[bytes] = []


class Watcher:
    def __init__(self, station: Station) -> None:
        assert station.config.watch is not None and station.config.output is not None
        self._station = station
        self._folder = station.config.watch
        self._state_file = station.config.output / STATE_FILE
        self._saved = self._load()
        self._unchanged_since: dict[File, float] = {}
        self._refused: set[File] = set()

    def run(self) -> None:
        """Until the station is stopped."""
        station = self._station
        self._restore()
        station.deliver([undelivered.unpack(each) for each in self._saved.results], again=True)
        log.info("Watching %s, with %d files already read", self._folder, len(self._saved.sizes))
        while not station.stopping:
            for file in sorted(self._finished_files(), key=self._start_time):
                if not station.stopping:
                    self._take(file)
            if ticks := station.ticks(time.monotonic()):
                self._commit(*self._process(ticks), self._saved.sizes)
            station.alive()
            time.sleep(0.5)

    def _load(self) -> SavedState:
        try:
            return msgspec.msgpack.decode(self._state_file.read_bytes(), type=SavedState)
        except FileNotFoundError:
            return SavedState()
        except (OSError, msgspec.DecodeError) as error:
            raise InputError(
                f"{self._state_file}: {error}. If a newer Flarewatch wrote it, upgrade; "
                "else restore it, or choose a new `output` to read every file again."
            ) from error

    def _restore(self) -> None:
        self._station.forget_streams()
        for _, snapshot in self._saved.snapshots:
            self._station.restore(snapshot)

    def _finished_files(self) -> list[File]:
        """The unread files that have not changed for a while."""
        now = time.monotonic()
        self._unchanged_since = {
            file: self._unchanged_since.get(file, now)
            for file in self._listing()
            if self._saved.sizes.get(file.name) != file.size and file not in self._refused
        }
        return [
            file for file, since in self._unchanged_since.items() if now > since + SETTLE_SECONDS
        ]

    def _listing(self) -> Iterator[File]:
        try:
            paths = sorted(self._folder.iterdir())
        except OSError as error:
            raise InputError(f"{self._folder}: {error.strerror}. Check `watch`.") from error
        for path in paths:
            if not path.name.startswith(".") and not path.name.endswith(UNFINISHED):
                with suppress(OSError):  # gone since the listing
                    status = path.stat()
                    if stat.S_ISREG(status.st_mode) and status.st_size:
                        yield File(path, status.st_size, status.st_ctime_ns)

    def _messages(self, file: File) -> Iterator[Message]:
        features = sorted({name for names in self._station.feature_sets for name in names})
        for message in read_messages([file.path], self._station.config, features):
            self._station.alive()
            yield message

    def _start_time(self, file: File) -> float:
        """Names need not sort by time. A broken file is reported when its turn comes."""
        if len(self._unchanged_since) > 1:
            with suppress(InputError):
                for message in self._messages(file):
                    if isinstance(message, RunStart):
                        return message.start
                    if isinstance(message, Events) and (message.time > EARLIEST_TIME).any():
                        return message.time[message.time > EARLIEST_TIME][0]
        return math.inf

    def _take(self, file: File) -> None:
        try:
            streams, records = self._process(self._messages(file))
        except InputError as error:
            reason = str(error).removeprefix(f"{file.path}: ")
            log.error("%s: %s It is tried again if it changes, or at a restart.", file.path, reason)
            self._station.monitor.dead_letters += 1
            self._refused.add(file)
            self._restore()
            return
        again = " again, as its size has changed" if file.name in self._saved.sizes else ""
        self._commit(streams, records, self._saved.sizes | {file.name: file.size})
        log.info("Read %s%s", file.path, again)

    def _process(self, messages: Iterable[Message]) -> tuple[set[StreamKey], list[Record]]:
        streams, records = set(), []
        for message in messages:
            records += self._station.process(message)
            streams.add(message.stream)
        return streams, records

    def _commit(
        self, streams: set[StreamKey], records: list[Record], sizes: dict[bytes, int]
    ) -> None:
        changed = {stream: self._station.engine.snapshot(stream) for stream in streams}
        snapshots = list((dict(self._saved.snapshots) | changed).items())
        self._saved = SavedState(1, sizes, snapshots, list(map(undelivered.pack, records)))
        with replacing(self._state_file) as draft:
            draft.write_bytes(msgspec.msgpack.encode(self._saved))
        self._station.deliver(records)
