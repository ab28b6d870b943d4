"""Running the engine over recorded messages, into a results folder."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import msgspec

from flarewatch.data.messages import Message, StreamKey
from flarewatch.data.records import RECORD_KINDS, Alert, Record
from flarewatch.engine import Engine
from flarewatch.engine.reference import Baseline
from flarewatch.io.baselines import write_baselines
from flarewatch.notices.gcn import gcn_notice
from flarewatch.results import SUMMARY, encode_summary
from flarewatch.workflows.replay_folder import CONTRIBUTIONS, GCN, draft_in, publish, record_sizes
from flarewatch.workflows.replay_pass import Replay
from flarewatch.workflows.replay_resume import BASELINES, Past, save_state

INCOMPLETE = "incomplete"
"""Where results that lack a file go, if they would otherwise replace earlier ones."""


def replay(
    messages: Iterable[Message],
    engine: Engine,
    out: Path,
    on_record: Callable[[Record], None] | None = None,
    *,
    stored: Mapping[StreamKey, Baseline] | None = None,
    past: Past | None = None,
    contributions: bool = False,
    jobs: int = 1,
) -> Path:
    """Earlier results in `out` change only once the last message has gone through.

    Args:
        stored: Baselines to write out beside the learned ones.
        past: To carry on from. If that is in `out` itself, the new records follow the old.
        contributions: Also write each event's contribution; the engine must keep its events.
        jobs: How many processes may work at once.

    Returns:
        The folder that was written: `out`, or its subfolder `INCOMPLETE`.
    """
    keep = past.sizes if past and past.lies_in(out) else None
    analysis = Replay(messages, engine, past, 1 if contributions else jobs)
    with draft_in(out) as draft:
        for record in _written(analysis, draft, engine if contributions else None):
            if on_record is not None:
                on_record(record)
        (draft / SUMMARY).write_bytes(encode_summary(analysis.statuses()))
        baselines = {**(stored or {}), **engine.learned_baselines()}
        write_baselines(draft / BASELINES, dict(sorted(baselines.items())))
        sizes = {name: n + (keep or {}).get(name, 0) for name, n in record_sizes(draft).items()}
        save_state(draft, engine, analysis.history, sizes, analysis.read)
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
