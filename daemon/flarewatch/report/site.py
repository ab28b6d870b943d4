"""What all pages share: the sources, the names of their pages, and their pictures."""

import hashlib
import re
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
from matplotlib.figure import Figure

from flarewatch.data.messages import StreamKey
from flarewatch.data.nights import DAY
from flarewatch.data.records import Status, iso_time
from flarewatch.io.observations import Episode, Observations
from flarewatch.report import figures
from flarewatch.report.figures.spectra import peak_and_quiet
from flarewatch.report.reading import ResultsReader
from flarewatch.report.sources import Source, best_map, group_by_source, source_identity

Size = Literal["full", "large", "wide", "square"]

FORGOTTEN_AFTER = DAY
"""An open episode of a stream that the engine does not know is over after so many seconds."""

NIGHTS_KEPT = 32
"""So many nights stay in memory with their curves, for the figures that their pages ask for."""


@dataclass(frozen=True)
class Picture:
    """A figure that is yet to be drawn.

    Attributes:
        subject: What it shows, in a form that is safe in a file name.
        digest: Of its data, so that a file of its name is always up to date.
    """

    subject: str
    digest: str
    description: str
    size: Size
    draw: Callable[[], Figure]

    @property
    def name(self) -> str:
        return f"{self.subject}-{self.digest}.png"


class Site:
    """The sources in some results, in the order of their interest.

    Attributes:
        drawn: The pages of the nights that have one, with figures. None if all have.
    """

    def __init__(self, results: Path) -> None:
        self.reader = ResultsReader(results)
        self.sources: list[Source] = []
        self.statuses: Mapping[StreamKey, Status] = {}
        self.drawn: Container[str] | None = None
        self._by_identity: dict[str, Source] = {}
        self._whole: dict[str, tuple[Observations, Observations, str]] = {}

    def update(self, statuses: Mapping[StreamKey, Status] | None = None) -> None:
        """Read what is new. A source that has not changed keeps all that was worked out for it.

        Args:
            statuses: The engine's, in place of those in the results.
        """
        self.reader.update()
        self.statuses = self.reader.statuses if statuses is None else statuses
        now = max((status.clock or 0 for status in self.statuses.values()), default=0)
        for key, stream in self.reader.streams.items():
            for episode in stream.episodes:
                episode.dropped = _dropped(episode, self.statuses.get(key), now)
        earlier, self._by_identity = self._by_identity, {}
        for identity, streams in group_by_source(self.reader.streams.values()).items():
            old = earlier.get(identity)
            same = old and list(map(id, old.streams)) == list(map(id, streams))
            self._by_identity[identity] = old if old and same else Source(streams)
        self.sources = sorted(self._by_identity.values(), key=lambda source: source.rank)

    def source_of(self, stream: StreamKey) -> Source:
        return self._by_identity[source_identity(stream.target)]

    def is_drawn(self, night: Observations) -> bool:
        return self.drawn is None or night_path(night) in self.drawn

    def whole(self, night: Observations) -> Observations:
        """The night with its windows, curves and maps."""
        return self._load(night)[0]

    def night_picture(self, night: Observations) -> Picture:
        text = f"Light curve, spectra and conditions of {night.name} on {night.date}"
        return self._of_night(night, "panels", text, "full", figures.night_figure)

    def light_curve(self, night: Observations) -> Picture:
        text = f"Light curve of {night.name} on {night.date}"
        return self._of_night(night, "curve", text, "wide", figures.light_curve_figure)

    def spectrum(self, night: Observations) -> list[Picture]:
        """None if the night has too few gamma rays."""
        if not peak_and_quiet(self.whole(night)):
            return []
        text = f"Spectrum of {night.name} on {night.date}"
        return [self._of_night(night, "spectrum", text, "square", figures.spectrum_figure)]

    def sky(self, night: Observations, episode: Episode | None = None) -> list[Picture]:
        """The significance map and the theta-squared plot; none for events without directions."""
        return self._sky(self.whole(night), episode, night_path(night))

    def first_sky(self, stream: Observations, episode: Episode) -> list[Picture]:
        """The same for an episode so new that it has no window, and so no night."""
        maps = self.reader.maps_of(stream.stream, episode.id)
        return self._sky(Observations(stream.stream, maps=maps), episode, episode.id)

    def long_term(self, source: Source, size: Size = "wide") -> list[Picture]:
        """None if there is only one night."""
        if len(source.nights) < 2:
            return []
        totals = [entry.total for entry in source.nights]
        spans = [(episode.start, episode.stop, episode.retracted) for episode, _ in source.episodes]
        subject = f"nights-{_hash(source.name)}"
        text = f"Light curve of {source.name} by night"
        return [
            Picture(
                subject, digest(totals, spans), text, size, lambda: figures.long_term_figure(source)
            )
        ]

    def _sky(self, night: Observations, episode: Episode | None, place: str) -> list[Picture]:
        if (found := best_map(night, episode)) is None:
            return []
        sky, source = found
        subject = _hash((place, sky.episode))
        return [
            Picture(
                f"map-{subject}",
                digest(sky),
                f"Significance map around {night.name}",
                "square",
                lambda: figures.sky_map_figure(sky),
            ),
            Picture(
                f"theta-{subject}",
                digest(sky.start, sky.stop, source),
                f"Theta-squared plot of {night.name}",
                "square",
                lambda: figures.theta_squared_figure(sky, source),
            ),
        ]

    def _of_night(
        self,
        night: Observations,
        kind: str,
        description: str,
        size: Size,
        draw: Callable[[Observations], Figure],
    ) -> Picture:
        whole, its_digest = self._load(night)
        subject = f"{kind}-{_hash(night_path(night))}"
        return Picture(subject, its_digest, description, size, lambda: draw(whole))

    def _load(self, night: Observations) -> tuple[Observations, str]:
        path = night_path(night)
        kept = self._whole.pop(path, None)
        if kept is None or kept[0] is not night:
            whole = self.reader.whole(night)
            episodes = [
                (max(e.start, night.start), min(e.stop, night.stop), e.retracted, _told(e, night))
                for e in night.episodes
            ]
            kept = night, whole, digest(whole.windows, whole.runs, whole.night_records, episodes)
        self._whole[path] = kept
        if len(self._whole) > NIGHTS_KEPT:
            del self._whole[next(iter(self._whole))]
        return kept[1:]


def source_path(target: str) -> str:
    return f"source-{_slug(target)}-{_hash(source_identity(target))}.html"


def night_path(night: Observations) -> str:
    began = re.sub(r"\D", "", iso_time(night.start)[:13])
    return f"night-{_slug(night.stream.target)}-{began}-{_hash(tuple(night.stream))}.html"


def _dropped(episode: Episode, status: Status | None, now: float) -> bool:
    """Has the engine given it up without a word? A status may be older than the alert."""
    if episode.ended:
        return False
    if status is None:
        return now > episode.stop + FORGOTTEN_AFTER
    return status.episode != episode.id and (status.clock is None or status.clock > episode.stop)


def _told(episode: Episode, night: Observations) -> list[str]:
    start, stop = iso_time(night.start), iso_time(night.stop)
    return [f"{a.time} {a.type} {a.news}" for a in episode.alerts if start <= a.time <= stop]


def _slug(target: str) -> str:
    """Safe in any address and file system. A hash beside it keeps apart what comes out alike."""
    return re.sub(r"[^a-z0-9]+", "", source_identity(target))[:24]


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:10]


def digest(*data: object) -> str:
    """Changes whenever these records do."""
    return hashlib.sha256(msgspec.msgpack.encode([_code(), *data])).hexdigest()[:12]


@cache
def _code() -> bytes:
    """A digest of the code that draws, so that an upgrade leaves no outdated picture."""
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()
