"""One stream's analysis: slices in; windows, runs and alerts out."""

import math
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from flarewatch.engine.context import Context
from flarewatch.engine.contributions import ContributionLog
from flarewatch.engine.detector import Detector, shape_tests_fired
from flarewatch.engine.measurement import Comparison, Measurement
from flarewatch.engine.slices import Images
from flarewatch.engine.tally import Tally, extended
from flarewatch.engine.windows import LONGEST_SLICE, NIGHT_GAP, SlidingWindows
from flarewatch.errors import InputError
from flarewatch.records import Record, Run, State, Window, iso_time

LONG_GAP = 1800.0
"""Seconds without live time after which a flare may well have begun unseen."""


class Watch(Struct, dict=True):
    """
    Attributes:
        run: The data of the open run so far.
        last_live: When the latest slice ended.
    """

    windows: SlidingWindows
    detector: Detector = field(default_factory=Detector)
    run: Tally | None = None
    last_live: float | None = None

    def __post_init__(self) -> None:
        self.log: ContributionLog | None = None
        self._measured: dict[float, Measurement] = {}  # so that no window is unfolded twice

    def see(
        self,
        context: Context,
        piece: Tally,
        alpha: float,
        images: Images | None = None,
    ) -> Iterator[Record]:
        """Take the next slice. `images` is for `Quality`."""
        yield from self.pass_time(context, piece.start)
        if self.last_live is None or piece.start - self.last_live > LONG_GAP:
            self.detector.search.resume()
        self.last_live = piece.stop
        self.windows.add(piece)
        self.run = extended(self.run, piece)
        self.detector.quality.add(piece, images)
        yield from self.detector.see_slice(context, piece, alpha)
        yield from self.pass_time(context, piece.stop)

    def pass_time(self, context: Context, time: float) -> Iterator[Record]:
        """No slice before `time` is still to come."""
        if self.windows.due is not None and self.windows.due <= time:
            yield from self.close_window(context)
        if self.last_live is not None and time - self.last_live >= NIGHT_GAP:
            reason = f"the source has not been observed for {NIGHT_GAP / 3600:.0f} h"
            yield from self.detector.end_night(context, self.last_live + NIGHT_GAP, reason)
            self.last_live = None
            self.restart_windows(context)

    def restart_windows(self, context: Context) -> None:
        settings = context.analysis.windows
        self.windows = SlidingWindows(
            settings.length, settings.step, published=self.windows.published
        )
        self._measured = {}

    def close_window(self, context: Context) -> Iterator[Record]:
        if self.windows.due is None:
            return
        stop = self.windows.close()
        self._measured = {end: m for end, m in self._measured.items() if end in self.windows.closed}
        comparison = self._compare(context, stop)
        alerts = list(self.detector.see_window(context, comparison, stop))
        if context.describe_windows:
            record = Window(
                id=context.record_id("window", stop, self.windows.length),
                **self._fields(context, comparison.window, stop - self.windows.length, stop),
                **comparison.fields,
                drift=bool(shape_tests_fired(context, comparison)),
            )
            if self.log is not None:
                self.log.close_window(record, comparison.window.spectrum)
            yield record
        for measurement in self._measured.values():
            measurement.shed_weight()
        yield from alerts

    def finish(self, context: Context) -> Iterator[Record]:
        yield from self.close_window(context)
        if self.log is not None:
            self.log.flush()

    def close_run(
        self, context: Context, start: float, stop: float, note: str | None, **fields: Any
    ) -> Run:
        tally, self.run = self.run, None
        if tally is not None:
            fields |= self._fields(context, self.detector.measure(context, tally), start, stop)
        else:
            fields |= _heading(context, start, stop) | {
                **dict.fromkeys(("livetime", "n_on", "n_off", "excess"), 0),
                "livetime_estimated": False,
                "alpha": context.analysis.selection.alpha,
                "significance": None,
                "note": note or "no live time",
                "state": "degraded",
            }
        return Run(id=context.record_id("run", start), **fields)

    def recall_latest_window(self, context: Context) -> None:
        """Alerts quote it, and a snapshot holds only its counts."""
        if self.windows.closed:
            self.detector.comparison = self._compare(context, self.windows.closed[-1])

    def state(self, context: Context, time: float) -> tuple[State, str | None]:
        """While the source is being observed."""
        if self.detector.episode is not None:
            return "flaring", "muted" if context.target.mute else None
        if notes := self.detector.notes(context, time):
            return "degraded", "; ".join(notes)
        if self.detector.expectation(context) is None:
            return "learning", "no baseline is configured or stored, so one is being learned"
        return "quiet", None

    def evidence(self, context: Context) -> tuple[float | None, float]:
        """The sequential test's level and its threshold, in nats above one slice's allowance."""
        threshold = math.log(context.seconds_per_false_alarm / LONGEST_SLICE)
        if self.detector.expectation(context) is None:
            return None, threshold
        episode = self.detector.episode
        level = math.log(max(self.detector.search.evidence, LONGEST_SLICE))
        level = max(level, episode.log_evidence) if episode else level
        return level - math.log(LONGEST_SLICE), threshold

    def _compare(self, context: Context, stop: float) -> Comparison:
        previous = self.windows.previous(stop)
        for end in (stop, previous):
            if end is not None and end not in self._measured:
                self._measured[end] = self.detector.measure(context, self.windows.tally(end))
        return Comparison(
            self._measured[stop], None if previous is None else self._measured[previous]
        )

    def _fields(
        self, context: Context, measurement: Measurement, start: float, stop: float
    ) -> dict[str, Any]:
        """Those that windows and runs share."""
        detector, tally = self.detector, measurement.tally
        expectation, model = detector.expectation(context), tally.conditions.model
        evidence, threshold = self.evidence(context)
        return {
            **_heading(context, start, stop),
            **measurement.count_fields(),
            **measurement.flux_fields(),
            **measurement.spectrum_fields(),
            "livetime_estimated": tally.estimated,
            "alpha": round(measurement.alpha or detector.alpha, 12),
            "evidence": evidence,
            "evidence_threshold": threshold,
            "baseline": None if expectation is None else expectation.record,
            "model": None if model is None else model.id,
            "state": self.state(context, stop)[0],
            "quality": detector.notes(context, stop),
            "episode": None if detector.episode is None else detector.episode.id,
        }


class Accumulation(Watch):
    """Adds up all slices, and analyses none."""

    everything: Tally | None = None

    def see(self, context: Context, piece: Tally, *_: Any, **__: Any) -> Iterator[Record]:
        if self.everything and self.everything.conditions.cells != piece.conditions.cells:
            raise InputError(
                f"the data of {context.stream.target} are of two kinds, with and without "
                "a response of their own. Measure the baseline from one kind."
            )
        self.everything = extended(self.everything, piece).compacted()
        return iter(())


def _heading(context: Context, start: float, stop: float) -> dict[str, Any]:
    return context.stream._asdict() | {"start": iso_time(start), "stop": iso_time(stop)}
