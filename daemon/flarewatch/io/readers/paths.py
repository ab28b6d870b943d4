"""From the command line's paths to a list of data files."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from flarewatch.data.errors import InputError
from flarewatch.data.records import RECORD_KINDS

FITS = {".fits", ".fit", ".fts"}
PARQUET = {".parquet", ".pq", ".parq"}
HDF5 = {".hdf5", ".h5", ".hdf"}
JSON_LINES = {".jsonl", ".ndjson"}
DELIMITED = {".csv", ".tsv", ".tab", ".ecsv"}
TABLES = PARQUET | HDF5 | JSON_LINES | DELIMITED

PAPERWORK = re.compile(r"(readme|licen[sc]e|copying)(\..*)?|_SUCCESS|.*\.(md|toml)", re.IGNORECASE)
"""What lies beside the data, and what a shell's `DIR/*` therefore passes along."""

_RECORDS = "|".join(RECORD_KINDS.values())
RESULTS = re.compile(rf"(^|/)(({_RECORDS}|gcn)\.jsonl|contributions\.parquet|fluxpoints/[^/]*)$")
"""What an earlier `replay` or `report` may have written among the data."""


class FileError(InputError):
    """An `InputError` whose message already names its file."""


Skip = Callable[[FileError], None]
"""Is told of a file that cannot be used, so that the others can be read all the same."""


@contextmanager
def skipping(skip: Skip | None) -> Iterator[None]:
    """Hand a `FileError` to `skip`; without one, raise it."""
    try:
        yield
    except FileError as error:
        if skip is None:
            raise
        skip(error)


def suffix(path: Path) -> str:
    """The format's file ending, whether or not the file is compressed."""
    return Path(re.sub(r"\.(gz|bz2|zst)$", "", path.name.lower())).suffix


def named(paths: Sequence[Path]) -> str:
    """How a message speaks of several files."""
    return f"{paths[0]}" + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")


def is_fits(path: Path) -> bool:
    return suffix(path) in FITS


@contextmanager
def naming(path: Path, *failures: type[Exception]) -> Iterator[None]:
    """Put the file's name on any complaint about it, and on its library's `failures`."""
    unreadable: tuple[type[Exception], ...] = (OSError, EOFError, *failures)
    try:
        yield
    except FileError:
        raise
    except InputError as error:
        raise FileError(f"{path}: {error}") from error
    except (FileNotFoundError, PermissionError) as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else "permission denied"
        raise FileError(f"{path}: {cause}. Check the path and its permissions.") from error
    except unreadable as error:
        raise FileError(
            f"{path}: cannot be read: {' '.join(str(error).split()).rstrip('.')}. "
            "It may be cut short, damaged or in another format; copy or export it again."
        ) from error


def find_files(paths: Iterable[Path], skip: Skip | None = None) -> list[Path]:
    """The data files in the order given, with folders searched, and with no file twice."""
    given = [Path(path) for path in paths]
    files = []
    by_size: dict[int, list[Path]] = defaultdict(list)
    found = list(chain.from_iterable(map(_data_files, given)))
    for path in found:
        with naming(path):
            size = path.stat().st_size
        with skipping(skip if len(found) > 1 else None), naming(path):
            if not size:
                raise InputError("is empty. Give a file that holds events.")
            # FITS files come in a few sizes only, and their runs are told apart by number.
            if is_fits(path) or not any(filecmp.cmp(path, seen, False) for seen in by_size[size]):
                by_size[size].append(path)
                files.append(path)
    if not files:
        raise FileError(
            f"{', '.join(map(str, given))}: no event files here. "
            "Give DL3 FITS files, or tables in CSV, Parquet, JSON lines or HDF5."
        )
    return files


def _data_files(path: Path) -> list[Path]:
    """A folder stands for its DL3 files, or if it has none, for its tables."""
    if not path.is_dir():
        return [] if PAPERWORK.fullmatch(path.name) and path.exists() else [path]
    inside = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and not RESULTS.search(file.as_posix())
    ]
    return [file for file in inside if is_fits(file)] or [
        file for file in inside if suffix(file) in TABLES
    ]
