"""Running the engine over recorded messages, into a results folder."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from flarewatch.data.errors import InputError
from flarewatch.data.messages import Message, StreamKey
from flarewatch.data.records import RECORD_KINDS, Alert, Record
from flarewatch.engine import Engine
from flarewatch.engine.reference import Baseline
from flarewatch.io.baselines import write_baselines
from flarewatch.io.readers.paths import FileError
from flarewatch.notices.gcn import gcn_notice
from flarewatch.results import SUMMARY, encode_summary

BASELINES = "learned-baselines.json"
CONTRIBUTIONS = "contributions.parquet"

DERIVED = (
    CONTRIBUTIONS,
    "report.html",
    "report/*.html",
    "night.png",
    "fluxpoints/*.ecsv",
    "fluxpoints/*.fits",
)
"""Made from earlier results, these would be taken for part of the new ones."""


def replay(
    messages: Iterable[Message],
    engine: Engine,
    out: Path,
    on_record: Callable[[Record], None] | None = None,
    *,
    stored: Mapping[StreamKey, Baseline] | None = None,
    contributions: bool = False,
) -> None:
    """Earlier results in `out` are replaced only once the last message has gone through.

    Args:
        stored: Baselines to carry on beside the learned ones, so that one night leads to the next.
        contributions: Also write each event's contribution; the engine must keep its events.
    """
    encoder = msgspec.json.Encoder()
    with _draft_of(out) as draft, ExitStack() as files:
        lines = {
            name: files.enter_context((draft / f"{name}.jsonl").open("wb"))
            for name in (*RECORD_KINDS.values(), "gcn")
        }
        if contributions:
            from flarewatch.io.contributions import contribution_file

            write_contributions = files.enter_context(contribution_file(draft / CONTRIBUTIONS))

        def write(records: list[Record]) -> None:
            for record in records:
                lines[RECORD_KINDS[type(record)]].write(encoder.encode(record) + b"\n")
                if isinstance(record, Alert):
                    notice = gcn_notice(record, "archival", created=record.time)
                    lines["gcn"].write(encoder.encode(notice) + b"\n")
                if on_record is not None:
                    on_record(record)
            if contributions:
                write_contributions(engine.take_contributions())

        for message in messages:
            write(engine.process(message))
        write(engine.finish())
        if not engine.streams:
            raise InputError("there are no events to replay. Give files that hold some.")
        statuses = {key: engine.status(key) for key in engine.streams}
        (draft / SUMMARY).write_bytes(encode_summary(statuses))
        write_baselines(draft / BASELINES, {**(stored or {}), **engine.learned_baselines()})


@contextmanager
def _draft_of(out: Path) -> Iterator[Path]:
    """A hidden folder whose files move into `out` if the block succeeds."""
    existed = out.exists()
    try:
        out.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=out))
        try:
            yield draft
            written = sorted(draft.iterdir())
            for path in written:
                with path.open("rb") as file:
                    os.fsync(file.fileno())
            if (out / SUMMARY).exists():
                for stale in [path for pattern in DERIVED for path in out.glob(pattern)]:
                    stale.unlink()
            for path in written:
                path.replace(out / path.name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            if not existed:
                with suppress(OSError):  # which it is unless the folder is still empty
                    out.rmdir()
    except OSError as error:
        raise FileError(
            f"{out}: cannot be written: {error.strerror or error}. "
            "Give --out a folder that you may write to, with free space."
        ) from error
