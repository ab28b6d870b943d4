"""Result records, arranged as people think of them: by target, night and episode."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from flarewatch.data.messages import StreamKey
from flarewatch.data.names import stream_name
from flarewatch.data.nights import NIGHT_GAP
from flarewatch.data.records import Alert, Run, Window, unix_time
from flarewatch.results import Results

Measured = TypeVar("Measured", bound=Window)
Published = TypeVar("Published", Window, Run, Alert)


@dataclass
class Episode:
    """One flare's alerts, and the windows published while it was open.

    It has no alerts in this folder if its target is muted, or it was announced on an earlier night.
    """

    alerts: list[Alert] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)
    open: bool = True

    @property
    def retracted(self) -> bool:
        return any(alert.type == "retraction" for alert in self.alerts)

    @property
    def start(self) -> float:
        return unix_time(self.alerts[0].onset if self.alerts else self.windows[0].stop)

    @property
    def stop(self) -> float:
        """Its last data. An `end` for want of observations comes later than that."""
        raised = (alert.time for alert in self.alerts if alert.type in ("initial", "update"))
        times = [*raised, *(window.stop for window in self.windows)]
        return unix_time(max(times)) if times else self.start


@dataclass
class Observations:
    """One stream's records in time order: all of them, or those of one night."""

    stream: StreamKey
    windows: list[Window] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)

    @property
    def name(self) -> str:
        return stream_name(*self.stream)

    @property
    def flares(self) -> list[Episode]:
        return [episode for episode in self.episodes if not episode.retracted]

    @cached_property
    def independent_windows(self) -> list[Window]:
        return without_overlap(self.windows)

    @property
    def start(self) -> float:
        """Of the data. The first windows are partial, and start before there were any."""
        first = self.windows[0]
        began = unix_time(first.stop) - first.livetime
        runs = (unix_time(run.start) for run in self.runs)
        return max(min([began, *runs]), unix_time(first.start))

    @property
    def stop(self) -> float:
        return unix_time(self.windows[-1].stop)

    @cached_property
    def nights(self) -> list["Observations"]:
        nights: list[Observations] = []
        for window in self.windows:
            if not nights or unix_time(window.stop) - nights[-1].stop > NIGHT_GAP:
                nights.append(Observations(self.stream))
            nights[-1].windows.append(window)
        runs = list(reversed(self.runs))
        for night in nights:
            while runs and unix_time(runs[-1].start) < night.stop:
                night.runs.append(runs.pop())
            begin = unix_time(night.windows[0].start)
            night.episodes = [e for e in self.episodes if e.start <= night.stop and e.stop > begin]
        return nights


def by_target(results: Results) -> list[Observations]:
    """Every stream that left a record or a status, sorted by target."""
    windows = _by_stream(sorted(results.windows, key=lambda window: window.stop))
    runs = _by_stream(sorted(results.runs, key=lambda run: run.stop))
    alerts = _by_stream(sorted(results.alerts, key=lambda alert: alert.time))
    streams = {*windows, *runs, *alerts, *results.statuses}
    return [
        Observations(key, windows[key], runs[key], _episodes(alerts[key], windows[key]))
        for key in sorted(streams, key=lambda key: (key.target, key.telescope))
    ]


def without_overlap(records: Sequence[Measured]) -> list[Measured]:
    """Those that share no event. Chosen from the last one back, they leave no data out."""
    chosen: list[Measured] = []
    for record in reversed(records):
        if not chosen or record.stop <= chosen[-1].start:
            chosen.append(record)
    return chosen[::-1]


def _by_stream(records: Iterable[Published]) -> defaultdict[StreamKey, list[Published]]:
    groups = defaultdict(list)
    for record in records:
        groups[StreamKey(record.telescope, record.target)].append(record)
    return groups


def _episodes(alerts: list[Alert], windows: list[Window]) -> list[Episode]:
    episodes: defaultdict[str, Episode] = defaultdict(Episode)
    for window in windows:
        if window.episode is not None:
            episodes[window.episode].windows.append(window)
            episodes[window.episode].open = window is windows[-1]
    for alert in alerts:
        episodes[alert.episode].alerts.append(alert)
        episodes[alert.episode].open = alert.type in ("initial", "update")
    return sorted(episodes.values(), key=lambda episode: episode.start)
