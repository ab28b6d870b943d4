"""Joining a DL3 file in a watched folder to the files of its run that have been read before."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import dropwhile
from pathlib import Path

from flarewatch.data.errors import InputError
from flarewatch.data.messages import Message
from flarewatch.data.records import Record
from flarewatch.service.core import Service
from flarewatch.service.folder_state import Fingerprint, FolderState
from flarewatch.service.readings import MAX_FILES, Reading, Version

log = logging.getLogger(__name__)


def digest_of(path: Path) -> bytes:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").digest()


def analyse(
    files: Mapping[bytes, Fingerprint],
    service: Service,
    state: FolderState,
    read: Callable[[Sequence[Path]], Iterator[Message]],
) -> tuple[Reading, list[Record]]:
    """New files, with the others of their runs and all that have come since those.

    Raises `InputError` without any effect. Otherwise commit straight afterwards.
    """
    supervisor, folder = service.supervisor, service.config.watch
    assert folder is not None and service.outputs.files is not None
    numbers, again = _to_repeat(files, state, folder)
    earlier = Reading([])
    for number in numbers:
        earlier.extend(state.readings[number])
    versions = [*again, *(Version(name, file.digest) for name, file in files.items())]
    redo = earlier.undo.undoing(supervisor.saved)
    supervisor.rewind(earlier.undo)
    try:
        records = service.process_all(read([version.path(folder) for version in versions]))
    except InputError:
        supervisor.rewind(redo)
        raise
    if numbers:
        log.info("Reading %d file(s) again with %s", len(again), versions[-1].path(folder))
        state.add(earlier.undo)
        state.drop(numbers)
        # What ticks have closed in other streams stays true.
        touched = {key for group in supervisor.unsaved.values() for key in group.keys}
        others = supervisor.saved.keys() - touched
        service.outputs.files.withdraw({r for r in earlier.records if r.stream not in others})
    return Reading(versions), records


def _to_repeat(
    files: Mapping[bytes, Fingerprint], state: FolderState, folder: Path
) -> tuple[list[int], list[Version]]:
    """The readings to undo, and those of their files that no new version replaces."""
    partners = {version for file in files.values() for version in state.read_during(file.span)}
    replaced = {version for version in partners if version.name in files}
    numbers = list(
        dropwhile(lambda n: partners.isdisjoint(state.readings[n].files), state.readings)
    )
    again = [each for n in numbers for each in state.readings[n].files if each not in replaced]
    present = (v.path(folder).exists() and digest_of(v.path(folder)) == v.digest for v in again)
    if partners - replaced <= set(again) and all(present):
        return numbers, again
    if partners == replaced:  # only a new version, which then counts as late data
        return [], []
    raise InputError(
        f"its run was read without it, from {min(partners - replaced).path(folder)}, and cannot be "
        f"read again: a command or over {MAX_FILES} files have come since, or one of those is "
        "gone. Give `replay` all of the run's files."
    )
