"""What a watched folder's daemon keeps of its latest files, so that it can read them again.

A run's event types, and arrays that observe at once, come in several DL3 files that must be read
together. When one comes after the others, the daemon goes back to its state before those.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from flarewatch.config import Config
from flarewatch.data.messages import RunStart, StreamKey
from flarewatch.io.readers.paths import is_fits
from flarewatch.service.result_files import Filed
from flarewatch.service.saved import Changes

MAX_FILES = 40  # of the readings that are kept, each of which holds some snapshots


class Span(NamedTuple):
    """When a telescope took a DL3 run."""

    telescope: str
    start: float
    stop: float

    def overlaps(self, other: Span | None) -> bool:
        """Whether the reader takes the two for one run, or for two arrays at once."""
        if other is None or other.telescope != self.telescope or other.stop < self.start:
            return False
        from flarewatch.io.readers.dl3 import Run

        ours, theirs = (Run(RunStart(StreamKey(), 0, s.start), s.stop, ()) for s in (self, other))
        return ours.overlaps(theirs)


def span_of(path: Path, config: Config) -> Span | None:
    """None unless it is a DL3 event file. A broken one is reported when it is read."""
    if is_fits(path):
        from flarewatch.io.readers.dl3 import dl3_runs

        with suppress(Exception):
            for run in dl3_runs([path], config):
                if run.files[0].path == path:
                    return Span(run.heading.stream.telescope, run.heading.start, run.stop)
    return None


class Version(NamedTuple):
    """A file's name, and the digest of what it held."""

    name: bytes
    digest: bytes

    def path(self, folder: Path) -> Path:
        return folder / os.fsdecode(self.name)


class Reading(Struct):
    """Files that were read together, and all that has come of them and of the ticks after them.

    Attributes:
        undo: The changes that lead back to the state before.
    """

    files: list[Version]
    undo: Changes = field(default_factory=Changes)
    records: list[Filed] = []

    def extend(self, later: Reading) -> None:
        undo = Changes()
        undo.update(later.undo)
        undo.update(self.undo)
        self.undo = undo
        self.files += later.files
        self.records += later.records
