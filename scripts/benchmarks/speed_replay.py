"""`replay` and `baseline` as whole processes, start-up included, beside their peers.

Times are the process's CPU seconds in all threads, and memory is its peak resident size (Linux).
Set GAMMAPY_PYTHON to a Python that has gammapy, for the row that compares with it.
"""

import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from markdown_table import print_table
from sklearn.ensemble import RandomForestRegressor
from speed import ONE_THREAD

from csea.model import train_model
from flarewatch import simulation

DATA = Path(__file__).parents[3] / "shared" / "data"
DUSK = 1768510800.0
RATE = 5000
"""Events a second of sky time, in all streams together."""

GROUP = 500_000

# The peak that the kernel reports for a child would include this script's own size.
FLAREWATCH = """
import atexit, sys
atexit.register(lambda: sys.stderr.write(open("/proc/self/status").read()))
from flarewatch.cli import main
main()
"""


def measure(*command):
    """CPU seconds of a command, and what it wrote to standard error."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=os.environ | ONE_THREAD
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == 0, done.stderr
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stderr


def flarewatch(*arguments, repeats=1):
    """The fastest run's seconds and megabytes."""
    runs = (measure(sys.executable, "-c", FLAREWATCH, *arguments) for _ in range(repeats))
    seconds, status = min(runs)
    return seconds, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def event_groups(events, streams, shuffled):
    """Tables of simulated gamma rays, each drawn anew from one large sample."""
    rng = np.random.default_rng(2)
    sample = simulation.sample_events(GROUP, simulation.power_law(2.7), seed=1)
    targets = pa.array([f"Source {n}" for n in range(streams)])
    for first in range(0, events, GROUP):
        count = min(GROUP, events - first)
        rows = rng.permutation(GROUP)[:count]
        if shuffled:
            seconds = rng.uniform(0, events / RATE, count)
        else:
            seconds = np.sort(rng.uniform(first, first + count, count)) / RATE
        yield pa.table(
            {
                "time": DUSK + seconds,
                "target": targets.take(rng.integers(streams, size=count)),
                **{name: sample[name][rows] for name in (*simulation.FEATURES, "zenith")},
            }
        )


def write_events(path, events, streams=1, shuffled=False):
    groups = event_groups(events, streams, shuffled)
    first = next(groups)
    open_writer = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pq.ParquetWriter
    with open_writer(path, first.schema) as writer:
        writer.write_table(first)
        for group in groups:
            writer.write_table(group)
    return path


def forest_rate(training):
    """Events a second of scikit-learn's 30-tree `predict` alone, on events in memory."""

    def matrix(table):
        return np.column_stack([table[name] for name in simulation.FEATURES])

    forest = RandomForestRegressor(30, min_samples_leaf=5, max_features=0.5, random_state=0)
    forest.fit(matrix(training), np.log10(training["true_energy"]))
    events = matrix(simulation.sample_events(GROUP, simulation.power_law(2.7), seed=1))
    start = time.process_time()
    forest.predict(events)
    return len(events) / (time.process_time() - start)


def table_rows(folder):
    training = simulation.training_table(50_000)
    features = {name: training[name] for name in simulation.FEATURES}
    model = folder / "model.csea"
    train_model(features, np.log10(training["true_energy"]), zenith=training["zenith"]).save(model)
    peer = forest_rate(training)
    yield "scikit-learn, 30-tree `predict` alone", f"{GROUP:,}", "", f"{peer / 1e6:.2f}", "1", ""

    def row(title, path, events, command="replay", settings="", repeats=1):
        (folder / "settings.toml").write_text(settings)
        options = "--model", model, "--config", folder / "settings.toml"
        output = "-o", folder / command
        seconds, megabytes = flarewatch(command, path, *options, *output, repeats=repeats)
        rate = events / seconds
        figures = f"{seconds:.2f}", f"{rate / 1e6:.2f}", f"{rate / peer:.1f}", f"{megabytes:.0f}"
        return title, f"{events:,}", *figures

    table, text = folder / "events.parquet", folder / "events.csv"
    yield row("Parquet, small and warm", write_events(table, 10_000), 10_000, repeats=3)
    yield row("Parquet", write_events(table, 3_000_000), 3_000_000)
    yield row("`baseline` of the same", table, 3_000_000, "baseline")
    yield row("Windows of 6,000 s", table, 3_000_000, settings="[windows]\nlength = 6000")
    for streams in (10, 100):
        yield row(f"{streams} streams", write_events(table, 3_000_000, streams), 3_000_000)
    yield row("Parquet, 10 times the events", write_events(table, 30_000_000), 30_000_000)
    for events in (1_000_000, 10_000_000):
        yield row("Parquet, shuffled", write_events(table, events, shuffled=True), events)
    for events in (500_000, 5_000_000):
        yield row("CSV", write_events(text, events), events)


def process_rows(folder):
    yield "`flarewatch --help`", f"{flarewatch('--help', repeats=5)[0]:.2f}", "", ""
    runs = sorted((DATA / "hess" / "flare").glob("*.fits.gz"))
    if not runs:
        return
    ours = flarewatch("replay", *runs, "--out", folder / "flare", repeats=3)[0]
    peer = ["not run", ""]
    if python := os.environ.get("GAMMAPY_PYTHON"):
        script = Path(__file__).with_name("gammapy_reduction.py")
        seconds = min(measure(python, script, *runs)[0] for _ in range(2))
        peer = [f"{seconds:.2f}", f"{seconds / ours:.1f}"]
    yield "`replay` of the 8 H.E.S.S. flare runs", f"{ours:.2f}", *peer


def main():
    with tempfile.TemporaryDirectory() as name:
        print_table(
            f"Replay of tables with 8 features, at {RATE:,} events/s of sky time",
            ["Input", "Events", "CPU s", "M events/s", "Times the forest", "Peak MB"],
            table_rows(Path(name)),
        )
        print_table(
            "Whole processes",
            ["Command", "CPU s", "gammapy, CPU s", "Times faster"],
            process_rows(Path(name)),
        )


if __name__ == "__main__":
    main()
