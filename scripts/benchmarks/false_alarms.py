"""False alarms of the whole engine, on quiet skies that try to fool it."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np
import slices as sim

from csea import grid
from flarewatch.config.analysis import Analysis
from flarewatch.data.messages import Events, RunStart, RunStop, StreamKey
from flarewatch.data.records import Alert, Window
from flarewatch.engine import Engine
from flarewatch.io.baselines import measure_baselines

RUN, RUNS, STEP = 1200, 12, 60  # a night of 4 h, in which the sky holds still for a minute
STEPS = RUNS * RUN // STEP
NIGHTS = 3
"""Then a new stream starts, since a young reference is the one most easily fooled."""

KEY = StreamKey("toy", "x")


@dataclass(frozen=True)
class Sky:
    """`level` is the source's rate as a multiple of its baseline; rates are at 20 degrees.

    Attributes:
        reddening: Whether a cloud dims low energies most.
        overcast: The first nights, which lie under one cloud from dusk to dawn.
        response: Whether runs are announced, with a response. If not, events have no zenith.
    """

    name: str
    rate: float
    baseline: str = "configured"
    level: float = 1.0
    index: float = sim.INDEX
    background: float = 0.05
    sweep: bool = False
    moon: bool = False
    clouds: bool = False
    reddening: bool = False
    overcast: int = 0
    alpha_error: float = 1.0
    response: bool = True


HARD = {"sweep": True, "moon": True, "clouds": True}
RISING = {"sweep": True, "response": False, "index": 3.2}
SKIES = [
    Sky("at the tolerance", 0.01, level=1.2),
    Sky("at the tolerance", 0.2, level=1.2),
    Sky("at the tolerance", 10, level=1.2),
    Sky("at the tolerance, alpha 5% too low", 0.2, level=1.2, background=1, alpha_error=1.05),
    Sky("no source, alpha 5% too low", 0, background=1, alpha_error=1.05),
    Sky("at the tolerance; sweeps, jumps, clouds", 1, level=1.2, **HARD),
    Sky("no source; sweeps, jumps, clouds", 0, **HARD),
    Sky("at the tolerance", 0.2, "stored", level=1.2),
    Sky("sweeps, jumps, clouds", 1, "stored", **HARD),
    Sky("steady", 0.01, "learned"),
    Sky("sweeps, jumps, clouds", 0.2, "learned", **HARD),
    Sky("sweeps, jumps, clouds", 30, "learned", background=1, **HARD),
    Sky("no source; sweeps, jumps, clouds", 0, "learned", **HARD),
    Sky("two cloudy first nights", 0.2, "learned", overcast=2),
    Sky("a cloudy first night", 5, "learned", overcast=1, clouds=True),
    Sky("clouds that dim low energies most", 2, "learned", overcast=1, clouds=True, reddening=True),
    Sky("rising, no zenith column", 0.2, "learned", **RISING),
    Sky("rising, no zenith column", 5, "learned", background=0.2, **RISING),
    Sky("no run messages, no OFF events", 0.05, "learned", background=0, response=False),
]


def spells(rng, low, high):
    """1, but for two spells of 10 to 60 minutes at a value between `low` and `high`."""
    course = np.ones(STEPS)
    for start in rng.integers(-10, STEPS, size=2):
        course[max(start, 0) : start + rng.integers(10, 60)] = rng.uniform(low, high)
    return course


def rates(sky, rng, day):
    """Zenith angles, and the rates of signal and background, of shape (steps, cells)."""
    zenith = np.full(STEPS, 20.0)
    if sky.sweep:
        zenith = np.round(np.linspace(55, 5, STEPS) * 2) / 2
        if sky.response:  # which holds for a whole run
            zenith = np.repeat(zenith[:: RUN // STEP], RUN // STEP)
    transparency = spells(rng, 0.35, 0.8) if sky.clouds else np.ones(STEPS)
    if 0 <= day < sky.overcast:
        transparency = np.minimum(transparency, rng.uniform(0.4, 0.6))
    energy = sim.conditions().response.cell_energy
    depth = np.clip(0.5 - energy, 0, 1) if sky.reddening else np.ones_like(energy)
    dimming = transparency[:, None] ** depth
    moon = spells(rng, 6, 6)[:, None] if sky.moon else 1
    source = sim.flux_of(sky.rate * sky.level, grid.power_law(sky.index))
    signal, background = (
        dimming * [sim.rates(flux, angle) for angle in zenith.tolist()]
        for flux in (source, sim.flux_of(sky.background))
    )
    return zenith, signal, background * moon


def night(sky, rng, day):
    """One night's messages."""
    zenith, signal, background = rates(sky, rng, day)
    counts = sim.draw(rng, signal, background, sim.ALPHA * sky.alpha_error, STEP)
    step, off, cell = np.repeat(np.argwhere(counts), counts[counts > 0], axis=0).T
    dusk = sim.START + day * sim.DAY
    time = dusk + STEP * (step + rng.random(len(step)))
    log_energy = sim.conditions().response.cell_energy[cell] + rng.uniform(-0.024, 0.024, len(cell))
    events = Events(KEY, time, off == 0, 10**log_energy)[np.argsort(time)]
    if not sky.response:
        yield events
        return
    for run in range(RUNS):
        start, number = dusk + run * RUN, day * RUNS + run
        response = sim.conditions(zenith[run * RUN // STEP]).response
        yield RunStart(KEY, number, start, 1.0, sim.ALPHA, response)
        yield events[slice(*np.searchsorted(events.time, [start, start + RUN]))]
        yield RunStop(KEY, number, start + RUN)


def alarms_of_one_stream(sky, rng, hours):
    """The first alerts, and the hours outside episodes, in which there could be one."""
    settings = {
        "targets": {"x": sim.configured(sky.rate)} if sky.baseline == "configured" else {},
        "detection": {"hours_per_false_alarm": hours},
        "windows": {"step": 600},
    }
    analysis, stored = msgspec.convert(settings, Analysis), None
    if sky.baseline == "stored":
        clear = replace(sky, level=1, sweep=False, moon=False, clouds=False)
        stored = measure_baselines(night(clear, rng, -1), analysis, None)
    engine = Engine(analysis, None, stored)
    messages = (message for day in range(NIGHTS) for message in night(sky, rng, day))
    records = [record for message in messages for record in engine.process(message)]
    alarms = [
        record for record in records if isinstance(record, Alert) and record.type == "initial"
    ]
    flaring = sum(type(record) is Window and record.state == "flaring" for record in records)
    return alarms, NIGHTS * RUNS * RUN / 3600 - flaring / 6


def report(streams=3, hours=sim.HOURS):
    print("| Sky | Signal events/s | Baseline | Hours | False alarms |\n|---|---|---|---|---|")
    all_alarms = all_hours = 0
    for number, sky in enumerate(SKIES):
        rng = np.random.default_rng(number)
        results = [alarms_of_one_stream(sky, rng, hours) for _ in range(streams)]
        alarms, watched = sum(len(found) for found, _ in results), sum(h for _, h in results)
        all_alarms, all_hours = all_alarms + alarms, all_hours + watched
        row = sky.name, f"{sky.rate:g}", sky.baseline, f"{watched:,.0f}", str(alarms)
        print("|", " | ".join(row), "|", flush=True)
    print(f"| **All** (allowed: {all_hours / hours:.1f}) | | | {all_hours:,.0f} | {all_alarms} |")
