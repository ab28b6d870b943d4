"""Published runs summed over any interval, and measured as one."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from csea.arrays import Floats
from flarewatch.config.windows import Windows
from flarewatch.data.nights import evening
from flarewatch.data.records import Run, Window, iso_time, unix_time
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.spectra import Measurement, decode_counts


@dataclass(frozen=True, eq=False)
class Stack:
    """The counts and exposure of one stream's runs.

    Attributes:
        n_off: In each cell, not weighted by alpha.
        intervals: The start and stop of each stretch of data.
        latest: The last run, whose settings and reference apply.
    """

    dataset: OnOffDataset
    n_off: Floats
    intervals: list[tuple[float, float]]
    latest: Run

    @classmethod
    def of(
        cls, runs: Iterable[Run], start: float = -math.inf, stop: float = math.inf
    ) -> Stack | None:
        """Of the minutes whose middle lies in the interval. None if no run has counts there."""
        stack = None
        for run in runs:
            for dataset in decode_counts(run, start, stop):
                n_off = dataset.counts[1] * dataset.n_off / (dataset.background or 1)
                part = cls(dataset, n_off, [(dataset.start, dataset.stop)], run)
                stack = part if stack is None else stack + part
        return stack

    def __add__(self, other: Stack) -> Stack:
        return Stack(
            (self.dataset + other.dataset).compacted(),
            self.n_off + other.n_off,
            self.intervals + other.intervals,
            max(self.latest, other.latest, key=lambda run: run.stop),
        )

    def record(self) -> Window:
        """Its fluxes, limits and spectrum, under the keys of a window."""
        run, dataset = self.latest, self.dataset
        measurement = Measurement(
            dataset,
            Windows(threshold_energy=None if run.covered_energy else run.threshold_energy),
            None if run.significance is None else run.alpha,
            None if run.baseline is None else run.baseline.index,
        )
        return Window(
            id=f"{run.id}-stack",
            telescope=run.telescope,
            target=run.target,
            start=iso_time(dataset.start),
            stop=iso_time(dataset.stop),
            livetime_estimated=run.livetime_estimated,
            alpha=measurement.alpha or run.alpha,
            **measurement.count_fields() | measurement.flux_fields(with_points=True),
        )


def by_week(runs: Iterable[Run]) -> list[list[Run]]:
    """In weeks that begin on Monday evening, in time order."""
    weeks = defaultdict(list)
    for run in runs:
        weeks[date.fromisoformat(evening(unix_time(run.start))).isocalendar()[:2]].append(run)
    return [weeks[week] for week in sorted(weeks)]
