"""The blind search's rival: significance maps in time bins of 10, 100 and 1,000 s.

It counts the events within 0.1 deg of each pixel, and takes the Poisson probability of that count.
It is given the background of the whole run without the burst, which a live analysis cannot know.
Each length of bin has a third of the false alarms. Neighbouring pixels share events, so a false
alarm is counted once for each cluster of pixels, not once for each pixel.
"""

import numpy as np
from scipy import ndimage, optimize, stats

from field_runs import SETTINGS
from flarewatch.engine.field.search import FieldSearch

LENGTHS = (10, 100, 1000)
DISC = np.hypot(*np.mgrid[-2:3, -2:3]) <= 2


def summed(counts):
    return ndimage.convolve(counts, DISC * 1.0, mode="constant")


def alarms_per_pixel(mean, least, rng):
    """The mean of 1 / (pixels over the threshold), given that one pixel is just over it."""
    shares = []
    for _ in range(100):
        counts = rng.poisson(mean / DISC.sum(), (13, 13)).astype(float)
        counts[4:9, 4:9][DISC] = rng.multinomial(least, np.full(DISC.sum(), 1 / DISC.sum()))
        shares.append(1 / np.count_nonzero(summed(counts) >= least))
    return np.mean(shares)


class BinnedMaps:
    def __init__(self, run):
        search, view = FieldSearch(), run.view()
        for step in run.slices():
            search.update(SETTINGS, view, step)
        observation = search.observations[view.observation]
        self.layout = layout = observation.layout(SETTINGS, view)
        observation.learn(layout)
        self.start, self.stop = run.opening.start, run.closing.stop
        expected = observation.model(layout).expected(observation.counts.in_pixels)
        self.rate = summed(expected.reshape(layout.pixels.side, -1)) / (self.stop - self.start)
        self.searched = layout.counted.reshape(self.rate.shape) & (self.rate > 0)
        self.p_values = {length: self._threshold(length) for length in LENGTHS}

    def _threshold(self, length):
        allowed = length / (3600 * SETTINGS.analysis.detection.hours_per_false_alarm) / len(LENGTHS)
        means = np.quantile(self.rate[self.searched] * length, np.linspace(0.005, 0.995, 100))
        typical, pixels = np.median(means), self.searched.sum()
        least = int(stats.poisson.isf(allowed / pixels, typical)) + 1
        trials = pixels * alarms_per_pixel(typical, least, np.random.default_rng(0))

        def surplus(log_p):
            over = stats.poisson.sf(stats.poisson.isf(np.exp(log_p), means), means)
            return np.log(trials * over.mean() / allowed)

        return np.exp(optimize.bisect(surplus, -32, -10, xtol=0.01))

    def detects(self, run, since, until):
        pixels, time = self.layout.pixels, run.events.time
        pixel = pixels.index(*self.layout.frame.project(run.events.ra, run.events.dec))
        for length in LENGTHS:
            for start in np.arange(since - (since - self.start) % length, until, length):
                stop = min(start + length, self.stop)
                first, last = np.searchsorted(time, [start, stop])
                counts = np.bincount(pixel[first:last], minlength=pixels.side**2) * pixels.in_disc
                n, mean = summed(counts.reshape(self.rate.shape) * 1.0), self.rate * (stop - start)
                high = self.searched & (n > mean + 4 * np.sqrt(mean)) & (n > 2)
                if (stats.poisson.sf(n[high] - 1, mean[high]) <= self.p_values[length]).any():
                    return True
        return False
