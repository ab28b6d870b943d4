"""The tests of shape: delays beside ADWIN's, false alerts under clouds, and p-values.

python scripts/benchmarks/hardenings.py [delays] [clouds] [p-values]
"""

import sys
from itertools import islice

import numpy as np
import slices as sim
from markdown_table import print_table
from river.drift import ADWIN
from threadpoolctl import threadpool_limits

from csea import drift, grid

BACKGROUND = sim.flux_of(0.05)
QUIET_SLICES, FLARE_SLICES, TRIALS = 720, 1440, 101
HARDENINGS = (0.2, 0.6), (0.2, 1.0), (1.0, 0.3), (1.0, 0.6), (1.0, 1.0)  # events/s, index change
NIGHT_SLICES, NIGHTS, CALIBRATION_HOURS = 5760, 5, 3000

CLOUDS = {
    "no cloud": lambda rng: 1.0,
    "grey": lambda rng: rng.uniform(0.35, 0.9),
    "dims low energies most": lambda rng: (
        1 - rng.uniform(0.3, 0.95) / (1 + (10**grid.CENTERS / rng.uniform(0.3, 2)) ** 2)
    ),
    "mimics a harder index": lambda rng: np.minimum(
        (10**grid.CENTERS / rng.uniform(0.7, 5)) ** rng.uniform(0.2, 1), 1
    ),
}


def energies_of(cells, rng):
    """In units of their spread, as ADWIN wants them."""
    energy = sim.conditions().response.cell_energy[cells] + rng.uniform(-0.025, 0.025, len(cells))
    return (energy / 0.3).tolist()


def adwin_drifts(delta, energies):
    detector = ADWIN(delta=delta, clock=8)
    return (i for i, x in enumerate(energies) if detector.update(x) or detector.drift_detected)


def boldest_delta(rate, rng):
    """That keeps to our rate of false alarms on a long quiet sample."""
    rates = sim.rates(sim.flux_of(rate) + BACKGROUND)
    events, allowed = int(CALIBRATION_HOURS * 3600 * rates.sum()), CALIBRATION_HOURS // sim.HOURS
    cells = rng.choice(len(rates), events, p=rates / rates.sum()).astype(np.uint8)
    for delta in 0.03 * 0.5 ** np.arange(30):
        energies = (x for part in np.array_split(cells, 100) for x in energies_of(part, rng))
        if len([*islice(adwin_drifts(delta, energies), allowed + 1)]) <= allowed:
            return float(delta)
    raise RuntimeError("ADWIN cannot be made quiet enough")


def both_delays(rate, change, delta, rng):
    quiet = QUIET_SLICES + rng.integers(120)
    fluxes = sim.flux_of(rate), sim.flux_of(rate, grid.power_law(sim.INDEX - change))
    signal = np.repeat([sim.rates(flux) for flux in fluxes], [quiet, FLARE_SLICES], axis=0)
    counts = sim.draw(rng, signal, sim.rates(BACKGROUND))
    analysis, context = sim.new_stream(rate, window=600)

    def alerts(number):
        analysis.update(context, sim.piece(sim.START + number * sim.SLICE, counts[number]))
        return analysis.episode_id is not None

    for first in range(0, QUIET_SLICES - 120, 12):  # Long before the change, minutes will do.
        minute = counts[first : first + 12].sum(axis=0)
        analysis.update(context, sim.piece(sim.START + first * sim.SLICE, minute, length=60))
    later = range(QUIET_SLICES - 120, len(counts))
    ours = next((i for i in later if alerts(i) and i >= quiet), np.inf)
    on = counts[:, 0]
    numbers, cells = np.repeat(np.argwhere(on), on[on > 0], axis=0).T
    cells = cells[np.argsort(numbers + rng.random(len(cells)))]
    drifts = numbers[list(adwin_drifts(delta, energies_of(cells, rng)))]
    theirs = min(drifts[drifts >= quiet], default=np.inf)
    return (np.array([ours, theirs]) + 1 - quiet) * sim.SLICE


def delays():
    rng, rows = np.random.default_rng(0), []
    deltas = {rate: boldest_delta(rate, rng) for rate in sorted(dict(HARDENINGS))}
    for rate, change in HARDENINGS:
        found = np.array([both_delays(rate, change, deltas[rate], rng) for _ in range(TRIALS)])
        ours, theirs = np.median(found, axis=0)
        shares = " / ".join(f"{share:.0%}" for share in np.isfinite(found).mean(axis=0))
        rows.append([rate, change, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}", shares])
    heading = ["Events/s", "Harder by", "Flarewatch", "ADWIN", "Ratio", "Found"]
    print_table(f"Median delay in seconds; ADWIN's delta is {deltas}", heading, rows)


def cloudy_night(rate, cloud, rng):
    """Four clouds of 10 to 60 minutes, which dim source and background alike."""
    transmission = np.ones((NIGHT_SLICES, len(grid.CENTERS)))
    for start in rng.integers(NIGHT_SLICES, size=4):
        transmission[start : start + rng.integers(120, 720)] = cloud(rng)
    matrix = sim.conditions().response.matrix
    signal, background = (transmission * f @ matrix.T for f in (sim.flux_of(rate), BACKGROUND))
    return sim.draw(rng, signal, background)


def clouds():
    rng, rows = np.random.default_rng(1), []
    for name, cloud in CLOUDS.items():
        row = [name]
        for rate, level in (1, 1), (10, sim.TOLERANCE):
            triggers = [
                alert.triggers
                for _ in range(NIGHTS)
                for alert in sim.observe(
                    sim.new_stream(rate), sim.START, cloudy_night(rate * level, cloud, rng)
                )
                if alert.type == "initial"
            ]
            row.append(f"{sum('likelihood' not in t for t in triggers)} ({len(triggers)})")
        rows.append(row)
    print_table(
        f"False alerts of the tests of shape (of all tests) in {NIGHTS * 8} h each",
        ["Cloud", "1 event/s", "10, at the tolerance"],
        rows,
    )


def p_values(pairs=2000):
    """Two windows of one spectrum, harder than the response's own, with half as much background."""
    rng, rows, levels = np.random.default_rng(0), [], (0.5, 0.1, 0.01, 0.001)
    source, cosmic = sim.flux_of(1, grid.power_law(2.3)), sim.flux_of(1)

    def window(events, zenith):
        signal, background = (sim.rates(flux, zenith) for flux in (source, cosmic))
        scale = events / sim.SLICE / signal.sum()
        counts = sim.draw(rng, signal * scale, background * scale / 2)
        return sim.piece(0, counts, zenith).dataset.sample()

    for events in (30, 300, 3000, 30_000):
        for zenith in (20.0, 45.0):
            samples = ((window(events, 20.0), window(events, zenith)) for _ in range(pairs))
            usable = (pair for pair in samples if min(s.counts.signal_to_noise for s in pair) >= 3)
            p = np.array([drift.p_values(*pair) for pair in usable])
            shares = np.array([(p < level).mean(axis=0) for level in levels]).T
            cells = (", ".join(f"{share:.2g}" for share in test) for test in shares)
            rows.append([f"{events:,}", f"20, {zenith:.0f}", *cells])
    heading = ["Events a window", "Zenith angles", f"EMD: p < {levels}", "KS: the same"]
    print_table(f"Share of {pairs:,} pairs below each level", heading, rows)


if __name__ == "__main__":
    parts = {"delays": delays, "clouds": clouds, "p-values": p_values}
    with threadpool_limits(1):
        for part in sys.argv[1:] or parts:
            parts[part]()
