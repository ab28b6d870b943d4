"""What one replay leaves for the next: the streams' state and history."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from flarewatch.data.catalogue import known_sources
from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.engine import Engine
from flarewatch.engine.reference import Baseline
from flarewatch.io.baselines import read_baselines
from flarewatch.io.readers.paths import naming
from flarewatch.io.state_file import STATE, StateFile, StoredStream
from flarewatch.workflows.replay_folder import record_sizes

BASELINES = "learned-baselines.json"
FORMAT_1_STATE = "state.msgpack"
REPLAY_NOTE = "replay"

History = dict[StreamKey, dict[str, bytes]]


class _Note(msgspec.Struct, forbid_unknown_fields=True):
    sizes: dict[str, int]
    read: list[str]


class _Format1(msgspec.Struct):
    snapshots: list[tuple[StreamKey, bytes]]


@dataclass(frozen=True)
class Past:
    """Where a replay starts from.

    Attributes:
        baselines: Of results without a state, as release 0.1.0 wrote them.
        sizes: Of the record files that the state accounts for. None unless a replay wrote them.
        read_before: The labels of the tables and runs that the state accounts for.
    """

    path: Path
    streams: list[StoredStream] = field(default_factory=list)
    baselines: dict[StreamKey, Baseline] = field(default_factory=dict)
    sizes: dict[str, int] | None = None
    read_before: frozenset[str] = frozenset()

    @classmethod
    def read(cls, path: Path) -> Past:
        """From a replay's results, the `output` of a daemon that watches a folder, or a backup."""
        if (state := StateFile(path if path.is_file() else path / STATE)).path.exists():
            if REPLAY_NOTE not in (notes := state.notes()):
                return cls(path, state.streams())
            with naming(state.path, msgspec.DecodeError):
                note = msgspec.json.decode(notes[REPLAY_NOTE], type=_Note)
            present = record_sizes(state.path.parent)
            sizes = {name: min(size, note.sizes.get(name, 0)) for name, size in present.items()}
            return cls(path, state.streams(), sizes=sizes, read_before=frozenset(note.read))
        if (path / FORMAT_1_STATE).exists():
            with naming(path / FORMAT_1_STATE, msgspec.DecodeError):
                saved = msgspec.msgpack.decode((path / FORMAT_1_STATE).read_bytes(), type=_Format1)
            return cls(path, [StoredStream(*stream, {}) for stream in saved.snapshots])
        if (path / BASELINES).exists():
            # They may have been learned in a flare, so a published spectrum is the safer start.
            baselines = {
                key: baseline
                for key, baseline in read_baselines(path / BASELINES).items()
                if baseline.kind != "area" or not _has_published_spectrum(key.target)
            }
            return cls(path, baselines=baselines, sizes=record_sizes(path))
        raise InputError(
            f"{path}: has no {STATE} to carry on from. Give the results of a replay; "
            "of a daemon on Kafka, give the file that `flarewatch backup` writes."
        )

    def lies_in(self, folder: Path) -> bool:
        return self.path.resolve() in (folder.resolve(), folder.resolve() / STATE)

    def restore(self, engine: Engine) -> History:
        with naming(self.path):
            return {engine.restore(s.snapshot, s.history): dict(s.history) for s in self.streams}


def belongs_to_daemon(folder: Path) -> bool:
    """Whether results in this folder would take the place of a daemon's state."""
    if (folder / STATE).is_file():
        with suppress(InputError):  # A damaged one is no loss.
            return REPLAY_NOTE not in StateFile(folder / STATE).notes()
    return (folder / FORMAT_1_STATE).exists()


def update_history(history: History, engine: Engine) -> None:
    """This comes before any snapshot, which holds what has not been taken."""
    for key, name, chunk in engine.take_history():
        if chunk is None:
            history.get(key, {}).pop(name, None)
        else:
            history.setdefault(key, {})[name] = chunk


def save_state(
    folder: Path, engine: Engine, history: History, sizes: dict[str, int], read: Iterable[str]
) -> None:
    update_history(history, engine)
    keys = sorted(engine.stored_keys)
    StateFile(folder / STATE).write(
        {key: engine.snapshot(key) for key in keys},
        [(key, *chunk) for key in keys for chunk in sorted(history.get(key, {}).items())],
        {REPLAY_NOTE: msgspec.json.encode(_Note(sizes, sorted(read)))},
    )


def _has_published_spectrum(target: str) -> bool:
    source = known_sources().named(target)
    return source is not None and source.spectrum is not None
