"""Each night's result files, in a folder named for the date of its evening."""

import os
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import msgspec

from flarewatch.data.errors import InputError
from flarewatch.data.records import RECORD_KINDS, Alert, Record, unix_time
from flarewatch.engine import Engine
from flarewatch.io.files import replacing
from flarewatch.results import SUMMARY, encode_summary


class _Identified(msgspec.Struct):
    id: str


def night_of(time: float) -> str:
    """Nights change at noon in the host's time zone."""
    return date.fromtimestamp(time - 12 * 3600).isoformat()


def keep(output: Path, records: Sequence[Record], engine: Engine, again: bool) -> None:
    """Append the records; with `again`, only those that are not there yet."""
    nights = defaultdict(list)
    for record in records:
        time = record.onset if isinstance(record, Alert) else record.stop
        nights[night_of(unix_time(time))].append(record)
    for night, its_records in nights.items():
        for record_type, kind in RECORD_KINDS.items():
            of_kind = [record for record in its_records if type(record) is record_type]
            _append(output / night / f"{kind}.jsonl", of_kind, again)
    if nights and not again:
        statuses = {stream: engine.status(stream) for stream in engine.streams}
        for night in nights:
            its = {key: s for key, s in statuses.items() if s.clock and night_of(s.clock) == night}
            with replacing(output / night / SUMMARY) as draft:
                draft.write_bytes(encode_summary(its))


def _append(path: Path, records: Sequence[Record], again: bool) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        if not records:
            return
        if again:
            present = _mend(path)
            records = [record for record in records if record.id not in present]
        size = path.stat().st_size
        try:
            with path.open("ab") as file:
                file.write(msgspec.json.Encoder().encode_lines(records))
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            os.truncate(path, size)
            raise
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written: {error.strerror}. "
            "Check the folder and its free space; the records follow at the next start."
        ) from error


def _mend(path: Path) -> set[str]:
    """Cut off a line that a crash left unfinished, and return the ids of the others."""
    ids = set()
    with path.open("r+b") as file:
        for line in file:
            if not line.endswith(b"\n"):
                file.truncate(file.tell() - len(line))
            elif line.strip():
                try:
                    ids.add(msgspec.json.decode(line, type=_Identified).id)
                except msgspec.DecodeError as error:
                    raise InputError(f"{path}: {error}. Remove the damaged line.") from error
    return ids
