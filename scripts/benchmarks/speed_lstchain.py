"""Replay of one lstchain DL2 file of 1.5 M invented events, beside other checkouts of Flarewatch.

python scripts/benchmarks/speed_lstchain.py [CHECKOUT...]
"""

import sys
import tempfile
from pathlib import Path

import erfa
import h5py
import numpy as np
from markdown_table import print_table
from speed_replay import FLAREWATCH, measure

from csea.sphere import unproject
from flarewatch.io.readers.formats.lstchain import KEY, SITE
from flarewatch.io.readers.horizontal import to_icrs

EVENTS, RATE, START = 1_500_000, 5000.0, 1606010400.0
CRAB, POINTING = (83.6331, 22.0145), (83.6331, 22.4145)
OTHER_COLUMNS = 40
SETTINGS = f"""
[columns]
default_target = "Crab"
[targets.Crab]
ra = {CRAB[0]}
dec = {CRAB[1]}
"""


def horizontal(ra, dec, time):
    """Azimuth and altitude in radians, good to 0.01 deg, by way of the zenith's place."""
    overhead, latitude = to_icrs(np.zeros(1), np.full(1, 90.0), np.full(1, START), SITE)
    hour_angle = overhead + (time - START) * 360.9856 / 86400 - ra
    return erfa.hd2ae(np.radians(hour_angle), np.radians(dec), np.radians(latitude))


def write_dl2(path):
    rng = np.random.default_rng(0)
    waits = 7e-6 + rng.exponential(1 / RATE, EVENTS)
    time = START + waits.cumsum()
    az_tel, alt_tel = horizontal(*POINTING, time)
    az, alt = horizontal(*unproject(*rng.normal(0, 1, (2, EVENTS)), *POINTING), time)
    columns = {
        "obs_id": np.full(EVENTS, 2965),
        "event_id": np.arange(EVENTS) + 1,
        "event_type": np.where(rng.random(EVENTS) < 0.02, 2, 32),
        "dragon_time": time,
        "delta_t": waits,
        "az_tel": az_tel.astype(np.float32),
        "alt_tel": alt_tel.astype(np.float32),
        "reco_az": az,
        "reco_alt": alt,
        "reco_energy": 0.03 * (1 + rng.pareto(1.2, EVENTS)),
        "gammaness": rng.beta(1.5, 3, EVENTS),
    } | {f"parameter_{n}": rng.random(EVENTS, np.float32) for n in range(OTHER_COLUMNS)}
    with h5py.File(path, "w") as file:
        file[KEY] = np.rec.fromarrays(columns.values(), names=list(columns))


def rows(folder, checkouts):
    write_dl2(dl2 := folder / "dl2.h5")
    (settings := folder / "settings.toml").write_text(SETTINGS)
    for number, checkout in enumerate(checkouts):
        python = "env", f"PYTHONPATH={checkout}/models:{checkout}/daemon", sys.executable
        replay = "replay", dl2, "--config", settings, "-o", folder / str(number)
        costs = [measure(*python, "-c", FLAREWATCH, *replay) for _ in range(3)]
        yield str(checkout), f"{min(cost.cpu for cost in costs):.2f}", f"{costs[-1].megabytes:.0f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print_table(
            f"Replay of an lstchain DL2 file of {EVENTS:,} events, the best of three",
            ["Checkout", "CPU s", "Peak MB"],
            rows(Path(name), [Path(__file__).parents[2], *sys.argv[1:]]),
        )
