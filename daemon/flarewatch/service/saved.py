"""The daemon's state between commits, whether it is kept in Kafka or in a file."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from flarewatch.data.messages import StreamKey
from flarewatch.data.records import RECORD_KINDS, Record
from flarewatch.io.state_file import StateFile

HEARD = "heard "

_RECORD_TYPES = {kind.encode(): record_type for record_type, kind in RECORD_KINDS.items()}


@dataclass
class SavedStream:
    """A stream as of its last commit.

    Attributes:
        heard: The wall-clock time of its last message, from which its silence is counted.
    """

    snapshot: bytes
    history: dict[str, bytes] = field(default_factory=dict)
    heard: float | None = None


SavedStreams = dict[StreamKey, SavedStream]


@dataclass
class Changes:
    """What a commit adds to the saved streams. None deletes."""

    snapshots: dict[StreamKey, bytes | None] = field(default_factory=dict)
    history: dict[tuple[StreamKey, str], bytes | None] = field(default_factory=dict)
    heard: dict[StreamKey, float | None] = field(default_factory=dict)

    @classmethod
    def between(cls, old: SavedStreams, new: SavedStreams) -> Changes:
        """Those that replace everything."""
        changes = cls(dict.fromkeys(old), heard=dict.fromkeys(old))
        changes.history = {(key, name): None for key in old for name in old[key].history}
        for key, stream in new.items():
            changes.snapshots[key], changes.heard[key] = stream.snapshot, stream.heard
            changes.history |= {(key, name): chunk for name, chunk in stream.history.items()}
        return changes

    def undoing(self, streams: SavedStreams) -> Changes:
        """Those that lead back to these streams, once these changes are applied to them."""
        undo = Changes()
        for key, snapshot in self.snapshots.items():
            before = streams.get(key)
            undo.snapshots[key] = before.snapshot if before else None
            undo.heard[key] = before.heard if before else None
            if before and snapshot is None:
                undo.history |= {(key, name): chunk for name, chunk in before.history.items()}
        for key, name in self.history:
            undo.history[key, name] = streams[key].history.get(name) if key in streams else None
        return undo

    def update(self, later: Changes) -> None:
        self.snapshots |= later.snapshots
        self.history |= later.history
        self.heard |= later.heard

    def apply(self, streams: SavedStreams) -> None:
        for key, snapshot in self.snapshots.items():
            if snapshot is None:
                streams.pop(key, None)
            else:
                history = streams[key].history if key in streams else {}
                streams[key] = SavedStream(snapshot, history, self.heard.get(key))
        for (key, name), chunk in self.history.items():
            if key in streams and chunk is None:
                streams[key].history.pop(name, None)
            elif key in streams and chunk is not None:
                streams[key].history[name] = chunk


def read_streams(file: StateFile) -> SavedStreams:
    notes = file.notes()
    streams = {key: SavedStream(snapshot, history) for key, snapshot, history in file.streams()}
    for key, stream in streams.items():
        if heard := notes.get(_heard_note(key)):
            stream.heard = float(heard)
    return streams


def write_changes(file: StateFile, changes: Changes, notes: dict[str, bytes | None]) -> None:
    history = [(key, name, chunk) for (key, name), chunk in changes.history.items()]
    heard = {
        _heard_note(key): None if time is None else repr(time).encode()
        for key, time in changes.heard.items()
    }
    file.write(changes.snapshots, history, notes | heard)


def _heard_note(key: StreamKey) -> str:
    return HEARD + msgspec.json.encode(key).decode()


def pack_records(records: Iterable[Record]) -> list[bytes]:
    """Files and webhooks cannot take part in a commit, so its records are saved with the state.

    A successor, which cannot know whether they were delivered, delivers them again.
    """
    return [RECORD_KINDS[type(r)].encode() + b" " + msgspec.json.encode(r) for r in records]


def unpack_records(packed: Iterable[bytes]) -> list[Record]:
    parts = (each.partition(b" ") for each in packed)
    return [msgspec.json.decode(text, type=_RECORD_TYPES[kind]) for kind, _, text in parts]
