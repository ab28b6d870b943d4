"""Other ways to find a flare. Each gives a statistic per slice, to be held against a threshold.

All get the same slices, the same tolerance and the true baseline. Poisson-FOCuS is also given the
true background, which no telescope has.
"""

import numpy as np
import slices as sim
from changepoint_online import Focus
from changepoint_online.focus import PoissonClass
from river.drift import ADWIN, KSWIN

from csea import sequential


def told_cusum(flare, quiet, background):
    """The background-proof CUSUM that knows the flare's rate in every cell."""
    stakes = sequential.best_stakes(flare, quiet, background, sim.ALPHA)
    payoffs, cost = sequential.payoffs(stakes, sim.ALPHA), sim.SLICE * stakes @ quiet

    def statistic(events):
        walk = np.cumsum(events.per_slice(payoffs) - cost)
        return walk - np.minimum(np.minimum.accumulate(walk), 0)

    return statistic


def fact_rule(quiet):
    """The significance of the rate in 20 minutes, checked every 5."""

    def statistic(events):
        on, off = (np.convolve(x.reshape(-1, 60).sum(1), np.ones(4))[:-3] for x in events.totals())
        signal = quiet.sum() * 1200
        pooled = np.maximum(on + off - signal, 0) / (1 + sim.ALPHA)
        variance = signal + sim.ALPHA * (1 + sim.ALPHA) * pooled
        significance = np.maximum(on - sim.ALPHA * off - signal, 0) / np.sqrt(variance)
        checks = np.zeros(events.slices)
        checks[59::60] = significance**2 / 2
        return checks

    return statistic


class RiseOnly(PoissonClass):
    """The package's one-sided test still scores a rate that has been below the null throughout."""

    def argmax(self, cs):
        return max(super().argmax(cs), self.theta0)


def poisson_focus(quiet, background):
    rate = sim.SLICE * (quiet + background).sum()

    def statistic(events):
        focus = Focus(lambda st, tau, m0: RiseOnly(st, tau, m0, rate), side="right")
        values = []
        for count in events.totals()[0].tolist():
            focus.update(count)
            values.append(focus.statistic())
        return np.array(values)

    return statistic


def first_drift(detector, events, after):
    """The first slice from `after` on in which a river detector sees the ON energies change."""
    for slice_number, energy in zip(*events.on_energies(), strict=True):
        detector.update(energy)
        if detector.drift_detected and slice_number >= after:
            return slice_number
    return None


def count_drifts(detector, energies):
    return sum(detector.update(energy) or detector.drift_detected for energy in energies)


def calibrated_adwin(energies, events_per_false_alarm):
    """The boldest setting that keeps to the rate on a long quiet sample."""
    allowed = len(energies) / events_per_false_alarm
    for delta in 0.99 * 0.5 ** np.arange(30):
        if count_drifts(ADWIN(delta=delta, clock=8), energies) <= allowed:
            return lambda delta=delta: ADWIN(delta=delta, clock=8)
    raise RuntimeError("ADWIN cannot be made quiet enough")


class SparingKSWIN(KSWIN):
    """Tests ten times while its newest sample is renewed. Every event would take hours."""

    seen = 0

    def update(self, x):
        self.seen += 1
        if self.drift_detected or self.seen % (self.stat_size // 10) == 0:
            super().update(x)
        else:
            self.window.append(x)


def calibrated_kswin(energies, events_per_false_alarm, size):
    """Too slow for 1,000 h. Its alarms per event are measured at a loose alpha, and scaled.

    `size` is that of the two samples. Its window starts out full of quiet events.
    """

    def kswin(alpha):
        return SparingKSWIN(alpha, 4 * size, size, seed=0, window=energies[: 4 * size])

    loose, sample = 2e-3, energies[4 * size : 1000 * size]
    per_event = max(count_drifts(kswin(loose), sample), 1) / len(sample)
    return lambda: kswin(loose / (per_event * events_per_false_alarm))


def threshold(peaks, hours, hours_per_false_alarm):
    """From the heights of quiet excursions, whose tail is exponential."""
    top = np.sort(peaks)[-101:]
    return top[0] + np.mean(top[1:] - top[0]) * np.log(100 * hours_per_false_alarm / hours)
