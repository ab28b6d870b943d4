"""Bias and coverage of integral fluxes and their limits, on simulated spectra.

python scripts/benchmarks/fluxes.py [TRIALS]
"""

import sys

import numpy as np
import slices as sim
from markdown_table import print_table
from threadpoolctl import threadpool_limits

from csea import grid
from flarewatch.config.windows import Windows
from flarewatch.engine.spectra import Measurement
from flarewatch.engine.spectra.earlier import SAME_NIGHT
from flarewatch.simulation.spectra import power_law, with_curvature, with_cutoff

SPECTRA = {
    "index 2.0": power_law(2.0),
    "index 2.7": power_law(2.7),
    "index 3.5": power_law(3.5),
    "index 2.5, curvature 0.15": with_curvature(power_law(2.5), 0.15),
    "index 3.4, curvature 0.3": with_curvature(power_law(3.4), 0.3),
    "index 2.2, cut-off 3 TeV": with_cutoff(power_law(2.2), 3.0),
    "index 2.4, cut-off 1.2 TeV": with_cutoff(power_law(2.4), 1.2),
}
THRESHOLDS = 0.2, 0.5, 1.0
ENERGY = 10**grid.CENTERS
TRIALS = int(sys.argv[1]) if sys.argv[1:] else 500


def measure(rng, flux, background, prior=None):
    """One second of `flux`, over so many background events."""
    counts = sim.draw(rng, sim.rates(flux), sim.rates(sim.flux_of(background)), length=1)
    return Measurement(sim.piece(0, counts, length=1).dataset, Windows(), sim.ALPHA, None, prior)


def over_truth(rng, spectrum, events, background, borrows=False):
    """The fluxes, errors and limits, each (trials, thresholds), in units of the true flux."""
    flux, rows = sim.flux_of(events, spectrum(ENERGY) * ENERGY), []
    for _ in range(TRIALS):
        prior = None
        if borrows:
            prior = measure(rng, 10 * flux, 10 * background).fit.shape.widened(*SAME_NIGHT)
        measurement = measure(rng, flux, background, prior)
        rows.append([measurement.flux_above(energy) for energy in THRESHOLDS])
    truth = [flux @ grid.share_between(energy) for energy in THRESHOLDS]
    return np.moveaxis(np.array(rows, dtype=float), -1, 0) / truth


def summary(results):
    """Of all spectra and thresholds; the bias is a share of 5% or of a third of the error."""
    flux, error, _ = np.moveaxis(results, 1, 0)
    bias = abs(flux.mean(axis=1) - 1) / np.maximum(0.05, error.mean(axis=1) / 3)
    covered = (abs(flux - 1) <= error).mean(axis=1)
    outside = f"{((covered < 0.6) | (covered > 0.76)).sum()} of {covered.size}"
    return f"{bias.max():.2f}", f"{covered.mean():.0%}", span(covered), outside


def span(shares):
    return f"{shares.min():.0%} to {shares.max():.0%}"


def main():
    rng, rows = np.random.default_rng(0), []
    for events, borrows in [(n, False) for n in (30, 300, 3000, 30_000)] + [(30, True)]:
        results = [over_truth(rng, s, events, events / 5, borrows) for s in SPECTRA.values()]
        rows.append([f"{events:,}", "yes" if borrows else "no", *summary(np.array(results))])
    heading = ["Events", "Borrows", "Worst bias", "Covered", "Range", "Outside 60 to 76%"]
    print_table("Fluxes", heading, rows)

    rows = []
    for events, background in (3, 0.5), (5, 10), (10, 100), (30, 1000):
        limits = np.array([over_truth(rng, s, events, background)[2] for s in SPECTRA.values()])
        held = (limits >= 1).sum(axis=1) / np.isfinite(limits).sum(axis=1)
        rows.append([events, background, f"{held.mean():.1%}", span(held)])
    print_table("Upper limits", ["Events", "Background", "Held", "Range"], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
