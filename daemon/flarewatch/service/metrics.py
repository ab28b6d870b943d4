"""What Prometheus sees. A series whose subject has gone vanishes with it."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from flarewatch.data.messages import StreamKey
from flarewatch.data.records import Alert, AlertType, Record, Run, State, Status, Window, unix_time

HEALTHY_SECONDS = 30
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
    "event_timestamp_seconds": ("clock", "Newest event time that was believed"),
    "evidence": ("evidence", "Statistic of the sequential test, in nats"),
    "evidence_threshold": ("evidence_threshold", "Evidence at which an alert is raised"),
}


class Seen(NamedTuple):
    status: Status
    heard: float  # monotonic


@dataclass(eq=False)
class Monitor:
    """The loop writes here, and the HTTP server's threads read; they never touch the engine."""

    alive_at: float = -np.inf
    partitions: int | None = None
    lag_messages: int | None = None
    lag_seconds: float | None = None
    dead_letters: int = 0
    notices_pending: int = 0
    reload_failed: bool = False
    streams: dict[StreamKey, Seen] = field(default_factory=dict)
    _windows: dict[StreamKey, tuple[Window, float]] = field(default_factory=dict)
    _published: Counter[tuple[StreamKey, str]] = field(default_factory=Counter)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def healthy(self) -> bool:
        return time.monotonic() < self.alive_at + HEALTHY_SECONDS

    def count(self, record: Record, step: float) -> None:
        stream = StreamKey(record.telescope, record.target)
        with self._lock:
            if isinstance(record, Alert):
                self._published[stream, record.type] += 1
            elif not isinstance(record, Run):
                self._published[stream, "window"] += 1
                self._windows[stream] = record, time.monotonic() + step + WINDOW_LIFE

    def collect(self) -> list[Metric]:
        with self._lock:
            streams = self.streams if self.healthy else {}
            return [*self._daemon(), *self._streams(streams), *self._latest_windows(streams)]

    def _daemon(self) -> Iterator[Metric]:
        live = {
            "partitions": (self.partitions, "Partitions that this daemon owns"),
            "lag_messages": (self.lag_messages, "Messages not yet read"),
            "lag_seconds": (self.lag_seconds, "How long the oldest of them has waited, at least"),
        }
        gauges = {
            "healthy": (self.healthy, "1 while the loop runs and reaches its input"),
            "notices_pending": (self.notices_pending, "Notices that wait for the webhook"),
            "reload_failed": (self.reload_failed, "1 if the last SIGHUP was refused"),
        }
        for name, (value, meaning) in (gauges | (live if self.healthy else {})).items():
            if value is not None:
                yield GaugeMetricFamily(f"flarewatch_{name}", meaning, float(value))
        yield CounterMetricFamily(
            "flarewatch_dead_letters", "Messages or files refused", self.dead_letters
        )

    def _streams(self, streams: dict[StreamKey, Seen]) -> Iterator[Metric]:
        state = _gauge("stream_state", "1 for the state that the stream is in", "state")
        silence = _gauge("stream_silence_seconds", "Time since its last message")
        accepted = _counter("events", "Events that entered the analysis")
        dropped = _counter("events_dropped", "Events left out", "reason")
        windows = _counter("windows", "Windows published")
        alerts = _counter("alerts", "Alerts published", "type")
        for stream, (status, heard) in streams.items():
            for name in get_args(State):
                state.add_metric([*stream, name], status.state == name)
            silence.add_metric(stream, time.monotonic() - heard)
            accepted.add_metric(stream, status.accepted)
            # A counter must start at zero for Prometheus to see its first rise.
            for reason, count in ({"late": 0} | status.dropped).items():
                dropped.add_metric([*stream, reason], count)
            windows.add_metric(stream, self._published[stream, "window"])
            for kind in get_args(AlertType):
                alerts.add_metric([*stream, kind], self._published[stream, kind])
        yield from (state, silence, accepted, dropped, windows, alerts)
        for name, (attribute, meaning) in STATUS_GAUGES.items():
            gauge = _gauge(f"stream_{name}", meaning)
            for stream, seen in streams.items():
                if (value := getattr(seen.status, attribute)) is not None:
                    gauge.add_metric(stream, value)
            yield gauge

    def _latest_windows(self, streams: dict[StreamKey, Seen]) -> Iterator[Metric]:
        windows = {
            stream: window
            for stream, (window, expiry) in self._windows.items()
            if stream in streams and time.monotonic() < expiry
        }
        for name, (meaning, read) in WINDOW_GAUGES.items():
            gauge = _gauge(f"window_{name}", f"Latest window: {meaning}")
            for stream, window in windows.items():
                if (value := read(window)) is not None and np.isfinite(value):
                    gauge.add_metric(stream, value)
            yield gauge
        spectrum = _gauge(
            "window_spectrum_ratio",
            "Latest window: share of its gamma rays in the quarter decade above this energy",
            "tev",
        )
        for stream, window in windows.items():
            for tev, share in _shares(window):
                spectrum.add_metric([*stream, tev], share)
        yield spectrum


def _shares(window: Window) -> Iterator[tuple[str, float]]:
    if window.log10_energy and window.density:
        mass = np.array(window.density) / sum(window.density)
        shares, _ = np.histogram(window.log10_energy, ENERGY_EDGES, weights=mass)
        for edge, share in zip(ENERGY_EDGES[:-1], shares, strict=True):
            yield f"{10**edge:.2g}", share


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"flarewatch_{name}", meaning, labels=[*STREAM_LABELS, *labels])


def _counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"flarewatch_{name}", meaning, labels=[*STREAM_LABELS, *labels])
