"""`flarewatch demo`: four simulated nights with a flare and a burst, through the real engine."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from csea.arrays import Floats
from csea.model import Thrown, train_model
from flarewatch import simulation
from flarewatch.config import load_config
from flarewatch.data.field import ON_RADIUS
from flarewatch.data.messages import Message
from flarewatch.data.nights import DAY
from flarewatch.data.records import Alert, Record, iso_time
from flarewatch.engine import Engine
from flarewatch.io.files import replacing
from flarewatch.notices.wording import describe, duration, headline, moment
from flarewatch.report.folder import write_report
from flarewatch.workflows.replay import replay

TRAINING_EVENTS = 16_000
NIGHT = simulation.Night(runs=6, run_length=1680)
FLARE = simulation.Flare(start=4812, length=2100, factor=4, index_change=-0.8)
SOURCE = simulation.Source(flux=2e-11, index=2.9, ra=150.0, dec=-30.0)

BURST = simulation.Flare(start=2400, length=120, flux=1.5e-10, index_change=-0.4)
UNLISTED = simulation.Source(flux=0, flares=[BURST], ra=151.0, dec=-29.6)
BURST_DAY = -1

SOURCES_BY_DAY = {
    -2: [SOURCE],
    BURST_DAY: [SOURCE, UNLISTED],
    0: [replace(SOURCE, flares=[FLARE])],
    1: [SOURCE],
}
"""Days count from `NIGHT`, and the other nights have `SHORT_NIGHT` runs."""

SHORT_NIGHT = 2
THROWN = Thrown(*simulation.thrown_numbers(TRAINING_EVENTS)[:5])

CONFIGURATION = f"""\
model = "model.csea"
output = "live"

[simulation]
events = {THROWN.events:.0f}
index = {THROWN.index}
energy_min = {THROWN.energy_min:.6g}
energy_max = {THROWN.energy_max:.6g}
scatter_radius = {THROWN.scatter_radius}

[targets."{SOURCE.target}"]
ra = {SOURCE.ra}
dec = {SOURCE.dec}
baseline = {{ flux = {SOURCE.flux}, index = {SOURCE.index} }}
"""


def run_demo(out: Path, say: Callable[[str], None]) -> None:
    """Also leaves its inputs in `out`/example, on which to try the other commands."""
    example = out / "example"
    with replacing(example / "flarewatch.toml") as draft:
        draft.write_text(CONFIGURATION, encoding="utf-8")

    gammas = _gamma_rays()
    say(f"Training on {len(gammas['zenith']):,} simulated gamma rays ...")
    features = {name: gammas[name] for name in simulation.FEATURES}
    energy = np.log10(gammas["true_energy"])
    model = train_model(features, energy, zenith=gammas["zenith"], thrown=THROWN)
    say(f"The energy resolution is {model.description.resolution:.3f} in log10 E.\n")

    say(_truth())

    def show(record: Record) -> None:
        if isinstance(record, Alert):
            say(f"\n{describe(record)}" if record.type == "initial" else headline(record))

    messages = [message for day in SOURCES_BY_DAY for message in _simulate(day)]
    replay(messages, Engine(load_config(example / "flarewatch.toml"), model), out, show)

    with replacing(example / "model.csea") as draft:
        model.save(draft)
    _write_table(example / "gammas.parquet", gammas)
    _write_table(example / "events.parquet", simulation.night_table(messages))
    say("\n" + write_report(out))
    say(f"Inputs:      {example}")


def _gamma_rays() -> dict[str, Floats]:
    """Those that end in the ON circle: a model's area holds for the cuts of its training."""
    table, field = simulation.training_table(TRAINING_EVENTS), simulation.Field()
    energy = np.log10(table["true_energy"])
    rng = np.random.default_rng(0)
    kept = rng.random(len(energy)) < field.camera.acceptance(field.wobble, energy)
    kept &= np.hypot(*field.camera.scatter(energy, rng)) < ON_RADIUS
    return {name: column[kept] for name, column in table.items()}


def _simulate(day: int) -> list[Message]:
    number = day - min(SOURCES_BY_DAY)
    night = replace(NIGHT, start=NIGHT.start + day * DAY, first_run=100 * (number + 1))
    night = replace(night, runs=SHORT_NIGHT) if day else night
    field = simulation.Field(SOURCES_BY_DAY[day], zenith=(25, 15) if day else (35, 15, 15, 35))
    return simulation.simulate_field(field, night, seed=number)


def _truth() -> str:
    burst = moment(iso_time(NIGHT.start + BURST_DAY * DAY + BURST.start))
    flare = moment(iso_time(NIGHT.start + FLARE.start))
    return (
        f"Watching {len(SOURCES_BY_DAY)} simulated nights of {SOURCE.target}. The truth:\n"
        f"  {burst}: a burst of {duration(BURST.length)} at RA {UNLISTED.ra}, Dec {UNLISTED.dec},"
        " where no source is listed.\n"
        f"  {flare}: the blazar flares for {duration(FLARE.length)}, to {FLARE.factor} times its"
        f" rate, and its index hardens by {-FLARE.index_change}."
    )


def _write_table(path: Path, columns: Mapping[str, Any]) -> None:
    with replacing(path) as draft:
        pq.write_table(pa.table(dict(columns)), draft)
