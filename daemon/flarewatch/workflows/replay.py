"""Running the engine over recorded messages, into a results folder."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import msgspec
from threadpoolctl import threadpool_limits

from flarewatch.data.errors import InputError
from flarewatch.data.messages import Events, Message, RunStart, RunStop, StreamKey
from flarewatch.data.names import stream_name
from flarewatch.data.records import RECORD_KINDS, Alert, Record, Status
from flarewatch.engine import Engine
from flarewatch.engine.reference import Baseline
from flarewatch.io.baselines import write_baselines
from flarewatch.notices.gcn import gcn_notice
from flarewatch.results import SUMMARY, encode_summary
from flarewatch.workflows.replay_folder import CONTRIBUTIONS, GCN, draft_in, publish, record_sizes
from flarewatch.workflows.replay_input import Archive, NoDataError
from flarewatch.workflows.replay_resume import BASELINES, Past, save_state

INCOMPLETE = "incomplete"
"""Where results that lack a file go, if they would otherwise replace earlier ones."""


class Replay:
    """One pass of the engine over some messages.

    Of an `Archive`, only the selected targets' records come out, and a run that the engine
    refuses joins the files that were passed over.
    """

    def __init__(self, messages: Iterable[Message], engine: Engine) -> None:
        self._messages, self._engine = messages, engine
        self._archive = messages if isinstance(messages, Archive) else None
        self._open_runs: dict[StreamKey, int] = {}
        self._accepted_events = False

    def __iter__(self) -> Iterator[list[Record]]:
        """The records of each message in turn, and at last those of the input's end."""
        empty = True
        with threadpool_limits(1):  # The matrices are too small to gain from threads.
            for message in self._messages:
                empty = False
                yield self._selected(self._process(message))
            yield self._selected(self._engine.finish())
        if empty or not self.statuses() or not (self.complete or self._accepted_events):
            raise NoDataError("there are no events to replay. Give files that hold some.")

    @property
    def complete(self) -> bool:
        return self._archive is None or not self._archive.skipped

    def statuses(self) -> dict[StreamKey, Status]:
        engine = self._engine
        return {key: engine.status(key) for key in engine.streams if self._wanted(key.target)}

    def _process(self, message: Message) -> list[Record]:
        key = message.stream
        try:
            records = self._engine.process(message)
        except InputError as error:
            if self._archive is None or key not in self._open_runs:
                raise
            refusal = f"run {self._open_runs[key]} of {stream_name(*key)}: {error}"
            if refusal not in map(str, self._archive.skipped):
                self._archive.skipped.append(InputError(refusal))
            return []
        if isinstance(message, RunStart):
            self._open_runs[key] = message.run
        elif isinstance(message, RunStop):
            self._open_runs.pop(key, None)
        elif isinstance(message, Events) and len(message):
            self._accepted_events = True
        return records

    def _wanted(self, target: str) -> bool:
        return self._archive is None or self._archive.selection.has_target(target)

    def _selected(self, records: list[Record]) -> list[Record]:
        return [record for record in records if self._wanted(record.target)]


def replay(
    messages: Iterable[Message],
    engine: Engine,
    out: Path,
    on_record: Callable[[Record], None] | None = None,
    *,
    stored: Mapping[StreamKey, Baseline] | None = None,
    past: Past | None = None,
    contributions: bool = False,
) -> Path:
    """Earlier results in `out` change only once the last message has gone through.

    Args:
        stored: Baselines to write out beside the learned ones.
        past: To carry on from. If that is in `out` itself, the new records follow the old.
        contributions: Also write each event's contribution; the engine must keep its events.

    Returns:
        The folder that was written: `out`, or its subfolder `INCOMPLETE`.
    """
    history = past.restore(engine) if past else []
    keep = past.sizes if past and past.lies_in(out) else None
    analysis = Replay(messages, engine)
    with draft_in(out) as draft:
        for record in _written(analysis, draft, engine if contributions else None):
            if on_record is not None:
                on_record(record)
        (draft / SUMMARY).write_bytes(encode_summary(analysis.statuses()))
        write_baselines(draft / BASELINES, {**(stored or {}), **engine.learned_baselines()})
        sizes = {name: n + (keep or {}).get(name, 0) for name, n in record_sizes(draft).items()}
        save_state(draft, engine, history, sizes)
        if not analysis.complete and keep is None and any(record_sizes(out).values()):
            out /= INCOMPLETE
        publish(draft, out, keep)
    return out


def _written(analysis: Replay, folder: Path, contributor: Engine | None) -> Iterator[Record]:
    """Each record, once it is in its file."""
    encoder = msgspec.json.Encoder()
    with ExitStack() as files:
        gcn = files.enter_context((folder / GCN).open("wb"))
        lines = {
            kind: files.enter_context((folder / f"{name}.jsonl").open("wb"))
            for kind, name in RECORD_KINDS.items()
        }
        if contributor:
            from flarewatch.io.contributions import contribution_file

            write_contributions = files.enter_context(contribution_file(folder / CONTRIBUTIONS))
        for records in analysis:
            for record in records:
                lines[type(record)].write(encoder.encode(record) + b"\n")
                if isinstance(record, Alert):
                    notice = gcn_notice(record, "archival", created=record.time)
                    gcn.write(encoder.encode(notice) + b"\n")
                yield record
            if contributor:
                write_contributions(contributor.take_contributions())
