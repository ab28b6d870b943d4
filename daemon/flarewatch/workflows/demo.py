"""`flarewatch demo`: a simulated night with one flare, through the real engine."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from csea.model import Thrown, train_model
from flarewatch import simulation
from flarewatch.config import load_config
from flarewatch.data.records import Alert, Record, iso_time
from flarewatch.engine import Engine
from flarewatch.io.files import replacing
from flarewatch.notices.wording import describe, duration, moment
from flarewatch.report.folder import write_report
from flarewatch.workflows.replay import replay

TRAINING_EVENTS = 40_000
NIGHT = simulation.Night(runs=7, run_length=1680)
FLARE = simulation.Flare(start=4812, length=2100, factor=4, index_change=-0.8)
SOURCE = simulation.Source(
    flux=2e-11, index=2.9, flares=[FLARE], rejected=2, zenith=(35, 15, 15, 35), ra=166.1, dec=38.2
)
THROWN = Thrown(*simulation.thrown_numbers(TRAINING_EVENTS)[:5])

CONFIGURATION = f"""\
model = "model.csea"

[simulation]
events = {THROWN.events:.0f}
index = {THROWN.index}
energy_min = {THROWN.energy_min:.6g}
energy_max = {THROWN.energy_max:.6g}
scatter_radius = {THROWN.scatter_radius}

[targets."{SOURCE.target}"]
baseline = {{ flux = {SOURCE.flux}, index = {SOURCE.index} }}
"""


def run_demo(out: Path, say: Callable[[str], None]) -> None:
    """Also leaves its inputs in `out`/example, on which to try the other commands."""
    example = out / "example"
    with replacing(example / "flarewatch.toml") as draft:
        draft.write_text(CONFIGURATION, encoding="utf-8")

    say(f"Training on {TRAINING_EVENTS:,} simulated gamma rays ...")
    gammas = simulation.training_table(TRAINING_EVENTS)
    features = {name: gammas[name] for name in simulation.FEATURES}
    energy = np.log10(gammas["true_energy"])
    model = train_model(features, energy, zenith=gammas["zenith"], thrown=THROWN)
    say(f"The energy resolution is {model.description.resolution:.3f} in log10 E.\n")

    say(
        f"Watching a simulated night of {duration(NIGHT.length)}. The truth: {SOURCE.target} flares"
        f" at {moment(iso_time(NIGHT.start + FLARE.start))}\nfor {duration(FLARE.length)}, to"
        f" {FLARE.factor} times its rate, and its index goes from {SOURCE.index}"
        f" to {SOURCE.index + FLARE.index_change:.1f}.\n"
    )

    def show(record: Record) -> None:
        if isinstance(record, Alert):
            say(describe(record) + "\n")

    messages = simulation.simulate_night([SOURCE], NIGHT)
    replay(messages, Engine(load_config(example / "flarewatch.toml"), model), out, show)

    with replacing(example / "model.csea") as draft:
        model.save(draft)
    _write_table(example / "gammas.parquet", gammas)
    _write_table(example / "events.parquet", simulation.night_table(messages))
    say(write_report(out))
    say(f"Inputs:      {example}")


def _write_table(path: Path, columns: Mapping[str, Any]) -> None:
    with replacing(path) as draft:
        pq.write_table(pa.table(dict(columns)), draft)
