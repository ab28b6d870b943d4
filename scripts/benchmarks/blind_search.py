"""The blind search and the test at known targets, on public H.E.S.S. and FACT runs and simulations.

Usage: blind_search.py [flare] [known] [silence] [bursts] [positions] [speed]

These are checks of the software, and no claims about the sources.
"""

import sys
import time
from bisect import bisect_left
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))


import numpy as np
from astropy.io import fits
from binned_maps import BinnedMaps
from markdown_table import print_table

from csea.response import CELL_EDGES
from csea.sphere import project, unproject
from field_runs import (
    BURSTS,
    DATA,
    MOST_PHOTONS,
    QUIET_PKS,
    SETTINGS,
    UNLISTED,
    Burst,
    Run,
    alerts,
    finds,
    real_runs,
    runs_of,
)
from flarewatch import simulation as toy
from flarewatch.data.field import Position
from flarewatch.data.messages import Events, RunStart, RunStop, StreamKey
from flarewatch.data.records import unix_time
from flarewatch.engine.field.search import FieldSearch
from flarewatch.engine.state import search as stored
from flarewatch.io.readers.dl3.hdus import copy_table, kind_of
from flarewatch.io.readers.dl3.response import field_response

TRIALS = 92


def flare():
    def row(run):
        truth = unproject(*project(run.opening.ra, run.opening.dec, *run.pointing), *UNLISTED)
        turned, cells = run.turned_to(*UNLISTED, "Nothing"), [run.opening.run]
        for variant in (turned, turned.without_response()):
            (alert,) = alerts([variant])
            miss = Position(alert.ra, alert.dec).separation(*truth)
            delay = unix_time(alert.time) - run.opening.start
            cells += [f"{delay:.0f}", f"{miss:.3f}", f"{alert.position_error:.3f}"]
        return cells

    header = ["Run", *["Seconds", "Off by", "Stated error"] * 2]
    rows = map(row, real_runs("hess/flare"))
    print_table("The flare at an unlisted place, with a response and without", header, rows)


def known():
    runs = real_runs("hess/flare")
    delays = [unix_time(alerts([run], QUIET_PKS)[0].time) - run.opening.start for run in runs]
    rows = [(run.opening.run, f"{delay:.0f}") for run, delay in zip(runs, delays, strict=True)]
    rows.append(("Geometric mean", f"{np.exp(np.log(delays).mean()):.1f}"))
    print_table("The flare against its quiet level, each run alone", ["Run", "Seconds"], rows)


def silence():
    def row(folder):
        runs = real_runs(folder)
        hours = sum(run.closing.stop - run.opening.start for run in runs) / 3600
        bare = [run.without_response() for run in runs]
        return folder, f"{hours:.1f}", len(alerts(runs)), len(list(finds(bare)))

    rows = map(row, ("hess/empty", "hess/extended", "hess/crab", "hess/quiet", "fact-dl3"))
    print_table("Quiet skies", ["Runs", "Hours", "Alerts", "Finds without a response"], rows)


def mapped(burst, n):
    return binned_maps(burst.number).detects(burst.of(n), burst.start, burst.stop)


@cache
def binned_maps(number):
    return BinnedMaps(real_runs("hess/empty")[number])


def bursts():
    def even_chance(trials, method):
        """The median of the photons that each burst needs, between whole numbers."""
        needed = [
            bisect_left(range(MOST_PHOTONS), True, key=partial(method, burst)) for burst in trials
        ]
        counts = np.arange(MOST_PHOTONS + 1)
        chance = np.searchsorted(np.sort(needed), counts, side="right") / len(needed)
        return np.interp(0.5, chance, counts)

    rows, ratios = [], []
    for length, photons in BURSTS.items():
        trials = [Burst(trial, length) for trial in range(TRIALS)]
        found = np.mean([burst.miss(photons) is not None for burst in trials])
        ours = even_chance(trials, lambda burst, n: burst.miss(n) is not None)
        theirs = even_chance(trials, mapped)
        ratios.append(ours / theirs)
        needed = f"{ours:.1f}", f"{theirs:.1f}", f"{ratios[-1]:.2f}"
        rows.append((length, photons, f"{found:.0%}", *needed))
    header = ["Seconds", "Photons", "Found", "Even chance", "Maps", "Ratio"]
    print_table(f"{TRIALS} bursts of each length in the empty runs", header, rows)
    print(f"\nMean ratio: {np.mean(ratios):.2f}")


def positions():
    def row(name, length, flux, trials=150, **settings):
        night, results = toy.Night(runs=1, run_length=60 + length, features=False), []
        for seed in range(1000, 1000 + trials):
            truth = Position(
                *unproject(*np.random.default_rng(seed).uniform(0.4, 1.1, 2), *UNLISTED)
            )
            burst = toy.Source(flux=0, flares=[toy.Flare(60, length, flux=flux)], **truth._asdict())
            target = toy.Source(flux=0, ra=UNLISTED[0], dec=UNLISTED[1])
            runs = runs_of(toy.simulate_field(toy.Field([target, burst], **settings), night, seed))
            if find := next(finds(runs), None):
                results.append((truth.separation(find.ra, find.dec), find.position_error))
        miss, error = np.array(results).T
        return name, len(miss), f"{np.median(error):.3f}", f"{np.mean(miss < error):.0%}"

    rows = (
        row("1 s, very bright", 1, 1e-8),
        row("10 s", 10, 4e-10),
        row("100 s", 100, 7e-11),
        row("1,000 s", 1000, 1.5e-11),
        row("100 s, no response", 100, 7e-11, response=False),
        row(
            "The same, 0.7 times the spread",
            100,
            7e-11,
            response=False,
            camera=toy.Camera(psf=0.07),
        ),
        row("The same, twice the spread", 100, 1.5e-10, response=False, camera=toy.Camera(psf=0.2)),
    )
    print_table("Simulated bursts", ["Burst", "Found", "Median error", "Within it"], rows)
    misses = [Burst(trial, s).miss(n) for s, n in BURSTS.items() for trial in range(TRIALS)]
    within = [miss < 1 for miss in misses if miss is not None]
    print(f"\nOf {len(within)} bursts of real gamma rays, {np.mean(within):.0%} lie within it.")


def ctao_run(seconds, number=0):
    """Background events drawn from the table of CTAO North."""
    with fits.open(next((DATA / "cta").glob("*.fits.gz"))) as hdus:
        response = field_response(
            {kind_of(h): copy_table(h, ("HDUCLAS3",)) for h in hdus[1:]}, None
        )
    rng, edges = np.random.default_rng(number), np.linspace(0, 4, 161)
    rates = [response.background.at(offset) for offset in (edges[1:] + edges[:-1]) / 2]
    counts = rng.poisson(np.array(rates) * np.pi * np.diff(edges**2)[:, None] * seconds)
    drawn = rng.permutation(np.repeat(np.arange(counts.size), counts.ravel()))
    ring, cell = np.divmod(drawn, counts.shape[1])
    offset = np.sqrt(rng.uniform(edges[ring] ** 2, edges[ring + 1] ** 2))
    turn = rng.uniform(0, 2 * np.pi, len(ring))
    ra, dec = unproject(offset * np.cos(turn), offset * np.sin(turn), *UNLISTED)
    stream, start = StreamKey("CTAO", "Nothing"), toy.Night().start + number * seconds
    times = np.sort(rng.uniform(start, start + seconds, len(ring)))
    energy = 10 ** rng.uniform(CELL_EDGES[cell], CELL_EDGES[cell + 1])
    opening = RunStart(stream, number, start, field=response, ra=UNLISTED[0], dec=UNLISTED[1] + 0.7)
    return Run(
        replace(opening, pointing_ra=UNLISTED[0], pointing_dec=UNLISTED[1]),
        Events(stream, times, np.zeros(len(ring), bool), energy, ra=ra, dec=dec),
        RunStop(stream, number, start + seconds),
    )


def speed():
    def row(name, runs):
        search, spent, sizes, found = FieldSearch(), 0.0, [], 0
        for run in runs:
            view, steps = run.view(), list(run.slices())
            began = time.process_time()
            found += sum(search.update(SETTINGS, view, step) is not None for step in steps)
            spent += time.process_time() - began
            sizes.append(len(stored.save(search, None).search.data) // 1000)
            search.close(view.observation)
        events = sum(len(run.events) for run in runs)
        rate = events / sum(run.closing.stop - run.opening.start for run in runs)
        began = time.process_time()
        alerts(runs)
        engine = events / (time.process_time() - began)
        return (
            name,
            f"{rate:.1f}",
            f"{events / spent:,.0f}",
            f"{engine:,.0f}",
            sizes[0],
            sizes[-1],
            found,
        )

    alerts(real_runs("hess/crab"))  # loads the compiled loops
    empty = real_runs("hess/empty")
    fields = {
        "H.E.S.S.": empty,
        "H.E.S.S., no response": [run.without_response() for run in empty],
        "CTAO North": [ctao_run(1200, number) for number in range(6)],
    }
    header = [
        "Field",
        "Events/s in it",
        "Searched/s",
        "Whole engine",
        "kB, first run",
        "Last",
        "Finds",
    ]
    print_table("One core", header, (row(*each) for each in fields.items()))


if __name__ == "__main__":
    parts = (flare, known, silence, bursts, positions, speed)
    for part in parts:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
