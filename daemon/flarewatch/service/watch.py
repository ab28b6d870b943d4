"""The daemon's loop without a broker: files that appear in a folder are the input."""

import logging
import math
import os
import stat
import time
from collections.abc import Iterator, Sequence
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
from flarewatch.service.readings import Reading, Span, span_of
from flarewatch.service.rereading import analyse, digest_of
from flarewatch.service.result_files import Filed

log = logging.getLogger(__name__)

SETTLE_SECONDS = 3.0
COMPANY_SECONDS = 120.0  # that a DL3 file waits for as many others as the last run had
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
        self._spans: dict[File, Span | None] = {}

    def run(self) -> None:
        """Until the service is stopped."""
        self.resume()
        log.info("Watching %s, with %d files already read", self._folder, len(self._state.files))
        while not self._service.stopping:
            self.look()
            with self._service.monitor.resting():
                time.sleep(0.5)

    def resume(self) -> None:
        streams, undelivered = self._state.load()
        self._service.load(streams)
        self._service.deliver(undelivered, again=True)

    def look(self) -> None:
        """Do all that has become due."""
        service = self._service
        self._obey_commands()
        for files in self._together(self._finished_files()):
            if not service.stopping and not self._awaits_company(files):
                self._read(files)
                service.alive()
        records: list[Record] = []
        for tick in service.ticks(time.monotonic()):
            with suppress(InputError):  # reported as a problem
                records += service.process(tick)
        self._commit(records)
        if service.reload_wanted:
            service.reload()
        service.alive()

    def _obey_commands(self) -> None:
        for path in sorted(self._commands.glob("[0-9]*.json")):
            try:
                self._service.obey(msgspec.json.decode(path.read_bytes(), type=Command))
            except (InputError, msgspec.DecodeError, OSError) as error:
                self._service.refuse(f"{path}: {error}")
            self._state.drop(self._state.readings)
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

    def _together(self, files: list[File]) -> list[list[File]]:
        """In order of time. DL3 files that one telescope took at once share a list."""
        known, config = self._spans, self._service.config
        self._spans = {f: known[f] if f in known else span_of(f.path, config) for f in files}
        groups: list[list[File]] = []
        latest: dict[str, list[File]] = {}
        for file in sorted(files, key=self._start_time):
            span = self._spans[file]
            group = latest.get(span.telescope) if span else None
            if not (span and group and any(span.overlaps(self._spans[each]) for each in group)):
                groups.append(group := [])
            group.append(file)
            if span:
                latest[span.telescope] = group
        return groups

    def _awaits_company(self, files: list[File]) -> bool:
        """Reading a run twice could announce its flare twice."""
        span, arrived = self._spans[files[0]], max(map(self._unchanged_since.__getitem__, files))
        if span is None or time.monotonic() > arrived + COMPANY_SECONDS:
            return False
        spans = (known.span for known in self._state.files.values() if known.span)
        last = max((each for each in spans if each.telescope == span.telescope), default=None)
        present = {each.name for each in self._state.read_during(span)} | {f.name for f in files}
        return len(present) < len(self._state.read_during(last))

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

    def _messages(self, paths: Sequence[Path]) -> Iterator[Message]:
        """With the newest model's features, and an older one's for as long as files have them."""
        service = self._service
        every = sorted({name for names in service.feature_sets for name in names})
        messages = read_messages(paths, service.config, every)
        try:
            first = next(messages, None)
        except InputError:
            if len(service.feature_sets) < 2:
                raise
            messages = read_messages(paths, service.config, service.feature_sets[-1])
            first = next(messages, None)
        if first is not None:
            yield first
        for message in messages:
            service.alive()
            yield message

    def _start_time(self, file: File) -> float:
        """Names need not sort by time. A broken file is reported when its turn comes."""
        if span := self._spans[file]:
            return span.start
        if len(self._unchanged_since) > 1 and file.name not in self._state.files:
            with suppress(Exception):
                for message in self._messages([file.path]):
                    if isinstance(message, RunStart):
                        return message.start
                    if isinstance(message, Events) and (message.time > EARLIEST_TIME).any():
                        return message.time[message.time > EARLIEST_TIME][0]
        return math.inf

    def _read(self, files: list[File]) -> None:
        state = self._state
        try:
            found = {file.name: self._fingerprint(file) for file in files}
            news = {name: each for name, each in found.items() if state.is_news(name, each)}
            reading, records = None, list[Record]()
            if news:
                reading, records = analyse(news, self._service, state, self._messages)
        except (InputError, OSError) as error:
            self._commit([])
            if len(files) == 1:
                self._refuse(files[0], error)
            else:  # one by one, to find the culprit
                for file in files:
                    self._read([file])
            return
        again = news.keys() & state.files.keys()
        for name, fingerprint in found.items():
            # A mere copy takes no part in its run.
            span = fingerprint.span if name in news else state.files.get(name, Fingerprint(0)).span
            state.note(name, fingerprint._replace(span=span))
        self._commit(records, reading)
        for file in (file for file in files if file.name in news):
            log.info("Read %s%s", file.path, " again, as it has changed" * (file.name in again))

    def _fingerprint(self, file: File) -> Fingerprint:
        return Fingerprint(file.size, file.changed, digest_of(file.path), self._spans[file])

    def _refuse(self, file: File, error: Exception) -> None:
        reason = str(error).removeprefix(f"{file.path}: ")
        log.error("%s: %s It is tried again if it changes, or at a restart.", file.path, reason)
        self._service.monitor.dead_letters += 1
        self._refused.add(file)

    def _commit(self, records: list[Record], reading: Reading | None = None) -> None:
        """Alerts go out whatever the disk does. Records reach the files only after the state."""
        service, outputs, state = self._service, self._service.outputs, self._state
        assert outputs.files is not None
        groups = set(service.supervisor.unsaved.values())
        if groups or reading:
            changes, reading = service.changes(groups), reading or Reading([])
            if state.readings or any(state.files[name].span for name, _ in reading.files):
                reading.undo = changes.undoing(service.supervisor.saved)
                reading.records = list(map(Filed.of, records))
                state.keep(reading)
            service.supervisor.confirm(groups, changes)
            state.add(changes)
        service.deliver(records)
        if records:  # after a restored backup, files are read a second time
            outputs.files.maybe_present = True
        if not outputs.resting:
            try:
                outputs.files.purge()
                state.save(outputs.files.waiting)
            except InputError as error:
                outputs.failed(error)
            outputs.write()
