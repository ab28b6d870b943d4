"""Fluxes, live times and alerts on public H.E.S.S. and FACT runs, beside gammapy's values.

These are checks of the software, and no claims about the sources.
"""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from markdown_table import print_table

from flarewatch.data.records import unix_time
from flarewatch.results import read_results

DATA = Path(__file__).parents[3] / "shared" / "data"
HESS, FACT = DATA / "hess", DATA / "fact-dl3"
QUIET_PKS = '[targets."PKS 2155-304"]\nbaseline = { flux = 1.5e-12, index = 3.5 }\n'


def flarewatch(*arguments):
    command = [sys.executable, "-m", "flarewatch", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def replay(folder, *arguments):
    flarewatch("replay", *arguments, "--out", folder / "results")
    return read_results(folder / "results")


def compare_with_gammapy(runs):
    by_number = {run.run: run for run in runs}
    rows, pulls, livetimes = [], [], []
    with (HESS / "gammapy-reference.csv").open() as file:
        for peer in csv.DictReader(file):
            run, flux = by_number[int(peer["run"])], float(peer["flux_above_1tev"])
            pulls.append((run.flux - flux) / float(peer["flux_error"]))
            livetimes.append(run.livetime / float(peer["livetime_s"]) - 1)
            figures = f"{run.flux:.3e}", f"{flux:.3e}", f"{pulls[-1]:+.2f}", f"{run.index:.2f}"
            rows.append((run.run, *figures, f"{float(peer['index']):.2f}"))
    header = ["Run", "Flux", "gammapy", "Difference in errors", "Index", "gammapy"]
    print_table("H.E.S.S. runs, cm-2 s-1 above 1 TeV", header, rows)
    print(
        f"\nFlux: {np.median(np.abs(pulls)):.2f} errors in the median, {np.abs(pulls).max():.2f} "
        f"at worst. Live time: {np.abs(livetimes).max():.3%} at worst."
    )


def summary(title, results):
    hours = sum(run.livetime for run in results.runs) / 3600
    closest = max(
        w.evidence / w.evidence_threshold for w in results.windows if w.evidence is not None
    )
    episodes = len({alert.episode for alert in results.alerts})
    return title, len(results.runs), f"{hours:.1f}", episodes, f"{closest:.2f}"


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pks, dark, crab, fact = (folder / f for f in ("a.toml", "b.toml", "c.json", "d.json"))
        pks.write_text(QUIET_PKS)
        flarewatch("baseline", HESS / "crab", "-o", crab)
        flarewatch("baseline", FACT, "-o", fact)
        empty = replay(folder, HESS / "empty")
        targets = {json.dumps(run.target) for run in empty.runs}
        dark.write_text("".join(f"[targets.{t}]\nbaseline = {{ flux = 0 }}\n" for t in targets))
        cases = {
            "Flare night, configured baseline": replay(folder, HESS / "flare", "--config", pks),
            "Quiet runs, configured baseline": replay(folder, HESS / "quiet", "--config", pks),
            "Crab, its own baseline": replay(folder, HESS / "crab", "--baseline", crab),
            "Empty sky, learned baselines": empty,
            "Empty sky, `flux = 0`": replay(folder, HESS / "empty", "--config", dark),
            "FACT Crab, its own baseline": replay(folder, FACT, "--baseline", fact),
        }
        compare_with_gammapy([run for results in cases.values() for run in results.runs])
        (together,) = json.loads(fact.read_text())["baselines"]
        print(
            f"\nFACT's Crab runs together: {together['flux']:.3g} cm-2 s-1 (gammapy: 1.88e-11), "
            f"index {together['index']:.2f} (2.77)."
        )
        header = ["Data", "Runs", "Live hours", "Episodes", "Highest evidence / threshold"]
        print_table("Alerts", header, (summary(*case) for case in cases.items()))

        def cold_start(path):
            results = replay(folder, path, "--config", pks)
            (run,) = results.runs
            delays = (f"{unix_time(a.time) - unix_time(run.start):.0f}" for a in results.alerts)
            return run.run, next(delays, "missed")

        runs = sorted((HESS / "flare").glob("*.fits.gz"))
        print_table("Each flare run alone", ["Run", "First alert, s"], map(cold_start, runs))


if __name__ == "__main__":
    main()
