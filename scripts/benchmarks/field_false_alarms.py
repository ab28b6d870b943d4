"""False alarms in simulated fields with all that real ones do to the background.

Usage: field_false_alarms.py blind|known [HOURS] [HOURS_PER_FALSE_ALARM]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

import numpy as np
from markdown_table import print_table

from field_runs import alerts, finds, runs_of, troubled_field
from flarewatch import simulation as toy
from flarewatch.config.analysis import Analysis, Detection
from flarewatch.config.targets import QuietLevel, Target
from flarewatch.engine.field import FieldSettings

NIGHT = toy.Night(runs=10, run_length=1800, features=False, batch=1800)
HOURS = NIGHT.runs * NIGHT.run_length / 3600

FIRST_SEED = 2_000_000
"""The search was developed on lower ones. Take new ones after any change that these lead to."""

# Each kind of field: its share of the hours, its target, and its own settings.
FIELDS = {
    "2 events/s, with a response": (0.45, {}, {}),
    "2 events/s, no response": (0.35, {}, {"response": False}),
    "0.5 events/s, a narrow camera, no response": (
        0.1,
        {},
        {"background": 0.5, "camera": toy.Camera(radius=1.5, width=0.6), "response": False},
    ),
    "A target of 1 Crab, with 20-fold flares": (0.06, {"flux": 2e-11}, {}),
    "The same with twice the point spread, no response": (
        0.036,
        {"flux": 2e-11},
        {"camera": toy.Camera(psf=0.2), "response": False},
    ),
    "50 events/s": (0.004, {}, {"background": 50.0}),
}


def blind(hours=5000.0, hours_per_false_alarm=1000.0):
    analysis = Analysis(detection=Detection(hours_per_false_alarm=hours_per_false_alarm))
    settings = FieldSettings("benchmark", analysis)

    def row(number, name):
        share, *kind = FIELDS[name]
        nights, found = max(round(share * hours / HOURS), 1), 0
        # The search goes event by event. Only a flare's halo is judged slice by slice.
        length = 5 if kind[0] else 30
        for night in range(nights):
            seed = FIRST_SEED + 10_000 * number + night
            field = troubled_field(np.random.default_rng(seed), NIGHT, *kind)
            runs = runs_of(toy.simulate_field(field, NIGHT, seed))
            found += len(list(finds(runs, settings=settings, slice_length=length)))
        return name, f"{nights * HOURS:.0f}", found, f"{nights * HOURS / hours_per_false_alarm:g}"

    rows = (row(*each) for each in enumerate(FIELDS))
    print_table("False finds", ["Field", "Hours", "Finds", "Allowed"], rows)


def at_known_targets(hours=100.0, hours_per_false_alarm=5.0):
    """The whole engine, with a threshold so low that false alarms can be counted."""
    detection = Detection(hours_per_false_alarm=hours_per_false_alarm)

    def row(name, flux):
        level = Target(QuietLevel(flux=flux, index=2.7))
        analysis, count = Analysis(detection=detection, targets={toy.Source.target: level}), 0
        for seed in range(FIRST_SEED, FIRST_SEED + (nights := round(hours / HOURS))):
            target = {"flux": flux * detection.tolerance, "flares": ()}
            field = troubled_field(np.random.default_rng(seed), NIGHT, target, {})
            raised = alerts(runs_of(toy.simulate_field(field, NIGHT, seed)), analysis)
            count += sum(alert.target == toy.Source.target for alert in raised)
        return name, f"{nights * HOURS:.0f}", count, f"{nights * HOURS / hours_per_false_alarm:g}"

    rows = row("Dark", 0.0), row("1 Crab, at the edge of its tolerance", 2e-11)
    print_table("False alarms at the target", ["Target", "Hours", "Alerts", "Allowed"], rows)


if __name__ == "__main__":
    part = {"blind": blind, "known": at_known_targets}[sys.argv[1]]
    part(*map(float, sys.argv[2:]))
