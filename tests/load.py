"""A steady torrent of events, far cheaper to make than simulated ones."""

import numpy as np

from flarewatch import simulation
from flarewatch.data.messages import Events, StreamKey

TARGET = "Toy blazar"


class Torrent:
    """Streams of `rate` events a second each, with image parameters from one simulated pool.

    `signal` is the source's share of all events, when it is quiet.
    """

    def __init__(self, streams, rate, signal=0.01):
        self.streams = [StreamKey(f"T{i}", TARGET) for i in range(streams)]
        self.rate, self._signal = rate, signal
        self.baseline = f'[targets."{TARGET}"]\nbaseline = {{ rate = {signal * rate} }}'
        self._pool = simulation.sample_events(100_000, simulation.power_law(2.7, 1e-11))
        self._sent = dict.fromkeys(self.streams, 0)
        self._rng = np.random.default_rng(0)

    def events(self, stream, start, stop, brightness=1):
        signal = self._signal * brightness
        background = 1 - self._signal
        n = self._rng.poisson(self.rate * (stop - start) * (signal + background))
        rows = self._rng.integers(len(self._pool["zenith"]), size=n)
        self._sent[stream] += n
        return Events(
            stream,
            np.sort(self._rng.uniform(start, stop, n)),
            self._rng.random(n) < (signal + background / 6) / (signal + background),
            features={name: self._pool[name][rows] for name in simulation.FEATURES},
            zenith=self._pool["zenith"][rows],
            gammaness=self._pool["gammaness"][rows],
            event_id=np.arange(self._sent[stream] - n, self._sent[stream]),
        )

    def batches(self, start, seconds, step):
        for begin in start + np.arange(0, seconds, step):
            for stream in self.streams:
                yield self.events(stream, begin, begin + step)
