"""Result records, arranged as people think of them: by target, night and episode."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from flarewatch.data.messages import UNKNOWN, StreamKey
from flarewatch.data.names import stream_name
from flarewatch.data.nights import NIGHT_GAP, evening
from flarewatch.data.records import Alert, Night, Run, SkyMap, Window, unix_time
from flarewatch.engine.spectra import without_bad_data
from flarewatch.results import Results, current_nights


@dataclass(eq=False)
class Episode:
    """One high state's alerts, and the windows and runs that were published while it was open.

    It has no alerts if its target is muted, or if they are in other results.
    """

    id: str
    alerts: list[Alert] = field(default_factory=list)
    records: list[Window] = field(default_factory=list)
    ended: bool = False
    dropped: bool = False  # by a reset of its stream, of which no alert tells

    @property
    def open(self) -> bool:
        return not (self.ended or self.dropped)

    @property
    def retracted(self) -> bool:
        return any(alert.type == "retraction" for alert in self.alerts)

    @cached_property
    def start(self) -> float:
        return unix_time(self.alerts[0].onset if self.alerts else self.records[0].stop)

    @cached_property
    def stop(self) -> float:
        """Its last data. A night's summary, or an end for want of observations, comes later."""
        raised = [a for a in self.alerts if a.type in ("initial", "update") and a.news != "night"]
        times = [*(alert.time for alert in raised), *(record.stop for record in self.records)]
        return unix_time(max(times)) if times else self.start


@dataclass
class Observations:
    """One stream's records in time order: all of them, or those of one night.

    `maps` are those that show its source, whichever stream they were made for.
    """

    stream: StreamKey
    windows: list[Window] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    night_records: list[Night] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)
    maps: list[SkyMap] = field(default_factory=list)

    @property
    def name(self) -> str:
        return stream_name(*self.stream)

    @property
    def target_name(self) -> str:
        return stream_name(UNKNOWN, self.stream.target)

    @property
    def flares(self) -> list[Episode]:
        return [episode for episode in self.episodes if not episode.retracted]

    @cached_property
    def independent_windows(self) -> list[Window]:
        return without_overlap(self.windows)

    @cached_property
    def start(self) -> float:
        """Of the data. The first windows are partial, and start before there were any."""
        starts = [unix_time(run.start) for run in (*self.runs, *self.night_records)]
        return min(starts + [unix_time(w.stop) - w.livetime for w in self.windows[:1]])

    @cached_property
    def stop(self) -> float:
        last = (*self.windows[-1:], *self.runs[-1:], *self.night_records[-1:])
        return unix_time(max(record.stop for record in last))

    @property
    def date(self) -> str:
        """Of a night's evening."""
        if self.night_records:
            return self.night_records[0].night
        return evening(self.start)

    @cached_property
    def nights(self) -> list[Observations]:
        """Those with live time. Each holds the episodes that reach into it."""
        starts = self._night_starts()
        nights = [Observations(self.stream) for _ in starts]

        def night_at(time: str) -> Observations:
            return nights[max(bisect_right(starts, unix_time(time)) - 1, 0)]

        if nights:
            for window in self.windows:
                night_at(window.stop).windows.append(window)
            for run in self.runs:
                if run.livetime:
                    night_at(run.stop).runs.append(run)
            for record in self.night_records:
                if record.livetime:
                    night_at(record.stop).night_records.append(record)
        for night in nights:
            night.episodes = [e for e in self.episodes if night.overlaps(e.start, e.stop)]
        if nights:
            for sky in self.maps:
                if (night := night_at(sky.stop)).overlaps(
                    unix_time(sky.start), unix_time(sky.stop)
                ):
                    night.maps.append(sky)
        return nights

    def overlaps(self, start: float, stop: float) -> bool:
        return start <= self.stop and stop >= self.start

    def _night_starts(self) -> list[float]:
        """The time of each night's first record."""
        whole = [r for r in (*self.runs, *self.night_records) if r.livetime]
        spans = [(r.start, r.stop) for r in whole] + [(w.stop, w.stop) for w in self.windows]
        starts, latest = [], -float("inf")
        for start, stop in sorted(spans):
            if unix_time(start) - latest > NIGHT_GAP:
                starts.append(unix_time(start))
            latest = max(latest, unix_time(stop))
        return starts


def by_target(results: Results) -> list[Observations]:
    """Every stream that left a record or a status, sorted by target."""
    windows, runs = _by_stream(results.windows), _by_stream(results.runs)
    nights, alerts = _by_stream(results.nights), _by_stream(results.alerts)
    maps = defaultdict(list)
    for sky in results.maps:
        for key in streams_of(sky):
            maps[key].append(sky)
    streams = {*windows, *runs, *nights, *alerts, *results.statuses}
    return [
        arrange(key, windows[key], runs[key], nights[key], alerts[key], maps[key])
        for key in sorted(streams, key=lambda key: (key.target, key.telescope))
    ]


def arrange(
    stream: StreamKey,
    windows: Iterable[Window],
    runs: Iterable[Run],
    nights: Iterable[Night],
    alerts: Iterable[Alert],
    maps: Iterable[SkyMap] = (),
) -> Observations:
    """From one stream's records, as they were published."""
    target = Observations(stream, _in_order(windows), without_bad_data(_in_order(runs)))
    target.night_records = _in_order(current_nights(nights))
    target.maps = sorted(maps, key=lambda sky: sky.stop)
    measured = sorted([*target.runs, *target.windows], key=lambda record: record.stop)
    target.episodes = _episodes(sorted(alerts, key=lambda alert: alert.time), measured)
    return target


def streams_of(record: Window | Alert | SkyMap) -> set[StreamKey]:
    """Its own stream, and for a map also those of the other sources in it."""
    others = [source.target for source in record.sources] if isinstance(record, SkyMap) else []
    return {StreamKey(record.telescope, target) for target in (record.target, *others)}


def without_overlap[Measured: Window](records: Sequence[Measured]) -> list[Measured]:
    """Those that share no event. Chosen from the last one back, they leave no data out."""
    chosen: list[Measured] = []
    for record in reversed(records):
        if not chosen or record.stop <= chosen[-1].start:
            chosen.append(record)
    return chosen[::-1]


def _in_order[Measured: Window](records: Iterable[Measured]) -> list[Measured]:
    """A record that was written twice counts once."""
    return sorted({record.id: record for record in records}.values(), key=lambda r: r.stop)


def _by_stream[Published: (Window, Run, Night, Alert)](
    records: Iterable[Published],
) -> defaultdict[StreamKey, list[Published]]:
    groups = defaultdict(list)
    for record in records:
        groups[StreamKey(record.telescope, record.target)].append(record)
    return groups


def _episodes(alerts: list[Alert], records: list[Window]) -> list[Episode]:
    episodes: dict[str, Episode] = {}
    for record in records:
        if record.episode is not None:
            episode = episodes.setdefault(record.episode, Episode(record.episode))
            episode.records.append(record)
            episode.ended = record is not records[-1]
    for alert in alerts:
        episodes.setdefault(alert.episode, Episode(alert.episode)).alerts.append(alert)
    for episode in episodes.values():
        if episode.alerts:
            episode.ended = any(alert.type in ("end", "retraction") for alert in episode.alerts)
    return sorted(episodes.values(), key=lambda episode: episode.start)
