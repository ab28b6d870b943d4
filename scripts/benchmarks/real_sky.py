"""Fluxes, backgrounds and alerts on public H.E.S.S. and FACT runs, beside gammapy's values.

These are checks of the software, and no claims about the sources.
"""

import csv
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from markdown_table import print_table

from csea.sphere import unproject
from flarewatch.config import Config
from flarewatch.data.catalogue import known_sources
from flarewatch.data.messages import RunStart
from flarewatch.data.records import Alert, Run, unix_time
from flarewatch.engine import Engine
from flarewatch.io.readers import read_messages

DATA = Path(__file__).parents[3] / "shared" / "data"
HESS, FACT = DATA / "hess", DATA / "fact-dl3"
QUIET_PKS = {"PKS 2155-304": {"baseline": {"flux": 1.5e-12, "index": 3.5}}}


def read(path):
    return list(read_messages([path], Config()))


def analyse(messages, targets=None):
    engine = Engine(msgspec.convert({"targets": targets or {}}, Config))
    records = [record for message in messages for record in engine.process(message)]
    records += engine.finish()
    return [r for r in records if type(r) is Run], [r for r in records if type(r) is Alert]


def compare_with_gammapy(runs):
    by_number = {run.run: run for run in runs if run.target in ("PKS 2155-304", "Crab Nebula")}
    rows, pulls, livetimes = [], [], []
    with (HESS / "gammapy-reference.csv").open() as file:
        for peer in csv.DictReader(file):
            run, flux = by_number[int(peer["run"])], float(peer["flux_above_1tev"])
            pulls.append((run.power_law_flux - flux) / float(peer["flux_error"]))
            livetimes.append(run.livetime / float(peer["livetime_s"]) - 1)
            rows.append((run.run, f"{run.power_law_flux:.3e}", f"{flux:.3e}", f"{pulls[-1]:+.2f}"))
    header = ["Run", "Power law", "gammapy", "Difference in errors"]
    print_table("H.E.S.S. runs, cm-2 s-1 above 1 TeV", header, rows)
    print(
        f"\nFlux: {np.median(np.abs(pulls)):.2f} errors in the median, {np.abs(pulls).max():.2f} "
        f"at worst. Live time: {np.abs(livetimes).max():.3%} at worst."
    )


def fact_together():
    with tempfile.TemporaryDirectory() as folder:
        stored = Path(folder) / "crab.json"
        command = [sys.executable, "-m", "flarewatch", "baseline", str(FACT), "-o", str(stored)]
        subprocess.run(command, check=True, capture_output=True)
        (crab,) = json.loads(stored.read_text())["baselines"]
    print(
        f"\nFACT's Crab runs together: {crab['flux']:.3g} cm-2 s-1 (gammapy: 1.88e-11), "
        f"index {crab['index']:.2f} (2.77)."
    )


def extended_source(runs):
    own = [run for run in runs if run.target == "MSH 15-52"]
    flux, error = np.array([(run.power_law_flux, run.flux_error) for run in own]).T
    mean = f"{flux.mean():.2e} +- {np.hypot.reduce(error) / len(own):.1e}"
    published = known_sources().named("MSH 15-52").spectrum.flux()
    print(f"\nMSH 15-52 in {len(own)} runs: {mean} cm-2 s-1 (catalogue: {published:.2e}).")


def empty_positions(announced):
    """Rows for the excess at the pointing, and at three places at each of three offsets."""
    offsets = np.repeat([0, 0.7, 1.2, 1.7], [1, 3, 3, 3])
    turns = np.radians([0, 0, 120, 240, 60, 180, 300, 0, 120, 240])
    found = {offset: [] for offset in offsets}
    for path in sorted((HESS / "empty").glob("*.fits.gz")):
        start, *rest = read(path)
        east, north = offsets * np.sin(turns), offsets * np.cos(turns)
        places = np.transpose(unproject(east, north, start.pointing_ra, start.pointing_dec))
        targets = {f"{n}": {"ra": ra, "dec": dec} for n, (ra, dec) in enumerate(places.tolist())}
        if not announced:
            start = replace(start, pointing_ra=None, pointing_dec=None)
        for run in analyse([replace(start, ra=None, dec=None), *rest], targets)[0]:
            if run.target in targets and run.livetime:
                counts = run.significance, run.n_on, run.n_on - run.excess
                found[offsets[int(run.target)]].append(counts)
    for offset, values in found.items():
        significance, n_on, background = np.transpose(values)
        ratio = f"{n_on.sum() / background.sum():.3f} +- {n_on.sum() ** -0.5:.3f}"
        how = "announced" if announced else "from the events"
        yield how, offset, len(values), ratio, f"{significance.std():.2f}"


def cold_start(path):
    messages = read(path)
    start = next(message for message in messages if isinstance(message, RunStart))
    delays = (f"{unix_time(a.time) - start.start:.0f}" for a in analyse(messages, QUIET_PKS)[1])
    return start.run, next(delays, "missed")


def main():
    folders = [*(HESS / name for name in ("flare", "quiet", "crab", "extended", "empty")), FACT]
    results = {folder.name: analyse(read(folder)) for folder in folders}
    compare_with_gammapy([run for runs, _ in results.values() for run in runs])
    fact_together()
    extended_source(results["extended"][0])

    def summary(name, runs, alerts):
        hours = sum({run.run: run.livetime for run in runs}.values()) / 3600
        return name, len({r.target for r in runs}), f"{hours:.1f}", len({a.episode for a in alerts})

    rows = (summary(name, *result) for name, result in results.items())
    print_table("With no configuration", ["Data", "Sources", "Live hours", "Episodes"], rows)
    header = ["Pointing", "Offset, deg", "Positions", "ON / background", "Scatter of significances"]
    print_table("Empty sky", header, [*empty_positions(True), *empty_positions(False)])
    runs = sorted((HESS / "flare").glob("*.fits.gz"))
    print_table("Each flare run alone", ["Run", "First alert, s"], map(cold_start, runs))


if __name__ == "__main__":
    main()
