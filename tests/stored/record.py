"""Record what a user of this release would have stored, for later releases to open.

python tests/stored/record.py tests/stored/NAME

All data are simulated. The daemon is stopped in the middle of a flare; `later.parquet` holds the
rest of that night. Add a folder when a format changes, and never rewrite an old one.
"""

import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import pyarrow as pa
import pyarrow.parquet as pq

from command import flarewatch
from flarewatch import simulation
from flarewatch.simulation import Flare, Night, Source
from rig import Site

SETTINGS = """\
model = "model.csea"
baseline = "baselines.json"
watch = "incoming"
[windows]
length = 600
step = 600
"""


def night(*flares, start=simulation.night.DUSK):
    messages = simulation.simulate_night(
        [Source(flares=flares, background=0.01)], Night(runs=1, run_length=4800, start=start)
    )
    return pa.table(simulation.night_table(messages))


def record(work, folder):
    pq.write_table(pa.table(simulation.training_table(2000, zenith=20.0)), work / "gammas.parquet")
    pq.write_table(night(start=simulation.night.DUSK - 86400), work / "quiet.parquet")
    for command in (
        "train gammas.parquet --energy-column true_energy -o model.csea",
        "baseline quiet.parquet --model model.csea -o baselines.json",
    ):
        flarewatch(*command.split(), cwd=work)

    events = night(Flare(900, 600))
    cut = events["time"].to_numpy().searchsorted(simulation.night.DUSK + 1300)
    (work / "incoming").mkdir()
    pq.write_table(events[:cut], work / "incoming" / "earlier.parquet")
    with Site(work, top=SETTINGS) as site:
        daemon = site.daemon()
        daemon.wait_for(lambda: "earlier.parquet" in daemon.log)
        daemon.stop()

    shutil.copytree(work / "a-results", folder / "output")
    for name in "model.csea", "baselines.json":
        shutil.copy(work / name, folder)
    (folder / "flarewatch.toml").write_text(SETTINGS)
    pq.write_table(events[cut:], folder / "later.parquet")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        record(Path(name), Path(sys.argv[1]))
