"""What `replay` prints: flares first, then detections, then the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from csea.counts import li_ma_significance
from flarewatch.data.crab import CRAB_FLUX
from flarewatch.data.messages import StreamKey
from flarewatch.data.names import one_line, stream_name
from flarewatch.data.records import RECORD_KINDS, Alert, Record, Run, Status, Window
from flarewatch.notices.wording import describe, headline, rounded, with_error

MAX_LISTED = 30
DETECTION = 5.0  # sigma

ORIGINS = {
    "catalogue": "from the catalogue; `flarewatch sources` shows it",
    "learned": "learned from this stream's own history",
    "stored": "stored",
    "configured": "configured",
}


@dataclass
class StreamTotals:
    """The sums of one stream's runs, and its episodes' alerts."""

    livetime: float = 0.0
    n_on: int = 0
    n_off: int = 0
    background: float = 0.0
    fluence: float = 0.0  # cm-2 above 1 TeV, in `flux_time` seconds
    fluence_variance: float = 0.0
    flux_time: float = 0.0
    unusable: Counter[str] = field(default_factory=Counter)
    windows: int = 0
    unreferenced_windows: int = 0
    latest: Window | None = None
    episodes: dict[str, list[Alert]] = field(default_factory=lambda: defaultdict(list))

    def add_run(self, run: Run) -> None:
        if not run.livetime:
            self.unusable[next(iter(run.quality), "no live time")] += 1
        self.livetime += run.livetime
        self.n_on += run.n_on
        self.n_off += run.n_off
        self.background += run.n_on - run.excess
        if run.flux is not None and run.flux_error is not None:
            self.fluence += run.flux * run.livetime
            self.fluence_variance += (run.flux_error * run.livetime) ** 2
            self.flux_time += run.livetime

    @property
    def flares(self) -> int:
        return sum(alerts[-1].type != "retraction" for alerts in self.episodes.values())

    @property
    def significance(self) -> float | None:
        if not self.n_off or self.background <= 0:
            return None
        return li_ma_significance(self.n_on, self.n_off, self.background / self.n_off)

    @property
    def rank(self) -> tuple[bool, bool, float]:
        return not self.flares, not self.livetime, -(self.significance or 0)

    def verdict(self) -> str:
        """After the last file no stream is observing, so its last window gives the state."""
        if self.latest is None:
            return "not analysed"
        state: str = self.latest.state
        if state in ("learning", "quiet") and not _has_reference(self.latest):
            state = "not judged, for want of a reference"
        if self.flares and state != "flaring":
            return f"{self.flares} flare{'s' * (self.flares > 1)}, at the end {state}"
        return state

    def measurement(self) -> str:
        sigma = self.significance
        if sigma is None:
            text = f"{self.n_on:,} ON events and no OFF events"
        elif sigma < DETECTION:
            return f"not detected ({sigma:.1f} sigma)"
        else:
            text = f"detected at {sigma:.1f} sigma"
        if self.flux_time:
            flux, error = self.fluence / self.flux_time, self.fluence_variance**0.5 / self.flux_time
            text += f"; mean flux {with_error(flux, error)} cm-2 s-1 above 1 TeV"
            text += f" ({rounded(flux / CRAB_FLUX)} Crab)"
        return text


class Summary:
    """The little that is printed of all the records."""

    def __init__(self) -> None:
        self.alerts: list[Alert] = []
        self._counts: Counter[type[Record]] = Counter()
        self._streams: dict[StreamKey, StreamTotals] = defaultdict(StreamTotals)

    def update(self, record: Record) -> None:
        totals = self._streams[StreamKey(record.telescope, record.target)]
        self._counts[type(record)] += 1
        if isinstance(record, Alert):
            self.alerts.append(record)
            totals.episodes[record.episode].append(record)
        elif type(record) is Run:
            totals.add_run(record)
        elif type(record) is Window:
            totals.windows += 1
            totals.unreferenced_windows += not _has_reference(record)
            totals.latest = record

    def written(self) -> str:
        counts = ((self._counts[kind], name) for kind, name in RECORD_KINDS.items())
        return ", ".join(
            f"{count:,} {name.removesuffix('s') if count == 1 else name}"
            for count, name in counts
            if count or name == "alerts"
        )

    def paragraphs(
        self, statuses: Mapping[StreamKey, Status], resumed: bool = False
    ) -> Iterator[str]:
        """With `resumed`, streams of which nothing new is known are left out."""
        keys = sorted(self._streams if resumed else {*self._streams, *statuses})
        keys.sort(key=lambda key: self._streams[key].rank)
        episodes = [alerts for key in keys for alerts in self._streams[key].episodes.values()]
        for first, *later in episodes[:MAX_LISTED]:
            news = (one_line(f"{headline(alert)}: {alert.reason}") for alert in later)
            yield "\n".join([describe(first), *news])
        if len(episodes) > MAX_LISTED:
            yield f"... and {len(episodes) - MAX_LISTED} more episodes, in alerts.jsonl"
        for key in keys[:MAX_LISTED]:
            yield _describe(key, self._streams[key], statuses.get(key))
        if len(keys) > MAX_LISTED:
            yield f"... and {len(keys) - MAX_LISTED} more streams, in summary.json"


def _has_reference(window: Window) -> bool:
    """A level that was learned from the same night is none."""
    baseline = window.baseline
    if baseline is None or window.state == "learning":
        return False
    return baseline.origin != "learned" or bool(baseline.nights)


def _describe(key: StreamKey, totals: StreamTotals, status: Status | None) -> str:
    facts, latest = {}, totals.latest
    if totals.livetime:
        facts["Signal"] = totals.measurement()
    if latest and latest.baseline and _has_reference(latest):
        facts["Baseline"] = ORIGINS[latest.baseline.origin]
        if latest.baseline.origin == "catalogue" and not latest.baseline.flux:
            facts["Baseline"] = "zero, since no TeV source is listed at this position"
        if share := totals.unreferenced_windows / totals.windows:
            facts["Baseline"] += f"; {max(share, 0.01):.0%} of the windows had none yet"
    elif latest:
        facts["Baseline"] = "none from other data, so a source that was bright throughout is missed"
    reasons = [status.reason if status else None, *(latest.quality if latest else [])]
    facts["Reason"] = "; ".join(filter(None, reasons))
    facts["Unusable"] = "; ".join(
        f"{count} run{'s' * (count > 1)}: {why}" for why, count in totals.unusable.most_common(3)
    )
    if status:
        facts["Dropped"] = ", ".join(f"{count:,} {why}" for why, count in status.dropped.items())
    heading = (
        f"{stream_name(*key)}: {totals.verdict()}; {totals.livetime / 3600:.2f} h of live time"
    )
    lines = (one_line(f"  {label + ':':<12}{text}") for label, text in facts.items() if text)
    return "\n".join([heading, *lines])
