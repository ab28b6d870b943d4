"""The share of the false alarms that the test of brightness spends, over more hours than the engine
could be run for. It runs the engine's own weights and compiled steps, and restarts at each alarm.
"""

import numba
import numpy as np
import slices as sim

from csea.sequential import ALPHA_MARGIN, PRIOR, log_likelihoods
from csea.shiryaev_roberts import update
from flarewatch.engine.detection.sequential_test import DEFERRED, SEQUENTIAL_SHARE

SLICES = 720  # in an hour
BACKGROUND = 0.05

# The source's level and the background's, as they alternate from hour to hour, and alpha's error.
SKIES = {
    "at the tolerance": ([sim.TOLERANCE], [1], 1.0),
    "at the tolerance, alpha 5% too low": ([sim.TOLERANCE], [1], ALPHA_MARGIN),
    "the same, with jumps of the background": ([sim.TOLERANCE], [1, 6, 0.3], ALPHA_MARGIN),
    "quiet or at the tolerance, alpha 5% too low": ([1, sim.TOLERANCE], [1], ALPHA_MARGIN),
    "quiet": ([1], [1], 1.0),
}


@numba.njit
def _alarms(state, scalars, events, columns, factors, costs, signal, threshold):
    (statistic, pretrigger), counts = state, np.zeros((2, factors.shape[1] // 2))
    alarms, first, allowance = 0, 0, SEQUENTIAL_SHARE * sim.SLICE
    for number in events:
        counts[:] = 0
        for column in columns[first : first + number]:
            off, cell = divmod(column, counts.shape[1])
            counts[off, cell] += sim.ALPHA if off else 1
        first += number
        gains = log_likelihoods(counts, factors, costs, sim.ALPHA, sim.SLICE, 1.0)
        reserve, credit = update(
            statistic,
            pretrigger,
            scalars[0],
            scalars[1],
            gains,
            costs,
            PRIOR,
            DEFERRED,
            allowance,
            0.0,
            signal,
            sim.SLICE,
            threshold,
        )
        if statistic.sum() * credit >= threshold:
            alarms, state[:], credit = alarms + 1, 0, 1.0
        scalars[0], scalars[1] = reserve, credit
    return alarms


def count_alarms(rng, rate, sky, hours, hours_per_false_alarm):
    analysis, context = stream = sim.new_stream(rate)
    signal, background = (sim.rates(sim.flux_of(x)) for x in (rate, BACKGROUND))
    list(sim.observe(stream, sim.START, sim.draw(rng, signal[None], background)))
    null = analysis.null_hypothesis(context)
    test = *null.weights(background, sim.ALPHA), null.signal, 3600.0 * hours_per_false_alarm
    (levels, moons, alpha_error), alarms = sky, 0
    state, scalars = np.zeros((2, len(PRIOR))), np.array([0.0, 1.0])
    for hour in range(hours):
        cosmic_rays = background * moons[hour % len(moons)]
        on = signal * levels[hour % len(levels)] + cosmic_rays * alpha_error
        rates = np.concatenate([on, cosmic_rays / sim.ALPHA])
        columns = rng.permutation(np.repeat(np.arange(len(rates)), rng.poisson(3600 * rates)))
        events = rng.multinomial(len(columns), np.full(SLICES, 1 / SLICES))
        alarms += _alarms(state, scalars, events, columns, *test)
    return alarms


def report(hours=3000, hours_per_false_alarm=20, rates=(0.02, 0.2, 1.0)):
    rng, allowed = np.random.default_rng(0), hours / hours_per_false_alarm
    print(f"| Sky, with {allowed:.0f} allowed |", *(f"{rate:g} events/s |" for rate in rates))
    print("|---" * (len(rates) + 1) + "|")
    for name, sky in SKIES.items():
        counts = (count_alarms(rng, x, sky, hours, hours_per_false_alarm) for x in rates)
        print(f"| {name} |", *(f"{count} |" for count in counts), flush=True)
