"""Seeded nonsense through the broker. The daemon must go on, and a sound stream lose nothing."""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

import fuzz
from rig import Broker, Site


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="flarewatch-fuzz-"))
    print(f"Logs are in {folder}", file=sys.stderr)
    baseline = '[targets."Toy blazar"]\nbaseline = { rate = 1 }'
    with Broker(folder / "broker") as broker, Site(folder, broker, tables=baseline) as site:
        refused, errors = fuzz.withstand(site, options.cases, options.seed, seconds=3600)
    print(f"{options.cases} cases, {refused} dead letters, {errors:.0f} errors in the engine")


if __name__ == "__main__":
    main()
