"""The daemon's loop without a broker: files that appear in a folder are the input."""

import hashlib
import logging
import math
import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from flarewatch.data.errors import InputError
from flarewatch.data.messages import EARLIEST_TIME, Events, Message, RunStart
from flarewatch.data.records import Record
from flarewatch.io.readers import read_messages
from flarewatch.service.commands import Command
from flarewatch.service.core import Service
from flarewatch.service.folder_state import COMMANDS, Fingerprint, FolderState

log = logging.getLogger(__name__)

SETTLE_SECONDS = 3.0
UNFINISHED = (".part", ".partial", ".tmp", "~")


class File(NamedTuple):
    path: Path
    size: int
    changed: int  # the inode's time, which no copy can preserve

    @property
    def name(self) -> bytes:
        return os.fsencode(self.path.name)


class FolderLoop:
    """Reads each finished file once, and again if its content changes."""

    def __init__(self, service: Service, state: FolderState) -> None:
        assert service.config.watch is not None and service.config.output is not None
        self._service, self._state = service, state
        self._folder = service.config.watch
        self._commands = service.config.output / COMMANDS
        self._unchanged_since: dict[File, float] = {}
        self._refused: set[File] = set()

    def run(self) -> None:
        """Until the service is stopped."""
        service = self._service
        streams, undelivered = self._state.load()
        service.load(streams)
        service.deliver(undelivered, again=True)
        log.info("Watching %s, with %d files already read", self._folder, len(self._state.files))
        while not service.stopping:
            self._obey_commands()
            for file in sorted(self._finished_files(), key=self._start_time):
                if not service.stopping:
                    self._read(file)
                    service.alive()
            records: list[Record] = []
            for tick in service.ticks(time.monotonic()):
                with suppress(InputError):  # reported as a problem
                    records += service.process(tick)
            self._commit(records)
            if service.reload_wanted:
                service.reload()
            service.alive()
            time.sleep(0.5)

    def _obey_commands(self) -> None:
        for path in sorted(self._commands.glob("[0-9]*.json")):
            try:
                self._service.obey(msgspec.json.decode(path.read_bytes(), type=Command))
            except (InputError, msgspec.DecodeError, OSError) as error:
                self._service.refuse(f"{path}: {error}")
            self._commit([])
            with suppress(OSError):
                path.unlink()

    def _finished_files(self) -> list[File]:
        """The unread files that have not changed for a while."""
        now = time.monotonic()
        self._unchanged_since = {
            file: self._unchanged_since.get(file, now)
            for file in self._listing()
            if file not in self._refused and not self._is_untouched(file)
        }
        return [
            file for file, since in self._unchanged_since.items() if now > since + SETTLE_SECONDS
        ]

    def _is_untouched(self, file: File) -> bool:
        return self._state.files.get(file.name, ())[:2] == (file.size, file.changed)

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
        """With the newest model's features, and an older one's for as long as files have them."""
        service = self._service
        every = sorted({name for names in service.feature_sets for name in names})
        messages = read_messages([file.path], service.config, every)
        try:
            first = next(messages, None)
        except InputError:
            if len(service.feature_sets) < 2:
                raise
            messages = read_messages([file.path], service.config, service.feature_sets[-1])
            first = next(messages, None)
        if first is not None:
            yield first
        for message in messages:
            service.alive()
            yield message

    def _start_time(self, file: File) -> float:
        """Names need not sort by time. A broken file is reported when its turn comes."""
        if len(self._unchanged_since) > 1 and file.name not in self._state.files:
            with suppress(Exception):
                for message in self._messages(file):
                    if isinstance(message, RunStart):
                        return message.start
                    if isinstance(message, Events) and (message.time > EARLIEST_TIME).any():
                        return message.time[message.time > EARLIEST_TIME][0]
        return math.inf

    def _read(self, file: File) -> None:
        known = self._state.files.get(file.name)
        try:
            with file.path.open("rb") as content:
                digest = hashlib.file_digest(content, "sha256").digest()
            # A new owner or a restored backup changes the time, but not the content.
            news = known is None or known.size != file.size or known.digest not in (digest, b"")
            records = self._service.process_all(self._messages(file)) if news else []
        except (InputError, OSError) as error:
            reason = str(error).removeprefix(f"{file.path}: ")
            log.error("%s: %s It is tried again if it changes, or at a restart.", file.path, reason)
            self._service.monitor.dead_letters += 1
            self._refused.add(file)
            self._commit([])
            return
        self._state.note(file.name, Fingerprint(file.size, file.changed, digest))
        self._commit(records)
        if news:
            log.info("Read %s%s", file.path, " again, as it has changed" if known else "")

    def _commit(self, records: list[Record]) -> None:
        """Alerts go out whatever the disk does. Records reach the files only after the state."""
        service, outputs = self._service, self._service.outputs
        assert outputs.files is not None
        if groups := set(service.supervisor.unsaved.values()):
            changes = service.changes(groups)
            service.supervisor.confirm(groups, changes)
            self._state.add(changes)
        service.deliver(records)
        if records:  # after a restored backup, files are read a second time
            outputs.files.maybe_present = True
        if not outputs.resting:
            try:
                self._state.save(outputs.files.waiting)
            except InputError as error:
                outputs.failed(error)
            outputs.write()
