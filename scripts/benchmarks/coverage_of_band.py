"""How often the 68% band of the `likelihood` method holds the true density.

Coverage is counted at evenly spaced energies over the central 98% of the true density. Several
models are trained, since the band must also hold the response's own sampling error.

    python scripts/benchmarks/coverage_of_band.py [TRAINING_EVENTS]
"""

import sys

import numpy as np

from csea.counts import Counts
from csea.distances import cumulative
from csea.likelihood import unfold_likelihood
from csea.model import train_model
from flarewatch import simulation as toy

MODELS, REPEATS, ALPHA = 3, 50, 0.2
SPECTRA = {
    "index 2.0": toy.power_law(2.0),
    "index 3.4": toy.power_law(3.4),
    "cut-off at 3 TeV": toy.with_cutoff(toy.power_law(2.2), 3.0),
    "bump at 2 TeV": toy.with_bump(toy.power_law(2.7), 2.0, 1.0),
}
ENERGY = np.linspace(-2, 3, 2001)


def trained(n, seed):
    table = toy.training_table(n, zenith=20.0, seed=seed)
    return train_model({f: table[f] for f in toy.FEATURES}, np.log10(table["true_energy"]))


def cell_shares(model, spectrum, seed):
    """From so many fresh events that drawing counts from them is like simulating anew."""
    cell = model.score(toy.sample_events(1_000_000, spectrum, seed=seed), None).cell
    counts = np.bincount(cell[cell >= 0], minlength=len(model.response(None).matrix))
    return counts / counts.sum()


def covered(response, signal, background, spectrum, rng):
    """The share of test energies inside the band; None if no spectrum was drawn."""
    n_off = rng.poisson(background / ALPHA)
    counts = Counts(rng.poisson(signal + background), ALPHA * n_off, ALPHA**2 * n_off)
    if (result := unfold_likelihood(response, counts)) is None:
        return None
    quantiles = cumulative(ENERGY, toy.detected_density(spectrum, ENERGY))
    x = np.linspace(*np.interp([0.01, 0.99], quantiles, ENERGY), 40)
    low, high = (np.interp(x, result.log10_energy, edge) for edge in (result.low, result.high))
    truth = toy.detected_density(spectrum, x)
    return np.mean((low <= truth) & (truth <= high))


def prepare(n_training):
    for seed in range(MODELS):
        model = trained(n_training, seed)
        shares = {name: cell_shares(model, s, 100 + seed) for name, s in SPECTRA.items()}
        yield model.response(None), shares, cell_shares(model, toy.power_law(2.7), 200 + seed)


def report(prepared):
    rng = np.random.default_rng(0)
    print("| Events | Background |", " | ".join(SPECTRA), "| All |")
    print("|---" * (len(SPECTRA) + 3) + "|")
    for n in (100, 1000, 20_000):
        for background in (0, 1):
            row = []
            for name, spectrum in SPECTRA.items():
                shares = [
                    covered(response, n * signal[name], background * n * cosmic, spectrum, rng)
                    for response, signal, cosmic in prepared
                    for _ in range(REPEATS)
                ]
                row.append(np.mean([share for share in shares if share is not None]))
            cells = " | ".join(f"{share:.0%}" for share in [*row, np.mean(row)])
            print(f"| {n:,} | {'as many' if background else 'none'} | {cells} |")


if __name__ == "__main__":
    report(list(prepare(int(sys.argv[1]) if sys.argv[1:] else 100_000)))
