"""The spectra stage: it sums slices into windows and runs, measures them, and tests for drift."""

import math
from typing import Any

from msgspec import Struct, field

from csea.shape import Shape
from flarewatch.config.windows import Windows
from flarewatch.engine.dataset import OnOffDataset, total
from flarewatch.engine.spectra.assumptions import Assumptions
from flarewatch.engine.spectra.comparison import Comparison, Length
from flarewatch.engine.spectra.earlier import OTHER_NIGHT, EarlierData
from flarewatch.engine.spectra.measurement import Measurement
from flarewatch.engine.spectra.run_counts import encode_counts
from flarewatch.engine.spectra.runs import OpenRun
from flarewatch.engine.spectra.shape_test import ShapeChange, ShapeTest
from flarewatch.engine.spectra.windows import SlidingWindows

MOST_DISOWNED = 1000


class Spectra(Struct, dict=True):
    """One stream's windows, open runs and tests of shape.

    Attributes:
        priors: The shape that each closed window borrowed, by its end.
        last: The last run and the last night that had a spectrum, to compare the next with.
        ended: The first and the last time in the runs that have ended.
        disowned: The latest parts of that time that were found bad, to the millisecond.
    """

    windows: SlidingWindows
    runs: dict[str, OpenRun] = {}
    priors: dict[int, Shape | None] = {}
    earlier: EarlierData = field(default_factory=EarlierData)
    last: dict[Length, OnOffDataset] = {}
    test: ShapeTest = field(default_factory=ShapeTest)
    ended: tuple[float, float] | None = None
    disowned: list[tuple[float, float]] = []

    def __post_init__(self) -> None:
        self._measured: dict[float, Measurement] = {}  # so that no window is unfolded twice
        self._measured_until = -math.inf
        self._unreleased: list[Measurement] = []
        self._latest: Comparison | None = None
        self._reference_shape: tuple[object, Shape | None] = None, None

    def update(self, observation: str, piece: OnOffDataset) -> None:
        if piece.start < self._measured_until:
            self._forget_measurements()
        self.windows.add(observation, piece)
        if observation not in self.runs:
            if not piece.livetime:
                return
            self.runs[observation] = OpenRun()
        if (minute := self.runs[observation].update(piece)) is not None:
            self.earlier.update(minute, self.test.since is not None)

    def test_shape(
        self, piece: OnOffDataset, given: Assumptions, sky_allowance: float = 1.0
    ) -> ShapeChange | None:
        """Whether, with this slice, the spectrum has hardened beyond the tolerated level."""
        if given.reference is None or (earlier := self.earlier.spectrum) is None:
            return None
        return self.test.update(piece, earlier, given.reference, given, sky_allowance)

    def measure(self, dataset: OnOffDataset, given: Assumptions) -> Measurement:
        return _measurement(dataset, given, self._prior(dataset, given))

    def close_windows(self, time: float, observation: str | None = None) -> list[float]:
        """The ends of those that are complete now that `observation`, or the clock, is there."""
        stops = self.windows.close(time, observation)
        if stops:
            kept = set(self.windows.closed)
            self._measured = {end: m for end, m in self._measured.items() if end in kept}
            self._measured_until = max(self._measured, default=-math.inf)
            self.priors = {end: prior for end, prior in self.priors.items() if end in kept}
        return stops

    def compare_window(self, stop: float, given: Assumptions) -> Comparison:
        """The closed window that ends at `stop`, against the latest that it does not overlap."""
        window, before = self._window(stop, given), self.windows.previous(stop)
        previous = self._window(before, given) if before and window.has_spectrum else None
        self._unreleased += filter(None, (window, previous))
        self._latest = Comparison(
            window, previous, "window", given, **self._test_fields(window, given)
        )
        return self._latest

    def latest_window(self, given: Assumptions) -> Comparison | None:
        if self._latest is None and self.windows.closed:
            self.compare_window(self.windows.closed[-1], given)
        return self._latest

    def end_run(self, observation: str, given: Assumptions) -> Comparison | None:
        """The run against the last one. None if it had no live time."""
        self.windows.filling.pop(observation, None)
        run = self.runs.pop(observation, OpenRun())
        parts = [part for part in run.parts() if part.livetime]
        if not parts:
            return None
        if run.filling is not None:
            self.earlier.update(run.filling, self.test.since is not None)
        whole = total(parts)
        times = whole.start, whole.stop, *(self.ended or ())
        self.ended = min(times), max(times)
        return self._with_last("run", whole, given, counts=encode_counts(parts))

    def end_night(self, dataset: OnOffDataset, given: Assumptions) -> Comparison:
        """The night against the last one."""
        return self._with_last("night", dataset, given)

    def disown(self, start: float, stop: float) -> None:
        """Leave these data out of all that is still to be published."""
        self.windows.disown(start, stop)
        self.earlier.disown(start, stop)
        for run in self.runs.values():
            run.disown(start, stop)
        self.last = {length: d for length, d in self.last.items() if not d.overlaps(start, stop)}
        if self.test.since is not None and self.test.since.overlaps(start, stop):
            self.test.restart()
        self._forget_measurements()

    def disown_ended(self, start: float, stop: float) -> tuple[float, float] | None:
        """The part of this time in which runs have ended. None if that was disowned before."""
        if self.ended is None:
            return None
        start, stop = round(max(start, self.ended[0]), 3), round(min(stop, self.ended[1]), 3)
        if start >= stop or any(a <= start and stop <= b for a, b in self.disowned):
            return None
        self.disowned = [*self.disowned[1 - MOST_DISOWNED :], (start, stop)]
        return start, stop

    def restart(self, settings: Windows) -> None:
        """Later windows hold none of the data so far."""
        published = self.windows.published
        self.windows = SlidingWindows(settings.length, settings.step, published=published)
        self.priors = {}
        self._forget_measurements()

    def change_cells(self, settings: Windows) -> None:
        """Forget all counts: they do not add to those that follow."""
        self.restart(settings)
        self.runs, self.last, self.earlier, self.test = {}, {}, EarlierData(), ShapeTest()

    def release_arrays(self) -> None:
        """Of the windows that were measured since the last call."""
        while self._unreleased:
            self._unreleased.pop().release_arrays()

    def _forget_measurements(self) -> None:
        self._measured, self._measured_until, self._latest = {}, -math.inf, None

    def _window(self, stop: float, given: Assumptions) -> Measurement:
        if stop not in self._measured:
            dataset = self.windows.dataset(stop)
            if stop not in self.priors:
                self.priors[int(stop)] = self._prior(dataset, given)
            self._measured[stop] = _measurement(dataset, given, self.priors[int(stop)])
            self._measured_until = max(self._measured_until, stop)
        return self._measured[stop]

    def _with_last(
        self, length: Length, dataset: OnOffDataset, given: Assumptions, **fields: Any
    ) -> Comparison:
        measurement, last, previous = self.measure(dataset, given), self.last.get(length), None
        if measurement.has_spectrum:
            self.last[length] = dataset.compacted(1)
            if last is not None and not last.overlaps(dataset.start, dataset.stop):
                previous = _measurement(last, given, None)
        return Comparison(
            measurement, previous, length, given, **self._test_fields(measurement, given), **fields
        )

    def _prior(self, dataset: OnOffDataset, given: Assumptions) -> Shape | None:
        """The better known of the reference's shape and that of the data before these."""
        reference, conditions = given.reference, dataset.conditions
        if self._reference_shape[0] != (reference, conditions):
            shape = None
            if reference is not None and reference.index is not None:
                shape = Shape.nearest(reference.flux, conditions.response)
                if shape is not None:
                    shape = shape._replace(index_error=reference.index_error, curvature_error=0.0)
                    shape = shape.widened(*OTHER_NIGHT)
            self._reference_shape = (reference, conditions), shape
        shapes = self.earlier.shape_before(dataset.start), self._reference_shape[1]
        return min(filter(None, shapes), key=lambda shape: shape.index_error, default=None)

    def _test_fields(self, measurement: Measurement, given: Assumptions) -> dict[str, Any]:
        if given.reference is None or self.earlier.spectrum is None:
            return {}
        return self.test.fields(measurement.dataset, given)


def _measurement(dataset: OnOffDataset, given: Assumptions, prior: Shape | None) -> Measurement:
    index = None if given.reference is None else given.reference.index
    return Measurement(dataset, given.settings, given.alpha, index, prior)
