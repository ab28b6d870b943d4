"""False alarms of the sequential test of shape, over more hours than the engine could be run for.

The weights and the recursion are the engine's own. Each set of weights comes from a simulated clear
hour, and is then run over a sky that stays as it is: a cloud here never passes.

    python scripts/benchmarks/false_hardenings.py
"""

import numba
import numpy as np
import slices as sim
from hardenings import BACKGROUND, CLOUDS
from markdown_table import print_table

from csea.hardening import advance
from flarewatch.engine.spectra import ReferenceSpectrum
from flarewatch.engine.spectra.earlier import EarlierSpectrum
from flarewatch.engine.spectra.shape_test import shape_weights

STREAMS, CLEAR_HOURS, CLOUDY_HOURS = 200, 100, 25
SOURCES = (0.2, 1), (1, 1), (0.2, sim.TOLERANCE), (1, sim.TOLERANCE)  # events/s, and a factor on it


@numba.njit(fastmath=True)
def count_alarms(weights, costs, allowances, columns, events, slices, threshold):
    """`columns` are equally likely events, of which a slice has `events` on average."""
    statistic, gains, dimming, alarms = np.zeros(allowances.shape[1:]), np.zeros(len(costs)), 0.0, 0
    for _ in range(slices):
        for j in range(len(gains)):
            gains[j] = -costs[j] * sim.SLICE
        for _ in range(np.random.poisson(events)):  # noqa: NPY002 (numba's own generator)
            column = columns[np.random.randint(len(columns))]  # noqa: NPY002
            for j in range(len(gains)):
                gains[j] += weights[column, j]
        dimming, evidence, _ = advance(statistic, dimming, gains, allowances, sim.SLICE, threshold)
        if evidence >= threshold:
            statistic[:], alarms = 0, alarms + 1
    return alarms


@numba.njit
def seed_numba(seed):
    np.random.seed(seed)  # noqa: NPY002


def alarms_of_one_stream(rate, level, transmission, hours, rng):
    quiet = sim.flux_of(rate)
    counts = sim.draw(rng, sim.rates(level * quiet), sim.rates(BACKGROUND), length=3600)
    earlier = EarlierSpectrum.of(sim.piece(0, counts, length=3600).dataset)
    reference = ReferenceSpectrum(quiet, sim.TOLERANCE * quiet, sim.INDEX, 0.0)
    weights, costs, _, allowances = shape_weights(
        earlier, sim.conditions(), reference, sim.ALPHA, sim.HOURS * 3600
    )
    signal, background = (sim.rates(transmission * f) for f in (level * quiet, BACKGROUND))
    rates = np.concatenate([signal + background, background / sim.ALPHA])
    columns = (rates.cumsum() / rates.sum()).searchsorted((np.arange(20_000) + 0.5) / 20_000)
    weights = weights * np.repeat([1, sim.ALPHA], len(signal))
    return count_alarms(
        weights.T.copy(),
        costs,
        allowances,
        columns,
        sim.SLICE * rates.sum(),
        int(hours * 3600 / sim.SLICE),
        sim.HOURS * 3600.0,
    )


def main():
    rng, rows = np.random.default_rng(0), []
    seed_numba(0)
    for name, cloud in CLOUDS.items():
        hours = CLEAR_HOURS if name == "no cloud" else CLOUDY_HOURS
        alarms = [
            sum(alarms_of_one_stream(*source, cloud(rng), hours, rng) for _ in range(STREAMS))
            for source in SOURCES
        ]
        rows.append([name, f"{STREAMS * hours:,}", *alarms])
    heading = [f"{rate:g} events/s" + ", at the tolerance" * (k > 1) for rate, k in SOURCES]
    print_table(f"False alarms, set to one in {sim.HOURS:,} h", ["Sky", "Hours", *heading], rows)


if __name__ == "__main__":
    main()
