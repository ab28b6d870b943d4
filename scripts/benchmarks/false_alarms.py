"""False alarms of the engine, set to one in 1,000 h, on quiet skies that try to fool it."""

from dataclasses import dataclass, replace

import numpy as np
import slices as sim

from csea import drift, grid
from flarewatch.config.analysis import Analysis, Windows
from flarewatch.data.messages import Events, StreamKey
from flarewatch.data.records import Alert
from flarewatch.engine import Engine
from flarewatch.engine.reference import measure_baseline

NIGHT_HOURS = 8
SLICES = int(NIGHT_HOURS * 3600 / sim.SLICE)
NIGHTS_PER_STREAM = 10
"""Then a new stream starts, so that warm-ups and unlucky baselines get their share."""


@dataclass(frozen=True)
class Sky:
    """`level` is the source's rate as a multiple of its baseline; rates are at 20 degrees."""

    name: str
    rate: float
    baseline: str = "configured"
    level: float = 1.0
    background: float = 0.05
    sweep: bool = False
    moon: bool = False
    clouds: bool = False
    alpha_error: float = 1.0
    run_messages: bool = True


HARD = {"sweep": True, "moon": True, "clouds": True}
SKIES = [
    Sky("at the tolerance", 0.01, level=1.2),
    Sky("at the tolerance", 0.2, level=1.2),
    Sky("at the tolerance", 100, level=1.2),
    Sky("at the tolerance, zenith sweeps", 1, level=1.2, sweep=True),
    Sky("at the tolerance, sixfold background jumps", 0.2, level=1.2, moon=True),
    Sky("at the tolerance, clouds", 10, level=1.2, clouds=True),
    Sky("at the tolerance, alpha 5% too low", 0.2, level=1.2, background=1, alpha_error=1.05),
    Sky("no source, alpha 5% too low", 0, background=1, alpha_error=1.05),
    Sky("no source; sweeps, jumps, clouds", 0, **HARD),
    Sky("at the tolerance", 0.2, "stored", level=1.2),
    Sky("sweeps, jumps, clouds", 1, "stored", **HARD),
    Sky("steady", 0.01, "learned"),
    Sky("sweeps, jumps, clouds", 0.2, "learned", **HARD),
    Sky("sweeps, jumps, clouds", 100, "learned", background=1, **HARD),
    Sky("no source; sweeps, jumps, clouds", 0, "learned", **HARD),
    Sky("no run messages, no OFF events", 0.01, "learned", background=0, run_messages=False),
    Sky("no run messages", 0.2, "learned", run_messages=False),
]


def spells(rng, low, high):
    """1, but for two spells of 10 to 60 minutes at a value between `low` and `high`."""
    course = np.ones(SLICES)
    for start in rng.integers(SLICES, size=2):
        course[start : start + rng.integers(120, 720)] = rng.uniform(low, high)
    return course


def night(sky, rng):
    """Zenith angles, and counts of shape (slices, ON and OFF, cells)."""
    zenith = np.full(SLICES, 20.0)
    if sky.sweep:
        zenith = np.round(2 * (5 + 50 * np.abs(np.linspace(-1, 1, SLICES)))) / 2
    angles, index = np.unique(zenith, return_inverse=True)
    unit = np.array([sim.rates(sim.flux_of(1), angle) for angle in angles])[index]
    unit *= (spells(rng, 0.35, 0.8) if sky.clouds else np.ones(SLICES))[:, None]
    moon = spells(rng, 6, 6)[:, None] if sky.moon else 1
    signal, background = unit * sky.rate * sky.level, unit * sky.background * moon
    return zenith, sim.draw(rng, signal, background, sim.ALPHA * sky.alpha_error)


def stored_baseline(sky, rng):
    """From two clear hours at 20 degrees, with the source at its true baseline."""
    quiet = replace(sky, level=1, sweep=False, moon=False, clouds=False)
    counts = night(quiet, rng)[1][:1440].sum(axis=0)
    return measure_baseline(sim.piece(0, counts, length=7200).dataset)


def alarms_of_one_stream(sky, rng, hours_per_false_alarm):
    if not sky.run_messages:
        return alarms_from_events(sky, rng)
    watch, context = sim.new_watch(
        sky.rate if sky.baseline == "configured" else None,
        stored_baseline(sky, rng) if sky.baseline == "stored" else None,
        hours_per_false_alarm,
    )
    alarms = 0
    for day in range(NIGHTS_PER_STREAM):
        dusk = sim.START + 86400 * day
        for i, (zenith, counts) in enumerate(zip(*night(sky, rng), strict=True)):
            piece = sim.piece(dusk + i * sim.SLICE, counts, float(zenith))
            alarms += sum(a.type == "initial" for a in watch.update(context, piece))
        watch.spectra.runs.clear()
    return alarms


def alarms_from_events(sky, rng):
    """Through the whole engine, which must then find the live time by itself."""
    engine, alarms = Engine(Analysis(Windows(step=600))), 0
    energies = 10 ** sim.conditions().response.cell_energy
    for day in range(NIGHTS_PER_STREAM):
        counts = night(sky, rng)[1]
        where = np.repeat(np.argwhere(counts), counts[counts > 0], axis=0)
        time = sim.START + 86400 * day + sim.SLICE * (where[:, 0] + rng.random(len(where)))
        energy = energies[where[:, 2]] * 10 ** rng.uniform(-0.025, 0.025, len(where))
        events = Events(StreamKey(), time, where[:, 1] == 0, energy)[np.argsort(time)]
        alarms += sum(isinstance(r, Alert) and r.type == "initial" for r in engine.process(events))
    return alarms


def report(streams=15, skies=SKIES, hours_per_false_alarm=sim.HOURS):
    hours, alarms = streams * NIGHTS_PER_STREAM * NIGHT_HOURS, 0
    print("| Sky | Signal events/s | Baseline | Hours | False alarms |\n|---|---|---|---|---|")
    for number, sky in enumerate(skies):
        rng = np.random.default_rng(number)
        found = sum(alarms_of_one_stream(sky, rng, hours_per_false_alarm) for _ in range(streams))
        alarms += found
        print(f"| {sky.name} | {sky.rate:g} | {sky.baseline} | {hours:,} | {found} |", flush=True)
    hours *= len(skies)
    print(f"| **All** (allowed: {hours / hours_per_false_alarm:.0f}) | | | {hours:,} | {alarms} |")


def report_p_values(pairs=4000):
    """Two windows of one spectrum, harder than the response's own, with half as much background."""
    print("| Events a window | Zenith angles | EMD: p < 0.5, 0.1, 0.01, 0.001 | KS: the same |")
    print("|---|---|---|---|")
    rng = np.random.default_rng(0)
    source, cosmic = sim.flux_of(1, grid.power_law(2.3)), sim.flux_of(1)

    def window(events, zenith):
        signal, background = (sim.rates(flux, zenith) for flux in (source, cosmic))
        scale = events / sim.SLICE / signal.sum()
        counts = sim.draw(rng, signal * scale, background * scale / 2)
        return sim.piece(0, counts, zenith).dataset.sample()

    for events in (30, 300, 3000, 30_000):
        for zenith in (20.0, 45.0):
            samples = ((window(events, 20.0), window(events, zenith)) for _ in range(pairs))
            usable = (pair for pair in samples if min(s.counts.signal_to_noise for s in pair) >= 3)
            p = np.array([drift.p_values(*pair) for pair in usable])
            shares = np.array([(p < level).mean(axis=0) for level in (0.5, 0.1, 0.01, 0.001)]).T
            cells = " | ".join(", ".join(f"{share:.2g}" for share in test) for test in shares)
            print(f"| {events:,} | 20, {zenith:.0f} | {cells} |", flush=True)
