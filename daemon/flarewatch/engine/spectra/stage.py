"""The spectra stage: it sums slices into windows and runs, and measures them."""

from collections.abc import Callable

from msgspec import Struct

from flarewatch.config.windows import Windows
from flarewatch.engine.dataset import OnOffDataset, extended
from flarewatch.engine.spectra.measurement import Comparison, Measurement
from flarewatch.engine.spectra.windows import SlidingWindows

Measure = Callable[[OnOffDataset], Measurement]


class Spectra(Struct, dict=True):
    """One stream's sliding windows and open runs.

    Attributes:
        runs: The data so far of each open observation.
    """

    windows: SlidingWindows
    runs: dict[str, OnOffDataset] = {}

    def __post_init__(self) -> None:
        self._measured: dict[float, Measurement] = {}  # so that no window is unfolded twice

    def update(self, observation: str, piece: OnOffDataset) -> None:
        self.windows.add(piece)
        self.runs[observation] = extended(self.runs.get(observation), piece)

    def close_run(self, observation: str) -> OnOffDataset | None:
        """Its data; None if it had no live time."""
        return self.runs.pop(observation, None)

    def restart(self, settings: Windows) -> None:
        """Later windows hold none of the data so far."""
        published = self.windows.published
        self.windows = SlidingWindows(settings.length, settings.step, published=published)
        self._measured = {}

    def close_window(self) -> float:
        """Close the due window, and return its end."""
        stop = self.windows.close()
        self._measured = {end: m for end, m in self._measured.items() if end in self.windows.closed}
        return stop

    def compare(self, stop: float, measure: Measure) -> Comparison:
        """The closed window that ends at `stop`, against the latest that it does not overlap."""
        previous = self.windows.previous(stop)
        for end in (stop, previous):
            if end is not None and end not in self._measured:
                self._measured[end] = measure(self.windows.dataset(end))
        return Comparison(
            self._measured[stop], None if previous is None else self._measured[previous]
        )

    def release_arrays(self) -> None:
        for measurement in self._measured.values():
            measurement.release_arrays()
