"""The streams' snapshots and history in one SQLite file, which `replay` and the daemon share."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey

STATE = "state.sqlite"
FORMAT_VERSION = 2

SCHEMA = (
    "CREATE TABLE snapshots (telescope, target, data, UNIQUE (telescope, target))",
    "CREATE TABLE history (telescope, target, name, data, UNIQUE (telescope, target, name))",
    "CREATE TABLE notes (name UNIQUE, data)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class StoredStream(NamedTuple):
    """The arguments of `Engine.restore`, and the key that they were stored under."""

    key: StreamKey
    snapshot: bytes
    history: dict[str, bytes]


class StateFile:
    """Stored streams, and notes in which the writer keeps how far it has come.

    Each call is one transaction, so a reader never sees half of a change.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def streams(self) -> list[StoredStream]:
        """In the order in which they were first written."""
        with self._transaction("ro") as db:
            rows = db.execute("SELECT * FROM snapshots ORDER BY rowid")
            streams = {(a, b): StoredStream(StreamKey(a, b), data, {}) for a, b, data in rows}
            for telescope, target, name, data in db.execute("SELECT * FROM history ORDER BY name"):
                if (telescope, target) in streams:
                    streams[telescope, target].history[name] = data
        return list(streams.values())

    def notes(self) -> dict[str, bytes]:
        with self._transaction("ro") as db:
            return dict(db.execute("SELECT * FROM notes"))

    def write(
        self,
        snapshots: Mapping[StreamKey, bytes | None],
        history: Iterable[tuple[StreamKey, str, bytes | None]] = (),
        notes: Mapping[str, bytes | None] | None = None,
    ) -> None:
        """Creates the file if need be. None deletes; for a snapshot, with its stream's history."""
        upsert = "ON CONFLICT DO UPDATE SET data = excluded.data"
        with self._transaction("rwc") as db:
            chunks = ((*key, name, data) for key, name, data in history)
            db.executemany(f"INSERT INTO history VALUES (?, ?, ?, ?) {upsert}", chunks)
            rows = ((*key, data) for key, data in snapshots.items())
            db.executemany(f"INSERT INTO snapshots VALUES (?, ?, ?) {upsert}", rows)
            db.executemany(f"INSERT INTO notes VALUES (?, ?) {upsert}", (notes or {}).items())
            gone = (key for key, data in snapshots.items() if data is None)
            db.executemany("DELETE FROM history WHERE telescope = ? AND target = ?", gone)
            for table in ("snapshots", "history", "notes"):
                db.execute(f"DELETE FROM {table} WHERE data IS NULL")

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        address = f"file://{quote(bytes(self.path.absolute()))}?mode={mode}"
        try:
            with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as db, db:
                db.execute("BEGIN" if mode == "ro" else "BEGIN IMMEDIATE")
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version > FORMAT_VERSION:
                    raise InputError(f"{self.path}: is of a later release. Upgrade Flarewatch.")
                if not version and mode != "ro":
                    for statement in SCHEMA:
                        db.execute(statement)
                yield db
        except sqlite3.Error as error:
            raise InputError(
                f"{self.path}: cannot be {'read' if mode == 'ro' else 'written'}: {error}. "
                "Check its permissions and the free space; if it is damaged, restore it."
            ) from error
