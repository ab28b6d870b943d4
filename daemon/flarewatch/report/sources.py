"""A source as all telescopes saw it: its nights, its episodes, and whether it was watched."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from csea import variability
from csea.counts import li_ma_significance
from flarewatch.data.catalogue import known_sources
from flarewatch.data.crab import CRAB_FLUX
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import SkyMap, ThetaSquared, Window, unix_time
from flarewatch.io.observations import Episode, Observations
from flarewatch.report.brightness import Scale, common_scale

DETECTION = 5.0
"""The significance from which a source counts as detected."""

WELL_WATCHED = 0.9
"""The share of the live time that must have been searched before a source is called quiet."""

LIMIT_BELOW = 2.0
"""A sum of records that is less significant than this is given as an upper limit."""

ONE_SIDED_95 = 1.645


class NightTotal(NamedTuple):
    """One telescope's night, the sum of its data, and the share of it that was watched."""

    night: Observations
    total: Window
    watched: float


class Variability:
    """Statistics of independent records of one source, on one scale. Times are in seconds."""

    def __init__(self, records: Sequence[Window], scale: Scale) -> None:
        self.scale = scale
        self.records = [r for r in records if scale.value(r) is not None and scale.error(r)]
        self._flux = np.array([scale.value(record) for record in self.records], dtype=float)
        self._error = np.array([scale.error(record) for record in self.records], dtype=float)

    @cached_property
    def blocks(self) -> list[variability.Block]:
        return variability.bayesian_blocks(self._flux, self._error)

    @cached_property
    def fractional(self) -> variability.Estimate | None:
        return variability.fractional_variability(self._flux, self._error)

    @cached_property
    def doubling(self) -> variability.Doubling | None:
        time = np.array([middle(record) for record in self.records])
        return variability.fastest_doubling(time, self._flux, self._error)


@dataclass(eq=False)
class Source:
    """One source's streams, one for each telescope."""

    streams: list[Observations]

    @property
    def name(self) -> str:
        """With its telescope, if it has only one."""
        first = self.streams[0]
        return first.name if len(self.streams) == 1 else first.target_name

    @cached_property
    def nights(self) -> list[NightTotal]:
        nights = [
            NightTotal(night, night_total(night), _watched_share(night, first=n == 0))
            for stream in self.streams
            for n, night in enumerate(stream.nights)
        ]
        return sorted(nights, key=lambda entry: middle(entry.total))

    @cached_property
    def episodes(self) -> list[tuple[Episode, Observations]]:
        found = [(episode, stream) for stream in self.streams for episode in stream.episodes]
        return sorted(found, key=lambda pair: pair[0].start)

    @cached_property
    def flares(self) -> list[Episode]:
        return [episode for episode, _ in self.episodes if not episode.retracted]

    @cached_property
    def total(self) -> Window | None:
        return combined([entry.total for entry in self.nights]) if self.nights else None

    @cached_property
    def significance(self) -> float:
        """Of all its data, or of its best night if that is higher."""
        records = [self.total, *(entry.total for entry in self.nights)]
        return max((r.significance for r in records if r and r.significance is not None), default=0)

    @cached_property
    def rank(self) -> tuple[bool, bool, bool, float]:
        """Sorts open flares first, then past ones, then detections, each by significance."""
        still = any(episode.open for episode in self.flares)
        overall = (self.total.significance or 0) if self.total else -math.inf
        return not still, not self.flares, self.significance < DETECTION, -overall

    @cached_property
    def scale(self) -> Scale:
        return common_scale([entry.total for entry in self.nights])

    @cached_property
    def variability(self) -> dict[StreamKey, Variability]:
        """By night. Telescopes stay apart, or their calibration would pass for variability."""
        return {
            key: Variability([e.total for e in self.nights if e.night.stream == key], self.scale)
            for key in (stream.stream for stream in self.streams)
        }


def source_identity(target: str) -> str:
    """Equal for all spellings of one source."""
    return known_sources().identity(target)


def group_by_source(streams: Iterable[Observations]) -> dict[str, list[Observations]]:
    groups: dict[str, list[Observations]] = {}
    for stream in sorted(streams, key=lambda stream: stream.stream):
        groups.setdefault(source_identity(stream.stream.target), []).append(stream)
    return groups


def watched_share(nights: Sequence[NightTotal]) -> float:
    live = sum(entry.total.livetime for entry in nights)
    return sum(entry.watched * entry.total.livetime for entry in nights) / live if live else 0.0


def _watched_share(night: Observations, first: bool) -> float:
    """Of the live time, that in which the flare search ran on sound data, against a reference."""

    def watched(record: Window) -> bool:
        if record.evidence is None or record.baseline is None:
            return False
        if first and record.baseline.origin == "learned" and not record.baseline.nights:
            return False  # Release 0.1.0 called a source quiet by its own first minutes.
        return record.state not in ("learning", "degraded")

    records: Sequence[Window] = night.windows or night.runs or night.night_records
    live = sum(record.livetime for record in records)
    return sum(record.livetime for record in records if watched(record)) / live if live else 0.0


def night_total(night: Observations) -> Window:
    """The engine's record of the night, or while there is none the sum of its runs or windows."""
    choices: list[Sequence[Window]] = [night.night_records, night.runs, night.independent_windows]
    livetimes = [sum(record.livetime for record in records) for records in choices]
    complete = (
        c for c, live in zip(choices, livetimes, strict=True) if c and live >= 0.99 * max(livetimes)
    )
    return combined(next(complete))


def combined(records: Sequence[Window]) -> Window:
    """Independent records as one: their counts summed, their fluxes averaged over the live time."""
    if len(records) == 1:
        return records[0]
    last = records[-1]
    n_on, n_off = sum(r.n_on for r in records), sum(r.n_off for r in records)
    excess = sum(record.excess for record in records)
    alpha = sum(r.alpha * r.n_off for r in records) / n_off if n_off else last.alpha
    has_off = alpha > 0 and any(record.significance is not None for record in records)
    significance = li_ma_significance(n_on, n_off, alpha) if has_off else None
    detected = (n_on**0.5 if significance is None else significance) >= LIMIT_BELOW
    flux, error, limit = _mean([(r.livetime, r.flux, r.flux_error) for r in records], detected)
    energy, integral = 1.0, (flux, error, limit)
    if all(record.threshold_energy == last.threshold_energy for record in records):
        rows = [(r.livetime, r.integral_flux, r.integral_flux_error) for r in records]
        energy, integral = last.threshold_energy, _mean(rows, detected)
    return Window(
        id=last.id,
        telescope=last.telescope,
        target=last.target,
        start=min(record.start for record in records),
        stop=max(record.stop for record in records),
        livetime=sum(record.livetime for record in records),
        livetime_estimated=any(record.livetime_estimated for record in records),
        n_on=n_on,
        n_off=n_off,
        alpha=alpha,
        excess=excess,
        significance=significance,
        flux=flux,
        flux_error=error,
        flux_upper_limit=limit,
        flux_crab=None if flux is None else flux / CRAB_FLUX,
        threshold_energy=energy,
        integral_flux=integral[0],
        integral_flux_error=integral[1],
        integral_flux_upper_limit=integral[2],
        extrapolated=all(record.extrapolated for record in records),
        baseline=last.baseline,
        state=last.state,
        quality=sorted({flag for record in records for flag in record.quality}),
    )


def best_map(
    night: Observations, episode: Episode | None = None
) -> tuple[SkyMap, ThetaSquared] | None:
    """The one that shows the source best: of an episode's alerts if there are any, else of runs."""
    target = night.stream.target
    found = [(sky, s) for sky in night.maps for s in sky.sources if s.target == target]
    own = [pair for pair in found if episode and pair[0].episode == episode.id]

    def clarity(pair: tuple[SkyMap, ThetaSquared]) -> tuple[bool, float]:
        sky, source = pair
        inside = max(round(source.cut / source.step), 1)
        counts, background = sum(source.counts[:inside]), sum(source.background[:inside])
        return sky.alert is None, (counts - background) / math.sqrt(counts + 1)

    return max(own or found, key=clarity, default=None)


def middle(record: Window) -> float:
    return (unix_time(record.start) + unix_time(record.stop)) / 2


def _mean(
    rows: Sequence[tuple[float, float | None, float | None]], detected: bool
) -> tuple[float | None, float | None, float | None]:
    """Flux, error and 95% limit from rows of live time, flux and error."""
    known = [
        (live, flux, error) for live, flux, error in rows if flux is not None and error and live
    ]
    if not known:
        return None, None, None
    livetime = sum(live for live, _, _ in known)
    mean = sum(live * flux for live, flux, _ in known) / livetime
    spread = math.hypot(*(live * error for live, _, error in known)) / livetime
    return mean, spread, None if detected else max(mean, 0) + ONE_SIDED_95 * spread
