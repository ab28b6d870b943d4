"""Writing a results folder so that a failure leaves the earlier results whole."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from flarewatch.data.records import RECORD_KINDS
from flarewatch.io.readers.paths import FileError
from flarewatch.io.state_file import STATE
from flarewatch.results import SUMMARY

GCN = "gcn.jsonl"
CONTRIBUTIONS = "contributions.parquet"
RECORD_FILES = (*(f"{kind}.jsonl" for kind in RECORD_KINDS.values()), GCN)

REPORT_FILES = (
    *("report.html", "report/*.html", "night.png"),
    *(f"{folder}/*.{kind}" for folder in ("fluxpoints", "stacked") for kind in ("ecsv", "fits")),
)
"""Made from earlier results, these would be taken for part of the new ones."""


@contextmanager
def draft_in(out: Path) -> Iterator[Path]:
    """A hidden folder in `out`, which is gone afterwards."""
    existed = out.exists()
    try:
        out.mkdir(parents=True, exist_ok=True)
        try:
            with tempfile.TemporaryDirectory(prefix=".draft-", dir=out) as draft:
                yield Path(draft)
        finally:
            if not existed:
                with suppress(OSError):  # which it is unless the folder is still empty
                    out.rmdir()
    except OSError as error:
        raise FileError(
            f"{out}: cannot be written: {error.strerror or error}. "
            "Give --out a folder that you may write to, with free space."
        ) from error


def record_sizes(folder: Path) -> dict[str, int]:
    paths = {name: folder / name for name in RECORD_FILES}
    return {name: path.stat().st_size if path.exists() else 0 for name, path in paths.items()}


def publish(draft: Path, out: Path, keep: Mapping[str, int] | None = None) -> None:
    """Move the draft's files into `out`.

    Args:
        keep: How many bytes of each record file stay, with the new records after them. Any more
            are from a replay that died before it moved its state in, which is the last step.
    """
    out.mkdir(exist_ok=True)
    if (out / SUMMARY).exists():
        for pattern in (*REPORT_FILES, CONTRIBUTIONS) if keep is None else REPORT_FILES:
            for stale in out.glob(pattern):
                stale.unlink()
    for path in sorted(draft.iterdir(), key=lambda path: (path.name == STATE, path.name)):
        with path.open("rb") as new:
            if keep is not None and path.name in keep:
                with (out / path.name).open("ab") as file:
                    file.truncate(keep[path.name])
                    shutil.copyfileobj(new, file)
                    file.flush()
                    os.fsync(file.fileno())
            else:
                os.fsync(new.fileno())
                path.replace(out / path.name)
