"""Nights of observation runs, with background and flares."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csea.arrays import Floats, Mask
from csea.grid import TYPICAL_INDEX
from flarewatch.data.messages import Events, Message, RunStart, RunStop, StreamKey
from flarewatch.simulation import telescope
from flarewatch.simulation.samples import binned_rates, detected_rate, draw
from flarewatch.simulation.spectra import Spectrum, power_law

DUSK = 1768510800.0  # 2026-01-15 21:00 UTC
STEADY_SECONDS = 20.0
"""For this long the zenith angle is held still."""


@dataclass(frozen=True)
class Flare:
    """A sudden change of a source.

    Attributes:
        start: Seconds after the night's start.
        factor: On the detected rate, at the zenith angle of the flare's start.
        index_change: Negative is harder. With a factor of 1 only the shape changes.
        spectrum: Any other shape, instead of the power law; its scale is still set by `factor`.
        flux: In cm-2 s-1 above 1 TeV, instead of `factor`: for a source that is dark otherwise.
    """

    start: float
    length: float
    factor: float = 5.0
    index_change: float = 0.0
    spectrum: Spectrum | None = None
    flux: float | None = None


@dataclass(frozen=True)
class Source:
    """One stream.

    Attributes:
        flux: When quiet, in cm-2 s-1 above 1 TeV.
        background: Cosmic rays a second that pass the gamma cut in the ON region, overhead.
        rejected: Cosmic rays that fail the gamma cut, for each one that passes.
        zenith: Degrees at evenly spaced moments from the night's start to its end.
        extent: In a `Field`, the degrees from its centre that hold 68% of its emission.
    """

    target: str = "Toy blazar"
    telescope: str = "Toy telescope"
    flux: float = 1e-11
    index: float = 2.7
    flares: Sequence[Flare] = ()
    background: float = 0.05
    rejected: float = 0.0
    zenith: Sequence[float] = (20.0,)
    ra: float | None = None
    dec: float | None = None
    extent: float = 0.0


@dataclass(frozen=True)
class Night:
    """The schedule that all sources share; times in seconds.

    Attributes:
        features: Whether events carry image parameters. If not, they carry a reconstructed
            `energy`, and each run its mean response.
        batch: Event time in each `Events` message.
    """

    runs: int = 6
    run_length: float = 1200.0
    pause: float = 60.0
    start: float = DUSK
    first_run: int = 1
    alpha: float = 0.2
    live_fraction: float = 1.0
    features: bool = True
    batch: float = 60.0

    @property
    def length(self) -> float:
        return self.runs * (self.run_length + self.pause) - self.pause

    def steps(self, run: int, changes: Iterable[float]) -> tuple[Floats, Floats]:
        """The middles and lengths of a run's stretches of steady rates, which end at `changes`."""
        begin = run * (self.run_length + self.pause)
        end = begin + self.run_length
        within = [moment for moment in changes if begin < moment < end]
        edges = np.unique([*np.arange(begin, end, STEADY_SECONDS), *within, end])
        return (edges[1:] + edges[:-1]) / 2, np.diff(edges)

    def zenith(self, track: Sequence[float], seconds: Floats) -> Floats:
        """At `seconds` after the start, from angles at evenly spaced moments of the night."""
        return np.interp(seconds, np.linspace(0, self.length, len(track)), track)

    def run_zeniths(self, track: Sequence[float], run: int) -> Floats:
        """The few angles over which a run's response is averaged."""
        seconds = run * (self.run_length + self.pause) + self.run_length * (np.arange(4) + 0.5) / 4
        return np.unique(self.zenith(track, seconds))

    def run_start(self, run: int) -> float:
        return self.start + run * (self.run_length + self.pause)


def simulate_night(
    sources: Sequence[Source] = (Source(),), night: Night | None = None, seed: int = 0
) -> list[Message]:
    """Every stream's `RunStart`, `Events` and `RunStop` messages, merged in time order."""
    night = night or Night()
    timed = [
        timed_message
        for number, source in enumerate(sources)
        for run in range(night.runs)
        for timed_message in _run(source, night, run, np.random.default_rng([seed, number, run]))
    ]
    return [message for _, message in sorted(timed, key=lambda pair: pair[0])]


def night_table(messages: Sequence[Message]) -> dict[str, NDArray[Any]]:
    """A simulated night as the columns of one event table in time order, without its runs."""
    batches = [
        {
            "time": events.time,
            "telescope": np.full(len(events), events.stream.telescope),
            "target": np.full(len(events), events.stream.target),
            **_whereabouts(events),
            "zenith": events.zenith,
            "gammaness": events.gammaness,
            "event_id": events.event_id,
            **(events.features or {"energy": events.energy}),
        }
        for events in messages
        if isinstance(events, Events)
    ]
    table = {name: np.concatenate([np.asarray(b[name]) for b in batches]) for name in batches[0]}
    order = np.argsort(table["time"], kind="stable")
    return {name: column[order] for name, column in table.items()}


def signal_rates(source: Source, night: Night, seconds: Floats) -> Floats:
    """Detected gamma rays a second, at each of these moments (rows) and in each true bin."""
    quiet = power_law(source.index, source.flux)
    zenith = night.zenith(source.zenith, seconds)
    rates = binned_rates(quiet, zenith)
    for flare in source.flares:
        shape = flare.spectrum or power_law(source.index + flare.index_change)
        if flare.flux is None:
            at_start = float(night.zenith(source.zenith, np.array(flare.start)))
            scale = flare.factor * detected_rate(quiet, at_start) / detected_rate(shape, at_start)
        else:
            energy = np.geomspace(1, 1000, 2000)
            scale = flare.flux / float(np.trapezoid(shape(energy), energy))
        during = (seconds >= flare.start) & (seconds < flare.start + flare.length)
        rates[during] = scale * binned_rates(shape, zenith[during])
    return rates


def recorded(
    stream: StreamKey,
    night: Night,
    run: int,
    time: Floats,
    log10_energy: Floats,
    zenith: Floats,
    passes: Mask,
    rng: np.random.Generator,
) -> Events:
    """Showers as the telescope records them, all in the OFF region and in the order given."""
    n = len(time)
    return Events(
        stream,
        time,
        np.zeros(n, bool),
        None if night.features else telescope.reconstructed_energy(log10_energy, zenith, rng),
        telescope.image_parameters(log10_energy, zenith, rng) if night.features else {},
        zenith,
        np.where(passes, telescope.gammaness(n, rng), telescope.MIN_GAMMANESS * rng.random(n) ** 2),
        ((night.first_run + run) << 32) + np.argsort(np.argsort(time)),
    )


def run_messages(
    opening: RunStart, events: Events, night: Night
) -> Iterator[tuple[float, Message]]:
    """One run's messages, each with the time at which it would be sent."""
    start, stop = opening.start, opening.start + night.run_length
    events = events[np.argsort(events.time)]
    yield start, opening
    sent = np.append(np.arange(start + night.batch, stop, night.batch), stop)
    cuts = [0, *np.searchsorted(events.time, sent[:-1]), len(events)]
    for moment, first, last in zip(sent, cuts, cuts[1:], strict=False):
        if last > first:
            yield moment, events[first:last]
    yield stop, RunStop(events.stream, opening.run, stop)


def _whereabouts(events: Events) -> dict[str, Any]:
    if events.ra is None:
        return {"region": np.where(events.on, "on", "off")}
    return {"ra": events.ra, "dec": events.dec}


def _events(source: Source, night: Night, run: int, rng: np.random.Generator) -> Events:
    changes = [t for flare in source.flares for t in (flare.start, flare.start + flare.length)]
    middles, lengths = night.steps(run, changes)
    angles = night.zenith(source.zenith, middles)

    cosmic_rays = power_law(TYPICAL_INDEX)
    background = (
        binned_rates(cosmic_rays, angles) * source.background / detected_rate(cosmic_rays, 0.0)
    )
    populations = [  # rates, in the ON region, passing the gamma cut
        (signal_rates(source, night, middles) + background, True, True),
        (background / night.alpha, False, True),
        (background * source.rejected, True, False),
        (background * source.rejected / night.alpha, False, False),
    ]
    expected = np.concatenate([rates * lengths[:, None] for rates, _, _ in populations])
    n = int(rng.poisson(expected.sum() * night.live_fraction))
    rows, log10_energy = draw(expected, n, rng) if n else (np.zeros(0, int), np.zeros(0))
    population, step = np.divmod(rows, len(lengths))
    on, passes = np.array([flags for _, *flags in populations])[population].T
    time = night.start + (middles - lengths / 2)[step] + lengths[step] * rng.random(n)
    stream = StreamKey(source.telescope, source.target)
    return replace(
        recorded(stream, night, run, time, log10_energy, angles[step], passes, rng), on=on
    )


def _run(
    source: Source, night: Night, run: int, rng: np.random.Generator
) -> Iterator[tuple[float, Message]]:
    events = _events(source, night, run, rng)
    opening = RunStart(
        events.stream,
        night.first_run + run,
        night.run_start(run),
        night.live_fraction,
        night.alpha if source.background else None,  # an alpha promises OFF events
        None if night.features else telescope.response(night.run_zeniths(source.zenith, run)),
        ra=source.ra,
        dec=source.dec,
    )
    return run_messages(opening, events, night)
