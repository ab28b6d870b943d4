"""Result records, arranged as people think of them: by target, night and episode."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from flarewatch.messages import StreamKey
from flarewatch.notices.wording import stream_name
from flarewatch.records import Alert, Record, Run, Window, unix_time
from flarewatch.results import Results

DAYLIGHT = 6 * 3600
"""A gap of this many seconds parts two nights."""

Measured = TypeVar("Measured", bound=Window)


@dataclass
class Episode:
    """One flare's alerts in order, and the windows published while it was open."""

    alerts: list[Alert]
    windows: list[Window]

    @property
    def retracted(self) -> bool:
        return self.alerts[-1].type == "retraction"

    @property
    def open(self) -> bool:
        return self.alerts[-1].type in ("initial", "update")

    @property
    def start(self) -> float:
        return min(unix_time(alert.onset) for alert in self.alerts)

    @property
    def stop(self) -> float:
        """Its last data. An `end` for want of observations comes later than that."""
        return unix_time(max([self.alerts[0].time, *(window.stop for window in self.windows)]))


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
            if not nights or unix_time(window.stop) - nights[-1].stop > DAYLIGHT:
                nights.append(Observations(self.stream))
            nights[-1].windows.append(window)
        runs = list(reversed(self.runs))
        for night in nights:
            while runs and unix_time(runs[-1].start) < night.stop:
                night.runs.append(runs.pop())
            begin = unix_time(night.windows[0].start)
            night.episodes = [e for e in self.episodes if e.start < night.stop and e.stop > begin]
        return nights


def by_target(results: Results) -> list[Observations]:
    """Every stream that left a record or a status, sorted by target."""
    windows, runs, alerts = map(_by_stream, (results.windows, results.runs, results.alerts))
    streams = {*windows, *runs, *alerts, *results.statuses}
    return [
        Observations(
            stream,
            sorted(windows[stream], key=lambda window: window.stop),
            sorted(runs[stream], key=lambda run: run.stop),
            _episodes(alerts[stream], windows[stream]),
        )
        for stream in sorted(streams, key=lambda stream: (stream.target, stream.telescope))
    ]


def without_overlap(records: Sequence[Measured]) -> list[Measured]:
    """Those that share no event. Chosen from the last one back, they leave no data out."""
    chosen: list[Measured] = []
    for record in reversed(records):
        if not chosen or record.stop <= chosen[-1].start:
            chosen.append(record)
    return chosen[::-1]


def _by_stream(records: Iterable[Record]) -> defaultdict[StreamKey, list]:  # type: ignore[type-arg]
    groups = defaultdict(list)
    for record in records:
        groups[StreamKey(record.telescope, record.target)].append(record)
    return groups


def _episodes(alerts: list[Alert], windows: list[Window]) -> list[Episode]:
    episodes: dict[str, Episode] = {}
    for alert in sorted(alerts, key=lambda alert: alert.time):
        episodes.setdefault(alert.episode, Episode([], [])).alerts.append(alert)
    for window in windows:
        if window.episode in episodes:
            episodes[window.episode].windows.append(window)
    return list(episodes.values())
