"""GADF DL3: event lists with a reconstructed energy and direction, and each run's response."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from flarewatch.config import Config
from flarewatch.data.messages import Message
from flarewatch.io.readers.dl3.identity import Run, identify_runs
from flarewatch.io.readers.dl3.index import find_runs
from flarewatch.io.readers.dl3.run import read_run
from flarewatch.io.readers.paths import Skip, skipping
from flarewatch.io.readers.streams import Streams
from flarewatch.io.readers.timeline import Piece

__all__ = ["Run", "dl3_pieces", "dl3_runs", "read_run"]


def dl3_runs(paths: Sequence[Path], config: Config, skip: Skip | None = None) -> list[Run]:
    """Each run once, however many of the files hold it. `read_run` loads one."""
    return identify_runs(find_runs(paths, skip), config, skip)


def dl3_pieces(
    runs: Sequence[Run], config: Config, streams: Streams, skip: Skip | None = None
) -> list[Piece]:
    def load(run: Run) -> list[Message]:
        with skipping(skip):
            messages = read_run(run, config)
            return [replace(each, stream=streams.spelling(each.stream)) for each in messages]
        return []

    return [Piece(run.heading.start, partial(load, run)) for run in runs]
