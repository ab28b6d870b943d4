"""Other ways to find a flare. Each gives a statistic per slice, to be held against a threshold.

All get the same slices, the same tolerance and the true baseline.
"""

import numba
import numpy as np
import slices as sim
from river.drift import ADWIN

from csea import sequential

HIGHEST_PEAKS = 300


def told_cusum(flare, quiet, background):
    """The background-proof CUSUM that knows the flare's rate in every cell."""
    [weights] = sequential.best_weights(flare[None], quiet, background, sim.ALPHA)
    factors, cost = sequential.log_factors(weights, sim.ALPHA), sim.SLICE * weights @ quiet

    def statistic(events):
        walk = np.cumsum(events.per_slice(factors) - cost)
        return walk - np.minimum(np.minimum.accumulate(walk), 0)

    return statistic


def fact_rule(quiet):
    """The significance of the rate in 20 minutes, checked every 5."""

    def statistic(events):
        whole = events.slices // 60 * 60
        on, off = (
            np.convolve(counts[:whole].reshape(-1, 60).sum(1), np.ones(4))[:-3]
            for counts in events.totals()
        )
        signal = quiet.sum() * 1200
        pooled = np.maximum(on + off - signal, 0) / (1 + sim.ALPHA)
        variance = signal + sim.ALPHA * (1 + sim.ALPHA) * pooled
        significance = np.maximum(on - sim.ALPHA * off - signal, 0) / np.sqrt(variance)
        checks = np.zeros(events.slices)
        checks[59:whole:60] = significance**2 / 2
        return checks

    return statistic


def poisson_focus(rate):
    """Poisson-FOCuS on the ON counts, told their rate: the best ln L of any rise from any onset."""
    return lambda events: _focus(events.totals()[0], sim.SLICE * rate)


@numba.njit(cache=True)
def _focus(counts, mean):
    """Only onsets on the lower convex hull of the cumulative counts can be the best."""
    total = np.concatenate((np.zeros(1), np.cumsum(counts)))
    best, hull, size = np.zeros(len(counts)), np.zeros(len(total), np.int64), 1
    for now in range(1, len(total)):
        while size:
            last = hull[size - 1]
            slope = mean
            if size > 1:
                slope = (total[last] - total[hull[size - 2]]) / (last - hull[size - 2])
            if total[now] - total[last] > slope * (now - last):
                break
            size -= 1
        for onset in hull[:size]:
            seen, expected = total[now] - total[onset], mean * (now - onset)
            best[now - 1] = max(best[now - 1], seen * np.log(seen / expected) - seen + expected)
        hull[size] = now
        size += 1
    return best


def drifts(delta, series):
    """The slices in which river's ADWIN sees a change in a series of (slices, values)."""
    detector = ADWIN(delta=delta, clock=8)
    for number, value in zip(*series, strict=True):
        detector.update(value)
        if detector.drift_detected:
            yield number


def boldest_delta(nights, allowed):
    """The boldest setting with which at most `allowed` of these quiet series raise an alarm."""

    def fires(series):
        return next(drifts(delta, series), None) is not None

    delta, fired = 0.99, []
    for night in filter(fires, nights):
        fired.append(night)
        while len(fired) > allowed:
            delta *= 0.85
            fired = [*filter(fires, fired)]
    return delta


def threshold(peaks, hours, hours_per_false_alarm):
    """From the heights of quiet excursions, whose tail is exponential."""
    top = np.sort(peaks)[-HIGHEST_PEAKS - 1 :]
    rarer = HIGHEST_PEAKS * hours_per_false_alarm / hours
    return top[0] + np.mean(top[1:] - top[0]) * np.log(rarer)
