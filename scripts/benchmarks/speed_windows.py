"""CPU time to close one window and make its record, for sources from absent to bright.

It is the cost of a simulated hour with a window each 30 s, less that with one each 10 minutes.
It uses only what release 0.1.0 has too, so PYTHONPATH can point it at that release.

    python scripts/benchmarks/speed_windows.py
"""

import time

import msgspec
from markdown_table import print_table
from threadpoolctl import threadpool_limits

from flarewatch.config import Config
from flarewatch.engine import Engine
from flarewatch.simulation import Night, Source, simulate_night

FLUXES = {"none": 0.0, "Crab": 2e-11, "30 Crab": 6e-10}


def cost(messages, flux, step):
    """The least CPU seconds of three replays, and the number of records."""
    target = {"baseline": {"flux": flux or 1e-13, "index": 2.7}}
    tables = {"windows": {"step": step}, "targets": {Source().target: target}}
    seconds = []
    for _ in range(3):
        engine, begin = Engine(msgspec.convert(tables, Config)), time.process_time()
        records = [record for message in messages for record in engine.process(message)]
        seconds.append(time.process_time() - begin)
    return min(seconds), len(records)


def main():
    rows = []
    for name, flux in FLUXES.items():
        messages = simulate_night([Source(flux=flux)], Night(runs=3, features=False))
        (many, windows), (few, others) = (cost(messages, flux, step) for step in (30, 600))
        rows.append([name, f"{(many - few) / (windows - others) * 1e3:.2f}"])
    print_table("Closing a window", ["Source", "CPU ms"], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
