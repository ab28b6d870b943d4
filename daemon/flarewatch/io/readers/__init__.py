"""Files in, messages out. Each format's library is imported only when such a file turns up."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from flarewatch.config import Config
from flarewatch.data.messages import Message, RunStart
from flarewatch.io.readers.paths import FileError, Skip, find_files, is_fits, skipping
from flarewatch.io.readers.streams import Streams
from flarewatch.io.readers.timeline import Piece, in_time_order


def read_messages(
    paths: Iterable[Path],
    config: Config,
    features: Sequence[str] = (),
    skip: Skip | None = None,
    wanted: Callable[[RunStart], bool] | None = None,
) -> Iterator[Message]:
    """The runs and events of any mix of files and folders, each stream in time order.

    Args:
        features: The columns of a table that are read besides the standard ones.
        skip: Is told of each file that cannot be used. Without it, such a file raises `FileError`.
        wanted: Tells from its header whether a DL3 run is to be read.
    """
    files = find_files(paths, skip)
    pieces: list[Piece] = []
    streams = Streams()
    with ExitStack() as resources:
        if fits_files := [path for path in files if is_fits(path)]:
            from flarewatch.io.readers.dl3 import dl3_pieces, dl3_runs

            runs = dl3_runs(fits_files, config, skip)
            if not runs and len(fits_files) == len(files):
                with skipping(skip):
                    raise FileError(f"{files[0]}: has no EVENTS table. Give the runs' event files.")
            runs = [run for run in runs if wanted is None or wanted(run.heading)]
            pieces += dl3_pieces(runs, config, streams, skip)
        if tables := [path for path in files if not is_fits(path)]:
            from flarewatch.io.readers.tables import table_pieces

            pieces += table_pieces(tables, config, features, streams, resources, skip)
        streams.settled = True
        yield from in_time_order(pieces)


def read_columns(
    paths: Iterable[Path], config: Config, names: Sequence[str] | None = None
) -> dict[str, NDArray[Any]]:
    """Whole tables in memory: numbers as floats, with NaN where empty, and the rest as text.

    Columns keep the file's names and units. Those that the configuration or a preset maps
    appear under their standard names too, in Unix seconds, TeV and degrees. With `names`, only
    these and the standard columns are read.
    """
    from flarewatch.io.readers.tables import whole_tables

    return whole_tables(find_files(paths), config, names)
