"""Listing, resetting, backing up and restoring a daemon's streams, on Kafka or in a folder."""

import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from flarewatch.config import Config
from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.data.names import one_line
from flarewatch.data.records import iso_time
from flarewatch.engine import Engine
from flarewatch.io.files import replacing
from flarewatch.io.state_file import STATE, StateFile
from flarewatch.service.commands import Command
from flarewatch.service.folder_state import COMMANDS, FILE, FolderState
from flarewatch.service.kafka import stored as kafka
from flarewatch.service.problems import Problems
from flarewatch.service.saved import Changes, SavedStreams, read_streams, write_changes
from flarewatch.service.setup import Setup, load_setup
from flarewatch.service.supervisor import Supervisor, identities

HEADINGS = ("Telescope", "Target", "State", "Last event", "Events", "Nights", "Episode")


def list_streams(path: Path) -> Iterator[tuple[str, ...]]:
    """One row for each stream, as of its last commit."""
    setup = load_setup(path)
    saved = _loaded(setup, _read(setup.config)[0])
    for key in sorted(saved.engine.streams):
        if status := saved.status(key):
            last = iso_time(status.clock) if status.clock else ""
            counts = status.accepted, len(saved.saved[key].history)
            row = (*key, status.state, last, *map(str, counts), status.episode or "")
            yield tuple(map(one_line, row))


def send(path: Path, kind: type[Command], stream: StreamKey) -> StreamKey:
    """Put a command into the input. Returns the stream's name as the daemon spells it."""
    config, *_ = setup = load_setup(path)
    engine = _loaded(setup, _read(config)[0]).engine
    key = stream if stream in engine.streams else engine.stream_of(stream)
    if key not in engine.streams:
        raise InputError(f"{'/'.join(stream)}: no such stream. See `flarewatch streams list`.")
    command = kind(**key._asdict())
    if config.watch is None or config.output is None:
        kafka.send_command(config.kafka, command)
    else:
        with replacing(config.output / COMMANDS / f"{time.time_ns()}.json") as draft:
            draft.write_bytes(msgspec.json.encode(command))
    return key


def back_up(path: Path, backup: Path) -> int:
    """Safe beside a running daemon. Returns the number of streams."""
    setup = load_setup(path)
    streams, notes = _read(setup.config)
    if not streams:
        raise InputError(f"{path}: this daemon has no saved streams, so {backup} is left alone.")
    with replacing(backup) as draft:
        write_changes(StateFile(draft), Changes.between({}, streams), dict(notes))
    return len(_loaded(setup, streams).engine.streams)


def restore(path: Path, backup: Path) -> int:
    """Replace a stopped daemon's state. Returns the number of streams."""
    config, *_ = setup = load_setup(path)
    file = StateFile(backup / STATE if backup.is_dir() else backup)
    streams, notes = read_streams(file), file.notes()
    count = _count_sound(setup, streams, f"{file.path}: nothing was restored.")
    if config.watch is None or config.output is None:
        kafka.replace_state(config.kafka, streams, notes)
    else:
        config.output.mkdir(parents=True, exist_ok=True)
        with FolderState(config.output).locked() as state:
            state.replace(streams, {n: note for n, note in notes.items() if n.startswith(FILE)})
    return count


def count_saved(setup: Setup) -> int:
    """The daemon's saved streams. Raises `InputError` if one of them does not open."""
    return _count_sound(setup, _read(setup.config)[0], "Take a backup before the next start.")


def _count_sound(setup: Setup, streams: SavedStreams, remark: str) -> int:
    trial = _loaded(setup, streams)
    if damage := trial.problems.present.get("engine_error"):
        raise InputError(f"{remark} {damage}")
    return len(trial.engine.streams)


def _read(config: Config) -> tuple[SavedStreams, dict[str, bytes]]:
    """The streams, and notes of how much input they have seen."""
    if config.watch is None or config.output is None:
        return kafka.read_state(config.kafka)
    state = FolderState(config.output)
    return state.load()[0], state.file_notes()


def _loaded(setup: Setup, streams: SavedStreams) -> Supervisor:
    supervisor = Supervisor(Engine(*setup), Problems(), identities(setup.config), lambda _: False)
    supervisor.load(streams)
    return supervisor
