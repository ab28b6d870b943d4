"""What Prometheus sees. A series whose subject has gone vanishes with it."""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from typing import get_args

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from flarewatch.data.messages import StreamKey
from flarewatch.data.records import (
    Alert,
    AlertType,
    Night,
    Record,
    SkyMap,
    State,
    Status,
    Window,
    unix_time,
)
from flarewatch.service.problems import Kind, Problems

HEALTHY_SECONDS = 30
MAX_STREAMS_SHOWN = 1000  # those with an episode, and then those with the most events
SCRAPE_PATIENCE = 2.5  # seconds; Prometheus gives up after its scrape interval
ITEMS_BETWEEN_PAUSES = 100
WINDOW_LIFE = 600  # seconds for which a window is shown, beyond its step
ENERGY_EDGES = np.arange(-6, 9) / 4  # log10(E / TeV)
STREAM_LABELS = ("telescope", "target")

WINDOW_GAUGES: dict[str, tuple[str, Callable[[Window], float | None]]] = {
    "stop_timestamp_seconds": ("Its end, in event time", lambda w: unix_time(w.stop)),
    "livetime_seconds": ("Its live time", lambda w: w.livetime),
    "excess_hertz": ("Excess events per live second", lambda w: w.excess / (w.livetime or np.nan)),
    "baseline_hertz": ("Excess rate of the baseline", lambda w: getattr(w.baseline, "rate", None)),
    "significance": ("Li & Ma significance", lambda w: w.significance),
    "flux": ("Flux above 1 TeV, in cm-2 s-1", lambda w: w.flux),
    "flux_error": ("Standard error of the flux", lambda w: w.flux_error),
    "index": ("Power-law index", lambda w: w.index),
    "emd": ("Earth mover's distance to the previous window, in log10 E", lambda w: w.emd),
    "ks": ("Kolmogorov-Smirnov distance to the previous window", lambda w: w.ks),
    "emd_p": ("p-value of the earth mover's distance", lambda w: w.emd_p),
    "ks_p": ("p-value of the Kolmogorov-Smirnov distance", lambda w: w.ks_p),
}
STATUS_GAUGES = {
    "in_run": ("in_run", "1 between a run's start and stop messages"),
    "event_timestamp_seconds": ("clock", "Newest event time that was accepted"),
    "evidence": ("evidence", "Statistic of the sequential test, in nats"),
    "evidence_threshold": ("evidence_threshold", "Evidence at which an alert is raised"),
}
NIGHT_GAUGES: dict[str, tuple[str, Callable[[Night], float | None]]] = {
    "stop_timestamp_seconds": ("Its end, in event time", lambda n: unix_time(n.stop)),
    "livetime_seconds": ("Its live time", lambda n: n.livetime),
    "significance": ("Li & Ma significance", lambda n: n.significance),
    "flux": ("Flux above 1 TeV, in cm-2 s-1", lambda n: n.flux),
    "flux_error": ("Standard error of the flux", lambda n: n.flux_error),
}


class GivingWay[T](list[T]):
    """A list whose reader pauses while the daemon's loop works, up to a monotonic `deadline`.

    A scrape of 1,000 streams holds Python's lock for half a second, which an alert would wait.
    """

    def __init__(self, items: Iterable[T], resting: threading.Event, deadline: float) -> None:
        super().__init__(items)
        self._resting, self._deadline = resting, deadline

    def __iter__(self) -> Iterator[T]:
        for number, item in enumerate(super().__iter__(), 1):
            if not number % ITEMS_BETWEEN_PAUSES:
                self._resting.wait(max(0, self._deadline - time.monotonic()))
            yield item


@dataclass(eq=False)
class Series:
    """One stream's values.

    Attributes:
        heard: The monotonic time of its last message; None for a source in another's field.
        inherited: The counts that it was restored with. Prometheus takes any fall of a counter
            for a restart from zero, so counters start there and never fall.
    """

    status: Status | None = None
    heard: float | None = None
    inherited: Counter[str | None] = field(default_factory=Counter)
    events: Counter[str | None] = field(default_factory=Counter)  # by the reason for dropping them
    published: Counter[str] = field(default_factory=Counter)
    window: Window | None = None
    window_expiry: float = 0.0
    night: Night | None = None
    map_peak: float | None = None


@dataclass(eq=False)
class Monitor:
    """The loop writes here, and the HTTP server's threads read; they never touch the engine.

    Attributes:
        version: Rises whenever the live page has something new to show.
    """

    alive_at: float = -np.inf
    partitions: int | None = None
    lag_messages: int | None = None
    lag_seconds: float | None = None
    free_bytes: int | None = None
    dead_letters: int = 0
    notices_pending: int = 0
    reload_failed: bool = False
    version: int = 0
    problems: Problems = field(default_factory=Problems)
    statuses: Mapping[StreamKey, Status] = field(default_factory=dict)
    _series: dict[StreamKey, Series] = field(default_factory=lambda: defaultdict(Series))
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _resting: threading.Event = field(default_factory=threading.Event)

    @contextmanager
    def resting(self) -> Iterator[None]:
        """The loop waits for input in here, so this is the time for scrapes."""
        self._resting.set()
        try:
            yield
        finally:
            self._resting.clear()

    @property
    def healthy(self) -> bool:
        """Whether the loop turns, reaches its input and can commit."""
        turning = time.monotonic() < self.alive_at + HEALTHY_SECONDS
        return turning and "commit" not in self.problems.present

    def inherit(self, stream: StreamKey, status: Status) -> None:
        with self._lock:
            self._series[stream].inherited = _event_counts(status)

    def show(self, statuses: Mapping[StreamKey, Status], heard: Mapping[StreamKey, float]) -> None:
        """Streams that are not among these lose their series."""
        with self._lock:
            self.statuses = statuses
            for stream in self._series.keys() - statuses.keys():
                del self._series[stream]
            for stream, status in statuses.items():
                series = self._series[stream]
                series.status, series.heard = status, heard.get(stream)
                series.events |= _event_counts(status) - series.inherited

    def count(self, records: Iterable[Record], step: float) -> None:
        with self._lock:
            for record in records:
                series = self._series[StreamKey(record.telescope, record.target)]
                if isinstance(record, Alert):
                    series.published[record.type] += 1
                    series.published["find"] += (
                        record.type == "initial" and "field" in record.triggers
                    )
                elif isinstance(record, Night):
                    series.night = record
                elif type(record) is Window:
                    series.published["window"] += 1
                    series.window = record
                    series.window_expiry = time.monotonic() + step + WINDOW_LIFE
                elif isinstance(record, SkyMap) and record.alert is None:
                    values = [x for row in record.significance for x in row if x is not None]
                    series.map_peak = max(values, default=None)

    def collect(self) -> list[Metric]:
        with self._lock:
            known = [(key, copy(s), s.status) for key, s in self._series.items() if s.status]
        if len(known) > MAX_STREAMS_SHOWN:
            known.sort(key=lambda each: (each[2].episode is None, -each[2].accepted))
        when = self._resting, time.monotonic() + SCRAPE_PATIENCE
        shown = GivingWay(known[:MAX_STREAMS_SHOWN] if self.healthy else [], *when)
        families = [*self._daemon(), *_streams(shown), *_latest_records(shown)]
        for family in families:
            family.samples = GivingWay(family.samples, *when)
        return families

    def _daemon(self) -> Iterator[Metric]:
        live = {
            "partitions": (self.partitions, "Partitions that this daemon owns"),
            "streams": (len(self.statuses), "Streams on this daemon"),
            "lag_messages": (self.lag_messages, "Messages not yet read"),
            "lag_seconds": (self.lag_seconds, "How long the oldest of them has waited, at least"),
        }
        gauges = {
            "healthy": (self.healthy, "1 while the loop runs, reaches its input and commits"),
            "notices_pending": (self.notices_pending, "Notices that wait for the webhook"),
            "reload_failed": (self.reload_failed, "1 if the last SIGHUP was refused"),
            "output_free_bytes": (self.free_bytes, "Free space for the result files"),
        }
        for name, (value, meaning) in (gauges | (live if self.healthy else {})).items():
            if value is not None:
                yield GaugeMetricFamily(f"flarewatch_{name}", meaning, float(value))
        yield CounterMetricFamily(
            "flarewatch_dead_letters", "Messages or files refused", self.dead_letters
        )
        present = GaugeMetricFamily("flarewatch_problem", "1 while it lasts", labels=["kind"])
        total = CounterMetricFamily("flarewatch_problems", "Problems so far", labels=["kind"])
        for kind in get_args(Kind):
            present.add_metric([kind], kind in self.problems.present)
            total.add_metric([kind], self.problems.counts[kind])
        yield from (present, total)


Shown = list[tuple[StreamKey, Series, Status]]


def _event_counts(status: Status) -> Counter[str | None]:
    counts: Counter[str | None] = Counter(status.dropped)
    counts[None] = status.accepted
    return counts


def _streams(shown: Shown) -> Iterator[Metric]:
    state = _gauge("stream_state", "1 for the state that the stream is in", "state")
    silence = _gauge("stream_silence_seconds", "Time since its last message")
    accepted = _counter("events", "Events that entered the analysis")
    dropped = _counter("events_dropped", "Events left out", "reason")
    windows = _counter("windows", "Windows published")
    alerts = _counter("alerts", "Alerts published", "type")
    finds = _counter("finds", "Episodes that the blind search opened")
    for stream, series, status in shown:
        for name in get_args(State):
            state.add_metric([*stream, name], status.state == name)
        if series.heard is not None:
            silence.add_metric(stream, time.monotonic() - series.heard)
        # A counter must start at zero for Prometheus to see its first rise.
        for reason, count in ({None: 0, "late": 0} | series.events).items():
            if reason is None:
                accepted.add_metric(stream, count)
            else:
                dropped.add_metric([*stream, reason], count)
        windows.add_metric(stream, series.published["window"])
        for kind in get_args(AlertType):
            alerts.add_metric([*stream, kind], series.published[kind])
        if series.published["find"]:
            finds.add_metric(stream, series.published["find"])
    yield from (state, silence, accepted, dropped, windows, alerts, finds)
    episodes = {stream: float(status.episode is not None) for stream, _, status in shown}
    yield _gauge_of("stream_in_episode", "1 while an episode is open, also by day", episodes)
    for name, (attribute, meaning) in STATUS_GAUGES.items():
        values = {stream: getattr(status, attribute) for stream, _, status in shown}
        yield _gauge_of(f"stream_{name}", meaning, values)


def _latest_records(shown: Shown) -> Iterator[Metric]:
    now = time.monotonic()
    windows = {key: s.window for key, s, _ in shown if s.window and now < s.window_expiry}
    for name, (meaning, read) in WINDOW_GAUGES.items():
        values = {stream: read(window) for stream, window in windows.items()}
        yield _gauge_of(f"window_{name}", f"Latest window: {meaning}", values)
    for name, (meaning, of_night) in NIGHT_GAUGES.items():
        values = {stream: of_night(s.night) for stream, s, _ in shown if s.night}
        yield _gauge_of(f"night_{name}", f"Latest night: {meaning}", values)
    peaks = {stream: series.map_peak for stream, series, _ in shown}
    yield _gauge_of("field_peak_significance", "Highest value in the latest run's map", peaks)
    spectrum = _gauge(
        "window_spectrum_ratio",
        "Latest window: share of its gamma rays in the quarter decade above this energy",
        "tev",
    )
    for stream, _, _ in shown:
        for tev, share in _shares(windows[stream]) if stream in windows else ():
            spectrum.add_metric([*stream, tev], share)
    yield spectrum


def _gauge_of(name: str, meaning: str, values: Mapping[StreamKey, float | None]) -> Metric:
    """What is unknown has no series."""
    gauge = _gauge(name, meaning)
    for stream, value in values.items():
        if value is not None and math.isfinite(value):
            gauge.add_metric(stream, value)
    return gauge


def _shares(window: Window) -> Iterator[tuple[str, float]]:
    if window.log10_energy and window.density and sum(window.density) > 0:
        mass = np.array(window.density) / sum(window.density)
        shares, _ = np.histogram(window.log10_energy, ENERGY_EDGES, weights=mass)
        for edge, share in zip(ENERGY_EDGES[:-1], shares, strict=True):
            yield f"{10**edge:.2g}", share


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"flarewatch_{name}", meaning, labels=[*STREAM_LABELS, *labels])


def _counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"flarewatch_{name}", meaning, labels=[*STREAM_LABELS, *labels])
