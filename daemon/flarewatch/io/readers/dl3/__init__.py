"""GADF DL3: event lists with a reconstructed energy and direction, and each run's response."""

from collections.abc import Hashable, Sequence
from functools import partial
from pathlib import Path

from flarewatch.config import Config
from flarewatch.io.readers.dl3.index import find_runs
from flarewatch.io.readers.dl3.run import read_run, start_time
from flarewatch.io.readers.streams import Streams
from flarewatch.io.readers.timeline import Piece


def dl3_pieces(paths: Sequence[Path], config: Config, streams: Streams) -> list[Piece]:
    """One piece for each run, however many of the files hold it."""
    pieces: dict[Hashable, Piece] = {}
    for files in find_runs(paths):
        start = start_time(files, config)
        run = (start, *(files.header.get(key) for key in ("TELESCOP", "OBS_ID")))
        pieces.setdefault(run, Piece(start, partial(read_run, files, config, streams)))
    return list(pieces.values())
