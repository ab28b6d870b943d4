"""The report's figures one by one, chosen by target and night, for use from Python."""

from functools import cached_property

from matplotlib.figure import Figure

from flarewatch.data.errors import InputError
from flarewatch.data.records import SkyMap, ThetaSquared
from flarewatch.io.observations import Observations, by_target
from flarewatch.report import figures
from flarewatch.report.figures import spectra
from flarewatch.report.sources import Source, best_map, group_by_source, source_identity
from flarewatch.results import Results

MOST_NAMES = 20


class Figures:
    """Each method returns a matplotlib `Figure`, or raises `InputError` for want of data.

    `target` is a source's name, and defaults to the one that leads the report. `night` is an
    evening's date, such as "2006-07-29", and defaults to the source's most significant night.
    """

    def __init__(self, results: Results) -> None:
        self._results = results

    def night(self, target: str | None = None, night: str | None = None) -> Figure:
        """All panels of one night."""
        return figures.night_figure(self._night(target, night))

    def light_curve(self, target: str | None = None, night: str | None = None) -> Figure:
        """One night, by windows and runs."""
        return figures.light_curve_figure(self._night(target, night))

    def long_term(self, target: str | None = None) -> Figure:
        """All nights of all telescopes, with Bayesian blocks."""
        return figures.long_term_figure(self._source(target))

    def spectrum(self, target: str | None = None, night: str | None = None) -> Figure:
        """At the peak of a flare, and outside it."""
        found = self._night(target, night)
        if not spectra.peak_and_quiet(found):
            raise InputError(f"{found.name}: too few gamma rays for a spectrum on {found.date}.")
        return figures.spectrum_figure(found)

    def index(self, target: str | None = None, night: str | None = None) -> Figure:
        """The spectral index against the flux."""
        found = self._night(target, night)
        if not spectra.fitted_windows(found):
            raise InputError(f"{found.name}: too few gamma rays for an index on {found.date}.")
        return figures.index_figure(found)

    def sky_map(self, target: str | None = None, night: str | None = None) -> Figure:
        """The significance of the field, in the run that shows the source best."""
        return figures.sky_map_figure(self._map(target, night)[0])

    def theta_squared(self, target: str | None = None, night: str | None = None) -> Figure:
        """The events by their distance from the source, in that run."""
        return figures.theta_squared_figure(*self._map(target, night))

    @cached_property
    def _sources(self) -> dict[str, Source]:
        groups = group_by_source(stream for stream in by_target(self._results) if stream.nights)
        return {name: Source(streams) for name, streams in groups.items()}

    def _source(self, target: str | None) -> Source:
        if not self._sources:
            raise InputError("the results hold no live time, so there is nothing to draw.")
        if target is None:
            return min(self._sources.values(), key=lambda source: source.rank)
        if source_identity(target) not in self._sources:
            names = [source.streams[0].stream.target for source in self._sources.values()]
            raise InputError(f"no results for {target!r}. Choose from {names[:MOST_NAMES]}.")
        return self._sources[source_identity(target)]

    def _night(self, target: str | None, date: str | None) -> Observations:
        source = self._source(target)
        nights = [entry for entry in source.nights if date in (None, entry.night.date)]
        if not nights:
            dates = [entry.night.date for entry in source.nights][-MOST_NAMES:]
            raise InputError(f"{source.name}: not observed on {date!r}. Choose from {dates}.")
        return max(nights, key=lambda e: (e.total.significance or 0, e.total.excess)).night

    def _map(self, target: str | None, date: str | None) -> tuple[SkyMap, ThetaSquared]:
        night = self._night(target, date)
        if (found := best_map(night)) is None:
            raise InputError(f"{night.name}: no map on {night.date}. Maps need events' directions.")
        return found
