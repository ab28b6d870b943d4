"""The full fault suite, with the default session time-out. It takes about twenty minutes."""

import argparse
import random
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from faults import Ordeal
from flarewatch.config.service import Kafka
from rig import Broker


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--speed", type=float, default=10, help="of the sky; 1 is real time")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="flarewatch-faults-"))
    print(f"Logs are in {folder}", file=sys.stderr)
    with (
        Broker(folder / "broker") as broker,
        Ordeal(
            folder, broker, Kafka().session_timeout, options.seed, speed=options.speed, warm=True
        ) as ordeal,
    ):
        kills = [
            ordeal.kill_daemon,
            ordeal.kill_daemon_in_transaction,
            ordeal.kill_daemon_at_any_time,
        ]
        faults = [[kills[i % 3]] for i in range(options.kills)]
        faults += [[ordeal.kill_broker], [lambda: ordeal.kill_broker(seconds=45)]]
        faults += [[ordeal.join, ordeal.leave], [ordeal.join, ordeal.freeze, ordeal.leave]] * 2
        random.Random(options.seed).shuffle(faults)
        for number, steps in enumerate(faults, 1):
            print(f"{number}/{len(faults)}", *(step.__name__ for step in steps), file=sys.stderr)
            for step in steps:
                step()
    counts = ", ".join(f"{len(records)} {kind}" for kind, records in ordeal.expected.items())
    print(f"{options.kills} kills, 2 broker kills, 4 joins and leaves, 2 freezes")
    print(f"Each once, and equal to the replay: {counts}")
    print(
        f"From restart to the first new window, of {len(ordeal.recoveries)} timed: median "
        f"{statistics.median(ordeal.recoveries):.1f} s, longest {max(ordeal.recoveries):.1f} s"
    )


if __name__ == "__main__":
    main()
