"""Three brokers, each killed in turn, under a daemon with its default settings."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from faults import Ordeal
from flarewatch.config.service import Kafka
from flarewatch.service.check import check
from rig import Cluster


def main():
    folder = Path(tempfile.mkdtemp(prefix="flarewatch-cluster-"))
    print(f"Logs are in {folder}", file=sys.stderr)
    with (
        Cluster(folder) as cluster,
        Ordeal(folder, cluster, Kafka().session_timeout, speed=10) as ordeal,
    ):
        ordeal.daemon.ready()
        print(*check(ordeal.site.config), sep="\n", file=sys.stderr)
        for broker in cluster.brokers:
            print(f"Killing {broker.address}", file=sys.stderr)
            ordeal.kill_broker_of_cluster(broker)
    counts = ", ".join(f"{len(records)} {kind}" for kind, records in ordeal.expected.items())
    print(f"Each once, and equal to the replay: {counts}")
    print("Seconds from each kill to the next window:", *(f"{s:.0f}" for s in ordeal.recoveries))


if __name__ == "__main__":
    main()
