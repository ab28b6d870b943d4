"""One pass of the engine over recorded messages, in one process or several."""

import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from threadpoolctl import threadpool_limits

from flarewatch.config.targets import catalogue_for
from flarewatch.data.errors import InputError
from flarewatch.data.messages import Events, Message, RunStart, RunStop, StreamKey
from flarewatch.data.names import stream_name
from flarewatch.data.records import RECORD_KINDS, Record, Status
from flarewatch.engine import FIELD, Engine
from flarewatch.workflows.replay_input import Archive, NoDataError, Progress
from flarewatch.workflows.replay_resume import History, Past, update_history
from flarewatch.workflows.replay_workers import in_workers, independent_groups, usable_cores

Snapshots = dict[StreamKey, bytes]


class _GroupResult(NamedTuple):
    """What a worker changed in replaying a group of runs."""

    snapshots: Snapshots
    history: History
    progress: Progress
    had_data: bool


class Replay:
    """Iterating gives the records of each message or run in turn, and those of the input's end.

    Of an `Archive`, only the selected targets' records come out, and a run that the engine
    refuses joins the files that were passed over. The records do not depend on `jobs`.
    """

    def __init__(
        self, messages: Iterable[Message], engine: Engine, past: Past | None = None, jobs: int = 1
    ) -> None:
        self._messages, self._engine, self._jobs = messages, engine, min(jobs, usable_cores())
        self._archive = messages if isinstance(messages, Archive) else None
        self._read_before = past.read_before if past else frozenset()
        self.history = past.restore(engine) if past else {}
        self._open_runs: dict[StreamKey, int] = {}
        self._had_data = False

    def __iter__(self) -> Iterator[list[Record]]:
        archive, groups = self._archive, []
        if archive is not None and self._jobs > 1 and archive.runs:
            groups = independent_groups(archive.runs, catalogue_for(archive.config.targets))
        with threadpool_limits(1):  # The matrices are too small to gain from threads.
            if archive is not None and len(groups) > 1:
                yield from self._in_groups(archive, groups)
            else:
                yield from map(self._process, self._messages)
            last = self._selected(self._engine.finish())
            yield sorted(last, key=lambda record: (record.telescope, record.target))
        if not self.statuses() or not (self._had_data or self._progress.repeated):
            raise NoDataError("there are no events to replay. Give files that hold some.")

    @property
    def complete(self) -> bool:
        return not self._progress.skipped

    @property
    def read(self) -> frozenset[str]:
        """The labels of all tables and runs that the engine's state accounts for."""
        return self._read_before | self._progress.read

    def statuses(self) -> dict[StreamKey, Status]:
        engine = self._engine
        return {key: engine.status(key) for key in engine.streams if self._wanted(key.target)}

    @property
    def _progress(self) -> Progress:
        return self._archive.progress if self._archive else Progress()

    def _process(self, message: Message) -> list[Record]:
        key = message.stream
        try:
            records = self._engine.process(message)
        except InputError as error:
            if self._archive is None or key not in self._open_runs:
                raise
            run = f"run {self._open_runs[key]} of {stream_name(*key)}"
            self._archive.skip(InputError(f"{run}: {error}"))
            return []
        if isinstance(message, RunStart):
            self._open_runs[key] = message.run
        elif isinstance(message, RunStop):
            self._open_runs.pop(key, None)
            self._had_data |= self.complete  # A run's record says why it had none.
        self._had_data |= isinstance(message, Events)
        return self._selected(records)

    def _wanted(self, target: str) -> bool:
        return self._archive is None or self._archive.selection.has_target(target)

    def _selected(self, records: list[Record]) -> list[Record]:
        return [record for record in records if self._wanted(record.target)]

    def _in_groups(self, archive: Archive, groups: list[list[int]]) -> Iterator[list[Record]]:
        """The records wait on disk, so that memory does not grow with the archive."""
        engine = self._engine
        fields = {key: engine.snapshot(key) for key in engine.stored_keys if key.target == FIELD}
        with tempfile.TemporaryDirectory() as spool:
            work = partial(self._replay_group, archive, fields, Path(spool))
            for result in in_workers(work, groups, self._jobs):
                self._join(archive, fields, result)
            for index in range(sum(map(len, groups))):
                yield _unpacked(Path(spool, str(index)).read_bytes())

    def _replay_group(
        self, archive: Archive, fields: Snapshots, spool: Path, group: list[int]
    ) -> _GroupResult:
        """In a worker. The groups that it had before must leave no trace in the fields' state."""
        engine, runs = self._engine, archive.runs or []
        for key in engine.stored_keys:
            if key.target == FIELD:
                engine.forget(key)
        for snapshot in fields.values():
            engine.restore(snapshot)
        archive.progress = Progress()
        engine.take_changed()
        for index in group:
            records = [r for each in archive.messages_of(runs[index]) for r in self._process(each)]
            (spool / str(index)).write_bytes(_packed(records))
        update_history(self.history, engine)
        changed = sorted(engine.take_changed().intersection(engine.stored_keys))
        snapshots = {key: engine.snapshot(key) for key in changed}
        history = {key: self.history.get(key, {}) for key in changed}
        return _GroupResult(snapshots, history, archive.progress, self._had_data)

    def _join(self, archive: Archive, fields: Snapshots, result: _GroupResult) -> None:
        self.history |= result.history
        for key, snapshot in result.snapshots.items():
            if key.target == FIELD:
                self._engine.join(snapshot, fields.get(key))
            else:
                self._engine.restore(snapshot, self.history[key])
        for error in result.progress.skipped:
            archive.skip(error)
        archive.progress.read |= result.progress.read
        self._had_data |= result.had_data


def _packed(records: list[Record]) -> bytes:
    return msgspec.msgpack.encode([(RECORD_KINDS[type(record)], record) for record in records])


def _unpacked(data: bytes) -> list[Record]:
    types = {name: kind for kind, name in RECORD_KINDS.items()}
    pairs = msgspec.msgpack.decode(data, type=list[tuple[str, msgspec.Raw]])
    return [msgspec.msgpack.decode(record, type=types[name]) for name, record in pairs]
