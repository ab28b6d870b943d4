"""Files in, messages out. Each format's library is imported only when such a file turns up."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from flarewatch.config import Config
from flarewatch.data.messages import Message
from flarewatch.io.readers.paths import FileError, find_files, is_fits
from flarewatch.io.readers.streams import Streams
from flarewatch.io.readers.timeline import Piece, in_time_order


def read_messages(
    paths: Iterable[Path], config: Config, features: Sequence[str] = ()
) -> Iterator[Message]:
    """The runs and events of any mix of files and folders, each stream in time order.

    Of a table's columns, only the standard ones and `features` are read.
    """
    files = find_files(paths)
    pieces: list[Piece] = []
    streams = Streams()
    with ExitStack() as resources:
        if fits_files := [path for path in files if is_fits(path)]:
            from flarewatch.io.readers.dl3 import dl3_pieces

            pieces += dl3_pieces(fits_files, config, streams)
        if tables := [path for path in files if not is_fits(path)]:
            from flarewatch.io.readers.tables import table_pieces

            pieces += table_pieces(tables, config, features, streams, resources)
        if not pieces:
            raise FileError(f"{files[0]}: has no EVENTS table. Give the runs' event files.")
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
