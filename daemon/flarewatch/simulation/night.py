"""Nights of observation runs, with background and flares."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csea.arrays import Floats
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
    """

    start: float
    length: float
    factor: float = 5.0
    index_change: float = 0.0
    spectrum: Spectrum | None = None


@dataclass(frozen=True)
class Source:
    """One stream.

    Attributes:
        flux: When quiet, in cm-2 s-1 above 1 TeV.
        background: Cosmic rays a second that pass the gamma cut in the ON region, overhead.
        rejected: Cosmic rays that fail the gamma cut, for each one that passes.
        zenith: Degrees at evenly spaced moments from the night's start to its end.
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
            "region": np.where(events.on, "on", "off"),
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


def _zenith(source: Source, night: Night, seconds: Floats) -> Floats:
    return np.interp(seconds, np.linspace(0, night.length, len(source.zenith)), source.zenith)


def _signal_rates(source: Source, night: Night, seconds: Floats) -> Floats:
    quiet = power_law(source.index, source.flux)
    zenith = _zenith(source, night, seconds)
    rates = binned_rates(quiet, zenith)
    for flare in source.flares:
        shape = flare.spectrum or power_law(source.index + flare.index_change)
        at_start = float(_zenith(source, night, np.array(flare.start)))
        scale = flare.factor * detected_rate(quiet, at_start) / detected_rate(shape, at_start)
        during = (seconds >= flare.start) & (seconds < flare.start + flare.length)
        rates[during] = scale * binned_rates(shape, zenith[during])
    return rates


def _events(source: Source, night: Night, run: int, rng: np.random.Generator) -> Events:
    begin = run * (night.run_length + night.pause)
    end = begin + night.run_length
    changes = [t for f in source.flares for t in (f.start, f.start + f.length) if begin < t < end]
    edges = np.unique([*np.arange(begin, end, STEADY_SECONDS), *changes, end])
    lengths = np.diff(edges)
    middles = edges[:-1] + lengths / 2
    angles = _zenith(source, night, middles)

    cosmic_rays = power_law(TYPICAL_INDEX)
    background = (
        binned_rates(cosmic_rays, angles) * source.background / detected_rate(cosmic_rays, 0.0)
    )
    populations = [  # rates, in the ON region, passing the gamma cut
        (_signal_rates(source, night, middles) + background, True, True),
        (background / night.alpha, False, True),
        (background * source.rejected, True, False),
        (background * source.rejected / night.alpha, False, False),
    ]
    expected = np.concatenate([rates * lengths[:, None] for rates, _, _ in populations])
    n = int(rng.poisson(expected.sum() * night.live_fraction))
    rows, log10_energy = draw(expected, n, rng) if n else (np.zeros(0, int), np.zeros(0))
    population, step = np.divmod(rows, len(lengths))
    on, passes = np.array([flags for _, *flags in populations])[population].T
    zenith = angles[step]
    time = night.start + edges[step] + lengths[step] * rng.random(n)
    events = Events(
        StreamKey(source.telescope, source.target),
        time,
        on,
        None if night.features else telescope.reconstructed_energy(log10_energy, zenith, rng),
        telescope.image_parameters(log10_energy, zenith, rng) if night.features else {},
        zenith,
        np.where(passes, telescope.gammaness(n, rng), telescope.MIN_GAMMANESS * rng.random(n) ** 2),
        ((night.first_run + run) << 32) + np.argsort(np.argsort(time)),
    )
    return events[np.argsort(time)]


def _run(
    source: Source, night: Night, run: int, rng: np.random.Generator
) -> Iterator[tuple[float, Message]]:
    """One run's messages, each with the time at which it would be sent."""
    events = _events(source, night, run, rng)
    begin = run * (night.run_length + night.pause)
    start, stop = night.start + begin, night.start + begin + night.run_length
    track = _zenith(source, night, begin + night.run_length * (np.arange(4) + 0.5) / 4)
    opening = RunStart(
        events.stream,
        night.first_run + run,
        start,
        night.live_fraction,
        night.alpha,
        None if night.features else telescope.response(np.unique(track)),
        ra=source.ra,
        dec=source.dec,
    )
    yield start, opening
    sent = np.append(np.arange(start + night.batch, stop, night.batch), stop)
    cuts = [0, *np.searchsorted(events.time, sent[:-1]), len(events)]
    for moment, first, last in zip(sent, cuts, cuts[1:], strict=False):
        if last > first:
            yield moment, events[first:last]
    yield stop, RunStop(events.stream, opening.run, stop)
