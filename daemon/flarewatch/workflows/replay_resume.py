"""What one replay leaves for the next: the streams' state and history."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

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
SIZES = "record sizes"


class _Format1(msgspec.Struct):
    snapshots: list[tuple[StreamKey, bytes]]


@dataclass(frozen=True)
class Past:
    """Where a replay starts from.

    Attributes:
        baselines: Of results without a state, as release 0.1.0 wrote them.
        sizes: Of the record files that the state accounts for. None unless a replay wrote them.
    """

    path: Path
    streams: list[StoredStream] = field(default_factory=list)
    baselines: dict[StreamKey, Baseline] = field(default_factory=dict)
    sizes: dict[str, int] | None = None

    @classmethod
    def read(cls, path: Path) -> "Past":
        """From a replay's results, the `output` of a daemon that watches a folder, or a backup."""
        if (state := StateFile(path if path.is_file() else path / STATE)).path.exists():
            sizes = None
            if noted := state.notes().get(SIZES):
                present = record_sizes(state.path.parent)
                sizes = {k: min(n, present[k]) for k, n in msgspec.json.decode(noted).items()}
            return cls(path, state.streams(), sizes=sizes)
        if (path / FORMAT_1_STATE).exists():
            with naming(path / FORMAT_1_STATE, msgspec.DecodeError):
                saved = msgspec.msgpack.decode((path / FORMAT_1_STATE).read_bytes(), type=_Format1)
            return cls(path, [StoredStream(*stream, {}) for stream in saved.snapshots])
        if (path / BASELINES).exists():
            return cls(path, baselines=read_baselines(path / BASELINES), sizes=record_sizes(path))
        raise InputError(
            f"{path}: has no {STATE} to carry on from. Give the results of a replay; "
            "of a daemon on Kafka, give the file that `flarewatch backup` writes."
        )

    def lies_in(self, folder: Path) -> bool:
        return self.path.resolve() in (folder.resolve(), folder.resolve() / STATE)

    def restore(self, engine: Engine) -> list[tuple[StreamKey, str, bytes | None]]:
        """Returns the history, under the keys that the engine now gives its streams."""
        history: list[tuple[StreamKey, str, bytes | None]] = []
        with naming(self.path):
            for stream in self.streams:
                key = engine.restore(stream.snapshot, stream.history)
                history += [(key, name, chunk) for name, chunk in stream.history.items()]
        return history


def save_state(
    folder: Path,
    engine: Engine,
    history: list[tuple[StreamKey, str, bytes | None]],
    sizes: dict[str, int],
) -> None:
    history = history + engine.take_history()  # before the snapshots, which hold what is not taken
    snapshots = {key: engine.snapshot(key) for key in engine.stored_keys}
    StateFile(folder / STATE).write(snapshots, history, {SIZES: msgspec.json.encode(sizes)})
