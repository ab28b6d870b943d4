"""One stream's analysis: steps in; windows, runs and alerts out."""

import math
from functools import partial
from typing import Any

from msgspec import Struct, field

from flarewatch.config.windows import LONGEST_SLICE
from flarewatch.data.errors import InputError
from flarewatch.data.nights import NIGHT_GAP
from flarewatch.data.records import Record, Run, State, Window, iso_time
from flarewatch.engine import steps
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.dataset import OnOffDataset, extended
from flarewatch.engine.detection import Circumstances, Detection, NullHypothesis, shape_tests_fired
from flarewatch.engine.reference import Baseline, Reference, ReferenceLevel, configured_baseline
from flarewatch.engine.spectra import (
    Comparison,
    ContributionLog,
    Measurement,
    SlidingWindows,
    Spectra,
)

LONG_GAP = 1800.0
"""Seconds without live time after which a flare may well have begun unseen."""

ON_EVENTS_THAT_RULE_OUT_OFF = 100


class StreamAnalysis(Struct, dict=True):
    """The analysis of one source by one telescope. It passes values between its three stages.

    Attributes:
        alpha: Of the latest slice.
        has_off_events: Whether the stream has ever had one, or a run that promises them.
        last_live: When the latest slice ended.
    """

    spectra: Spectra
    reference: Reference = field(default_factory=Reference)
    detection: Detection = field(default_factory=Detection)
    alpha: float = 0.0
    has_off_events: bool = False
    n_on: float = 0.0
    position: tuple[float, float] | None = None
    last_live: float | None = None

    def __post_init__(self) -> None:
        self.log: ContributionLog | None = None
        self._comparison: Comparison | None = None  # of the latest window
        self._null_for: tuple[object, ...] = ()
        self._level: ReferenceLevel | None = None
        self._null: NullHypothesis | None = None

    @classmethod
    def start(cls, context: Context) -> "StreamAnalysis":
        settings = context.analysis.windows
        return cls(Spectra(SlidingWindows(settings.length, settings.step)))

    @property
    def window_settings(self) -> tuple[float, float]:
        """The length and step that the open windows have."""
        return self.spectra.windows.length, self.spectra.windows.step

    @property
    def episode_id(self) -> str | None:
        return None if self.detection.episode is None else self.detection.episode.id

    @property
    def learned_baseline(self) -> Baseline | None:
        return self.reference.learner.baseline

    def check(self, context: Context, conditions: Conditions) -> None:
        """A baseline that cannot be used must not silently give way to a learned one."""
        level, stored, target = context.target.baseline, context.stored, context.stream.target
        if level is not None and configured_baseline(level, conditions) is None:
            raise InputError(
                f"the baseline of {target} is a flux, but its events have no effective area. "
                "Give `baseline = { rate = ... }`, or train with the simulation's thrown numbers."
            )
        if level is None and stored is not None and not stored.suits(conditions):
            raise InputError(
                f"the stored baseline of {target} was measured with a response of the kind "
                f"'{stored.kind}', but its events have '{conditions.response.kind}'. "
                "Run `flarewatch baseline` again on data like these."
            )

    def update(self, context: Context, step: steps.Step) -> list[Record]:
        records: list[Record] = []
        match step:
            case steps.Slice():
                records += self._pass_time(context, step.dataset.start)
                records += self._analyse(context, step)
                records += self._pass_time(context, step.dataset.stop)
            case steps.EventsCounted() if self.log is not None:
                self.log.add(step.time, step.on, step.cell)
            case steps.TimePassed():
                records += self._pass_time(context, step.time)
            case steps.RunOpened() if (run := step.announcement) is not None:
                self.has_off_events |= run.alpha is not None
                if run.ra is not None and run.dec is not None:
                    self.position = run.ra, run.dec
            case steps.RunClosed():
                records.append(self._close_run(context, step))
            case steps.Disowned():
                if self.detection.builds_on(step):
                    self.reference.learner.forget_recent()
                records += self.detection.disown(self._circumstances(context, step.time), step)
            case steps.CellsChanged():
                records += self.close_window(context)
                self.change_cells(context)
            case steps.InputEnded():
                records += self.close_window(context)
                if self.log is not None:
                    self.log.flush()
        return records

    def restart_windows(self, context: Context) -> None:
        self.spectra.restart(context.analysis.windows)

    def change_cells(self, context: Context) -> None:
        """Forget the counts of another model. Episodes and baselines carry on."""
        self.spectra.runs.clear()
        self.restart_windows(context)
        self.reference.change_cells()
        self.detection.change_cells()
        self._comparison = None

    def recall_latest_window(self, context: Context) -> None:
        """Alerts quote it, and a snapshot holds only its counts."""
        if closed := self.spectra.windows.closed:
            self._comparison = self.spectra.compare(closed[-1], partial(self._measure, context))

    def state(self, context: Context, time: float) -> tuple[State, str | None]:
        """While the source is being observed."""
        null = self._null_hypothesis(context)
        if self.detection.episode is not None:
            return "flaring", "muted" if context.target.mute else None
        if notes := self.reference.notes(self._level, time):
            return "degraded", "; ".join(notes)
        if null is None:
            return "learning", "no baseline is configured or stored, so one is being learned"
        return "quiet", None

    def evidence(self, context: Context) -> tuple[float | None, float]:
        """The sequential test's level and its threshold, in nats above one slice's allowance."""
        threshold = math.log(context.seconds_per_false_alarm / LONGEST_SLICE)
        if self._null_hypothesis(context) is None:
            return None, threshold
        episode = self.detection.episode
        level = math.log(max(self.detection.test.evidence, LONGEST_SLICE))
        level = max(level, episode.log_evidence) if episode else level
        return level - math.log(LONGEST_SLICE), threshold

    def _null_hypothesis(self, context: Context) -> NullHypothesis | None:
        conditions = self.reference.conditions
        if self._null_for != (context, conditions, self.learned_baseline):
            self._null_for, self._null = (context, conditions, self.learned_baseline), None
            self._level = self.reference.level(context.target.baseline, context.stored)
            if self._level is not None and conditions is not None:
                baseline, origin, shape = self._level
                tolerance = context.analysis.detection.tolerance
                self._null = NullHypothesis(baseline, origin, conditions, tolerance, shape)
        return self._null

    def _analyse(self, context: Context, step: steps.Slice) -> list[Record]:
        piece, reference, detection = step.dataset, self.reference, self.detection
        if self.last_live is None or piece.start - self.last_live > LONG_GAP:
            detection.test.resume()
        before = reference.conditions
        if before and before != piece.conditions and any(before.usable != piece.conditions.usable):
            detection.test.threshold_moved()
        self.last_live, self.alpha, self.n_on = piece.stop, step.alpha, self.n_on + piece.n_on
        self.has_off_events |= piece.n_off > 0
        self.spectra.update(step.observation, step.new)
        reference.update(piece, step.images)
        detection.recent.add(piece)

        null = self._null_hypothesis(context)
        expects_off = self.has_off_events or self.n_on < ON_EVENTS_THAT_RULE_OUT_OFF
        held = reference.shape_held(self._level) is not None
        detection.update(piece, null, step.alpha * expects_off, self._sky_allowance(), held)
        episode = detection.episode
        if not (episode or reference.outside_training()) and (not null or null.still_learning):
            reference.learner.add(piece)

        if null is not None and detection.test.evidence >= context.seconds_per_false_alarm:
            if episode is None:
                reference.learner.forget_recent()
            return [*detection.confirm(self._circumstances(context, piece.stop), null)]
        shown_quiet = episode is not None and episode.shown_quiet(detection.test)
        if shown_quiet and not reference.quality.dimmed(piece.stop):
            known = self._circumstances(context, piece.stop)
            return [*detection.end_episode(known, "the source is back at its quiet level")]
        return []

    def _sky_allowance(self) -> float:
        if self._level is None:
            return 1.0
        return self.reference.sky_allowance(self._level, self.detection.recent.pieces())

    def _pass_time(self, context: Context, time: float) -> list[Record]:
        records: list[Record] = []
        if self.spectra.windows.due is not None and self.spectra.windows.due <= time:
            records += self.close_window(context)
        if self.last_live is not None and time - self.last_live >= NIGHT_GAP:
            records += self._end_night(context, self.last_live + NIGHT_GAP)
        return records

    def _end_night(self, context: Context, time: float) -> list[Record]:
        episode = self.detection.episode
        unfinished = episode.dataset if episode else None
        reason = f"the source has not been observed for {NIGHT_GAP / 3600:.0f} h"
        alerts = self.detection.end_episode(self._circumstances(context, time), reason)
        if unfinished is not None:
            self.reference.learner.reconsider(unfinished)
        self.detection.end_night()
        self.reference.end_night()
        self.restart_windows(context)
        self.last_live = self._comparison = None
        return [*alerts]

    def close_window(self, context: Context) -> list[Record]:
        if self.spectra.windows.due is None:
            return []
        stop, length = self.spectra.close_window(), self.spectra.windows.length
        self._comparison = comparison = self.spectra.compare(stop, partial(self._measure, context))
        window, null = comparison.window, self._null_hypothesis(context)
        too_bright = (
            null is not None
            and self.reference.shape_held(self._level) is None
            and null.band_in_excess(window.dataset, self._sky_allowance())
        )
        fired = shape_tests_fired(context, comparison) if too_bright else {}
        records: list[Record] = []
        if fired and self.detection.episode is None:
            self.reference.learner.forget_recent()
        if fired or self.detection.episode is not None:
            known = self._circumstances(context, stop)
            records += self.detection.update_window(known, window, fired)
        if context.describe_windows:
            record = Window(
                id=context.record_id("window", stop, length),
                **self._fields(context, window, stop - length, stop),
                **comparison.fields,
                drift=bool(shape_tests_fired(context, comparison)),
            )
            if self.log is not None:
                self.log.close_window(record, window.spectrum)
            records.insert(0, record)
        self.spectra.release_arrays()
        return records

    def _close_run(self, context: Context, run: steps.RunClosed) -> Run:
        dataset = self.spectra.close_run(run.observation)
        if dataset is not None:
            fields = self._fields(context, self._measure(context, dataset), run.start, run.stop)
        else:
            fields = _heading(context, run.start, run.stop) | {
                **dict.fromkeys(("livetime", "n_on", "n_off", "excess"), 0),
                "livetime_estimated": False,
                "alpha": context.analysis.selection.alpha,
                "significance": None,
                "note": run.unusable or "no live time",
                "state": "degraded",
            }
        fields["quality"] = [*fields.get("quality", ()), *run.quality]
        return Run(
            id=context.record_id("run", run.start), run=run.run, dropped=run.dropped, **fields
        )

    def _measure(self, context: Context, dataset: OnOffDataset) -> Measurement:
        null = self._null_hypothesis(context)
        alpha = self.alpha if self.has_off_events else None
        return Measurement(
            dataset, context.analysis.windows, alpha, null.baseline.index if null else None
        )

    def _circumstances(self, context: Context, time: float) -> Circumstances:
        return Circumstances(
            context,
            time,
            self._null_hypothesis(context),
            self._comparison,
            self.position,
            self.has_off_events,
            self.reference.notes(self._level, time),
            partial(self._measure, context),
        )

    def _fields(
        self, context: Context, measurement: Measurement, start: float, stop: float
    ) -> dict[str, Any]:
        """Those that windows and runs share."""
        dataset, null = measurement.dataset, self._null_hypothesis(context)
        model = dataset.conditions.model
        evidence, threshold = self.evidence(context)
        return {
            **_heading(context, start, stop),
            **measurement.count_fields(),
            **measurement.flux_fields(),
            **measurement.spectrum_fields(),
            "livetime_estimated": dataset.estimated,
            "alpha": round(measurement.alpha or self.alpha, 12),
            "evidence": evidence,
            "evidence_threshold": threshold,
            "baseline": None if null is None else null.record,
            "model": None if model is None else model.id,
            "state": self.state(context, stop)[0],
            "quality": self.reference.notes(self._level, stop),
            "episode": self.episode_id,
        }


class Accumulation(StreamAnalysis):
    """An analysis that only adds up all slices, for a baseline."""

    everything: OnOffDataset | None = None

    def update(self, context: Context, step: steps.Step) -> list[Record]:
        if isinstance(step, steps.Slice):
            piece = step.new
            if self.everything and self.everything.conditions.cells != piece.conditions.cells:
                raise InputError(
                    f"the data of {context.stream.target} are of two kinds, with and without "
                    "a response of their own. Measure the baseline from one kind."
                )
            self.everything = extended(self.everything, piece).compacted()
        return []


def _heading(context: Context, start: float, stop: float) -> dict[str, Any]:
    return context.stream._asdict() | {"start": iso_time(start), "stop": iso_time(stop)}
