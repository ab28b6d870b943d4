"""Flares that last days, real light curves, and ten years of one stream.

The analysis gets slices of some minutes here, which changes only how finely an alert is timed.
"""

import time
import tracemalloc
from pathlib import Path

import numpy as np
import slices as sim
from astropy.table import Table

from csea import grid
from flarewatch.data.crab import CRAB_FLUX
from flarewatch.data.records import unix_time
from flarewatch.engine import state
from flarewatch.engine.state import stream as stored
from flarewatch.engine.state.codec import Codec

LIGHT_CURVES = Path(__file__).parents[3] / "shared" / "data" / "lightcurves"
LENGTH, WINDOW = 300.0, 3600
MJD_OF_1970 = 40587


def night(rng, flux, background, hours):
    signal = np.tile(sim.rates(flux), (int(hours * 3600 / LENGTH), 1))
    return sim.draw(rng, signal, sim.rates(sim.flux_of(background)), length=LENGTH)


def hours_to_alert(nights, spacing):
    stream = sim.new_stream(0.005, window=WINDOW)
    for number, counts in enumerate(nights):
        dusk = sim.START + number * spacing
        for alert in sim.observe(stream, dusk, counts, LENGTH):
            return (number * len(counts) * LENGTH + unix_time(alert.time) - dusk) / 3600
    return np.inf


def report_faint(trials=100):
    """0.005 events/s over 0.01 of background, at twice that for five nights of 3 h."""
    rng, apart, joined = np.random.default_rng(0), [], []
    for _ in range(trials):
        nights = [night(rng, sim.flux_of(0.01), 0.01, 3) for _ in range(5)]
        apart.append(hours_to_alert(nights, sim.DAY))
        joined.append(hours_to_alert([np.concatenate(nights)], 0))
    print("| The same events | Found | Median live hours |\n|---|---|---|")
    for name, hours in (("in five nights", apart), ("without the days between", joined)):
        print(f"| {name} | {np.isfinite(hours).sum()} of {trials} | {np.median(hours):.1f} |")


def nightly_fluxes(file):
    """Each night's dusk and its flux above 1 TeV. A limit stands for half of its value."""
    table = Table.read(LIGHT_CURVES / file)
    flux = np.nan_to_num(np.ma.filled(table["flux"], np.nan), nan=-1)
    if "flux_ul" in table.colnames:
        flux = CRAB_FLUX * np.where(flux < 0, np.nan_to_num(table["flux_ul"]) / 2, flux)
    dusks = (np.asarray(table["time"]) - MJD_OF_1970) * sim.DAY // LENGTH * LENGTH
    return sorted(zip(dusks.tolist(), flux.tolist(), strict=True))


def follow(name, nights, shape, seed):
    """The alerts of each night, of two hours on the toy telescope."""
    rng, stream = np.random.default_rng(seed), sim.new_stream(name=name, window=WINDOW)
    alerts = [
        list(sim.observe(stream, dusk, night(rng, flux * shape, 0.05, 2), LENGTH))
        for dusk, flux in nights
    ]
    return alerts, stream[0].learned_baseline


def report_light_curves(seed=0):
    def above(energy, shape):
        return shape / shape[np.log10(energy) < grid.CENTERS].sum()

    curved = grid.power_law(2.47) * 10 ** (-0.24 * grid.CENTERS**2)
    blazar = above(1, grid.power_law(2.7))
    print("| Source | Known as | Nights | Episodes | Of the 5 brightest nights, told | ", end="")
    print("Final level, median night (Crab) |\n|---|---|---|---|---|---|")
    for file, name, shape in [
        ("crab.ecsv", "Crab", above(0.2, curved)),
        ("mrk421.ecsv", "Mrk 421", blazar),
        ("1es1959.ecsv", "1ES 1959+650", blazar),
    ]:
        nights = nightly_fluxes(file)
        fluxes = np.array([flux for _, flux in nights]) * shape[grid.CENTERS > 0].sum() / CRAB_FLUX
        for target in (name, "unknown"):
            alerts, level = follow(target, nights, shape, seed)
            episodes = sum(alert.type == "initial" for one in alerts for alert in one)
            told = sum(any(a.type != "end" for a in alerts[i]) for i in np.argsort(fluxes)[-5:])
            levels = f"{level.flux / CRAB_FLUX:.2f}, {np.median(fluxes):.2f}"
            print(f"| {name} | {target} | {len(nights)} | {episodes} | {told} | {levels} |")


def report_ten_years(nights_a_year=50):
    """Nights of 3 h, with the history taken out after each as the daemon does."""
    rng, stream = np.random.default_rng(0), sim.new_stream(window=WINDOW)
    print("| Year | History in memory, kB | Snapshot, kB | Stored a night, kB | ms a night |")
    print("|---|---|---|---|---|")
    for year in range(10):
        start, chunks = time.process_time(), []
        for number in range(nights_a_year):
            dusk = sim.START + (365 * year + 3 * number) * sim.DAY
            list(sim.observe(stream, dusk, night(rng, sim.flux_of(0.2), 0.05, 3), LENGTH))
            chunks += [len(chunk) for _, chunk in state.history.take(stream[0]) if chunk]
        milliseconds = 1000 * (time.process_time() - start) / nights_a_year
        tracemalloc.start()
        nights = stream[0].reference.history.nights.values()
        copy = [state.history.unpack(state.history.pack(one)) for one in nights]
        memory = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        codec = Codec()
        size = len(codec.encode(stored.save(stream[0], codec)))
        size += sum(map(len, codec.responses.values()))
        cells = memory / 1e3, size / 1e3, np.mean(chunks) / 1e3, milliseconds
        print(f"| {year + 1} ({len(copy)} nights kept) |", *(f"{x:.1f} |" for x in cells))
