"""What `replay` prints: flares first, then detections, then the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from flarewatch.data.messages import StreamKey
from flarewatch.data.names import one_line, stream_name
from flarewatch.data.records import RECORD_KINDS, Alert, Night, Record, Run, Status, Window
from flarewatch.notices.wording import brightness, describe, headline, level, live_time
from flarewatch.report.sources import DETECTION, combined
from flarewatch.report.summary import baseline_text, counted
from flarewatch.results import current_nights

MAX_LISTED = 30

FEW_STREAMS = 3
"""Up to so many are all described in full. Of more, one without a signal gets a line."""


@dataclass
class StreamSummary:
    """One stream's nights and episodes, and how its windows were judged."""

    key: StreamKey
    nights: list[Night] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)  # only until there is a night's record
    unusable: Counter[str] = field(default_factory=Counter)
    has_reference: Counter[bool] = field(default_factory=Counter)
    latest: Window | None = None
    episodes: dict[str, list[Alert]] = field(default_factory=lambda: defaultdict(list))

    def update(self, record: Record) -> None:
        match record:
            case Alert():
                self.episodes[record.episode].append(record)
            case Night():
                self.nights.append(record)
            case Run() if not record.livetime:
                self.unusable[record.note or "no live time"] += 1
            case Run():
                self.runs += [] if self.nights else [record]
            case Window():
                self.has_reference[_has_reference(record)] += 1
                self.latest = record

    @cached_property
    def total(self) -> Window | None:
        records = [night for night in current_nights(self.nights) if night.livetime] or self.runs
        return combined(records) if records else None

    @property
    def flares(self) -> int:
        return sum(alerts[-1].type != "retraction" for alerts in self.episodes.values())

    @property
    def significance(self) -> float:
        return (self.total.significance if self.total else None) or 0.0

    @property
    def rank(self) -> tuple[bool, bool, float, StreamKey]:
        return not self.flares, self.total is None, -self.significance, self.key

    def heading(self) -> str:
        """After the last file no stream is observing, so its last window gives the state."""
        state = "not analysed"
        if (latest := self.latest) is not None:
            unjudged = latest.state in ("learning", "quiet") and not _has_reference(latest)
            state = "not judged, for want of a reference" if unjudged else latest.state
        if self.flares and state != "flaring":
            state = f"{counted(self.flares, 'flare')}, at the end {state}"
        watched = live_time(self.total.livetime if self.total else 0)
        return f"{stream_name(*self.key)}: {state}; {watched} of live time"

    def signal(self) -> str:
        if (total := self.total) is None:
            return ""
        if total.significance is None:
            return f"no OFF events; on average {level(total)}"
        verdict = "detected at" if total.significance >= DETECTION else "not detected,"
        return f"{verdict} {total.significance:.1f} sigma; on average {level(total)}"

    def reference(self) -> str:
        if self.latest is None:
            return ""
        if not _has_reference(self.latest):
            return "none from other data, so a source that was bright throughout is missed"
        share = self.has_reference[False] / self.has_reference.total()
        lacking = f"; {max(share, 0.01):.0%} of the windows had none yet" if share else ""
        return baseline_text(self.latest.baseline) + lacking

    def paragraph(self, status: Status | None) -> str:
        reasons = [status.reason if status else None, *(self.latest.quality if self.latest else [])]
        dropped = status.dropped if status else {}
        facts = {
            "Signal": self.signal(),
            "Baseline": self.reference(),
            "Reason": "; ".join(dict.fromkeys(filter(None, reasons))),
            "Unusable": self._unusable(),
            "Dropped": ", ".join(f"{count:,} {why}" for why, count in dropped.items()),
        }
        lines = (one_line(f"  {label + ':':<12}{text}") for label, text in facts.items() if text)
        return "\n".join([self.heading(), *lines])

    def line(self, status: Status | None) -> str:
        problem = self._unusable() or (status.reason if status else None)
        return one_line("; ".join(filter(None, [self.heading(), self.signal(), problem])))

    def _unusable(self) -> str:
        return "; ".join(f"{counted(n, 'run')}: {why}" for why, n in self.unusable.most_common(3))


class Summary:
    """The little that is printed of all the records."""

    def __init__(self) -> None:
        self.alerts: list[Alert] = []
        self._counts: Counter[type[Record]] = Counter()
        self._streams: dict[StreamKey, StreamSummary] = {}

    def update(self, record: Record) -> None:
        self._counts[type(record)] += 1
        self._stream(StreamKey(record.telescope, record.target)).update(record)
        if isinstance(record, Alert):
            self.alerts.append(record)

    def written(self) -> str:
        counts = ((self._counts[kind], name[:-1]) for kind, name in RECORD_KINDS.items())
        return ", ".join(counted(count, name) for count, name in counts if count or name == "alert")

    def paragraphs(
        self, statuses: Mapping[StreamKey, Status], resumed: bool = False
    ) -> Iterator[str]:
        """With `resumed`, streams of which nothing new is known are left out."""
        keys = list(self._streams) if resumed else {*self._streams, *statuses}
        streams = sorted(map(self._stream, keys), key=lambda stream: stream.rank)
        episodes = [alerts for stream in streams for alerts in stream.episodes.values()]
        for first, *later in episodes[:MAX_LISTED]:
            yield "\n".join([describe(first), *map(_news, later)])
        if len(episodes) > MAX_LISTED:
            yield f"... and {len(episodes) - MAX_LISTED} more episodes, in alerts.jsonl"
        lines = []
        for stream in streams[:MAX_LISTED]:
            if stream.flares or stream.significance >= DETECTION or len(streams) <= FEW_STREAMS:
                yield stream.paragraph(statuses.get(stream.key))
            else:
                lines.append(stream.line(statuses.get(stream.key)))
        if len(streams) > MAX_LISTED:
            lines.append(f"... and {len(streams) - MAX_LISTED} more streams, in summary.json")
        if lines:
            yield "\n".join(lines)

    def _stream(self, key: StreamKey) -> StreamSummary:
        return self._streams.get(key) or self._streams.setdefault(key, StreamSummary(key))


def _has_reference(window: Window) -> bool:
    """A level that was learned from the same night is none."""
    baseline = window.baseline
    if baseline is None or window.state == "learning":
        return False
    return baseline.origin != "learned" or bool(baseline.nights)


def _news(alert: Alert) -> str:
    measured = alert.type != "retraction" and alert.livetime > 0
    return f"{headline(alert)}\n  {one_line(brightness(alert) if measured else alert.reason)}"
