"""The commands and the Python interface as whole processes, start-up included, beside their peers.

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
from typing import NamedTuple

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

# An installed package has its byte code.
ENVIRONMENT = os.environ | ONE_THREAD | {"PYTHONDONTWRITEBYTECODE": ""}

# The peak that the kernel reports for a child would include this script's own size.
FLAREWATCH = """
import atexit, sys
atexit.register(lambda: sys.stderr.write(open("/proc/self/status").read()))
from flarewatch.cli import main
main()
"""

PYTHON = """
import flarewatch
def tables(results):
    return results.windows, results.runs, results.nights, results.alerts
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # of the first process


def measure(*command):
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=ENVIRONMENT)
    after, wall = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - start
    assert done.returncode == 0, done.stderr
    peak = re.search(r"VmHWM:\s*(\d+)", done.stderr)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Cost(wall, cpu, int(peak[1]) / 1024 if peak else 0)


def flarewatch(*arguments, repeats=1):
    """The cost of the fastest run."""
    return min(measure(sys.executable, "-c", FLAREWATCH, *arguments) for _ in range(repeats))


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
        _, seconds, megabytes = flarewatch(command, path, *options, *output, repeats=repeats)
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


def archive_rows(folder):
    """All the H.E.S.S. runs on one core, on two, and through gammapy."""
    runs = sorted(DATA.glob("hess/*/*.fits.gz"))
    flarewatch("replay", *DATA.glob("hess/flare/*33789*"), "-o", folder / "scratch")  # compiles
    peer = None
    if python := os.environ.get("GAMMAPY_PYTHON"):
        peer = measure(python, Path(__file__).with_name("speed_gammapy.py"), *runs)
        yield "gammapy: a fit and a map of each run", f"{peer.cpu:.1f}", f"{peer.wall:.1f}", "1", ""
    for jobs in (1, 2):
        ours = flarewatch("replay", *runs, "--jobs", jobs, "-o", folder / f"jobs-{jobs}")
        faster = f"{peer.cpu / ours.cpu:.1f}" if peer else ""
        times = f"{ours.cpu:.1f}", f"{ours.wall:.1f}"
        yield f"`replay --jobs {jobs}`", *times, faster, f"{ours.megabytes:.0f}"
    for path in (folder / "jobs-1").glob("*.json*"):
        assert path.read_bytes() == (folder / "jobs-2" / path.name).read_bytes(), path.name


def feature_rows(folder):
    """After `archive_rows`, whose results they use."""
    hess, results = DATA / "hess", folder / "jobs-1"
    one = "--jobs", 1, "-o", folder / "scratch"
    commands = {
        "`flarewatch --help`": ["--help"],
        "`sources Crab`": ["sources", "Crab"],
        "`replay` of one run": ["replay", min(hess.glob("crab/*")), *one],
        "`replay` of FACT's 125 runs": ["replay", DATA / "fact-dl3", *one],
        "`replay --target Crab`, 2 of the 44 runs": ["replay", hess, "--target", "Crab", *one],
        "`replay --resume` of the 44, none new": ["replay", hess, "--resume", results, *one],
    }
    for title, command in commands.items():
        yield title, f"{flarewatch(*command).cpu:.2f}"
    programs = {
        "`import flarewatch`": "pass",
        "`flarewatch.replay` of the 44 runs": f"tables(flarewatch.replay({str(hess)!r}))",
        "`flarewatch.load` of their results": f"tables(flarewatch.load({str(results)!r}))",
    }
    for title, program in programs.items():
        yield title, f"{measure(sys.executable, '-c', PYTHON + program).cpu:.2f}"


def main():
    with tempfile.TemporaryDirectory() as name:
        print_table(
            f"Replay of tables with 8 features, at {RATE:,} events/s of sky time",
            ["Input", "Events", "CPU s", "M events/s", "Times the forest", "Peak MB"],
            table_rows(Path(name)),
        )
        if not DATA.is_dir():
            return
        print_table(
            "The 44 H.E.S.S. runs",
            ["Command", "CPU s", "Wall s", "gammapy's CPU s over these", "Peak MB"],
            archive_rows(Path(name)),
        )
        print_table("Other uses", ["Command", "CPU s"], feature_rows(Path(name)))


if __name__ == "__main__":
    main()
