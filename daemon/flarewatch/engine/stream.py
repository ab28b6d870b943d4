"""One stream's analysis: steps in; windows, runs, nights and alerts out."""

import math
from functools import partial

from msgspec import Struct, field

from flarewatch.config.windows import LONGEST_SLICE
from flarewatch.data.errors import InputError
from flarewatch.data.records import Alert, Record, State
from flarewatch.engine import steps
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.detection import UNOBSERVED, Circumstances, Detection, NullHypothesis
from flarewatch.engine.nights import Nights, NightSum
from flarewatch.engine.records import RecordMaker
from flarewatch.engine.reference import Baseline, Knowledge, Reference, configured_baseline
from flarewatch.engine.spectra import Assumptions, ContributionLog, SlidingWindows, Spectra

LONG_GAP = 1800.0
"""Seconds without live time after which a flare may well have begun unseen."""

ON_EVENTS_THAT_RULE_OUT_OFF = 100


class StreamAnalysis(Struct, dict=True):
    """The analysis of one source by one telescope. It passes values between its stages.

    Attributes:
        alpha, last_live: Of the latest slice, and its end.
        has_off_events: Whether the stream has ever had one, or a run that promises them.
    """

    spectra: Spectra
    reference: Reference = field(default_factory=Reference)
    detection: Detection = field(default_factory=Detection)
    nights: Nights = field(default_factory=Nights)
    alpha: float = 0.0
    has_off_events: bool = False
    n_on: float = 0.0
    position: tuple[float, float] | None = None
    last_live: float | None = None

    def __post_init__(self) -> None:
        self.log: ContributionLog | None = None
        self._known: tuple[object, Knowledge] = None, Knowledge()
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
        """What the history says, unless a configured or stored baseline comes first."""
        null = self._null
        given = null and null.level.origin in ("configured", "stored") and not null.bare_rate
        return None if given else self.reference.learned_baseline()

    def check(self, context: Context, conditions: Conditions) -> None:
        """A stream's own baseline that cannot be used must not silently give way to another."""
        level, stored, target = context.target.baseline, context.stored, context.stream.target
        if level is not None and configured_baseline(level, conditions) is None:
            raise InputError(
                f"the baseline of {target} is a flux, but its events have no effective area. "
                "Give `baseline = { rate = ... }`, or train with the simulation's thrown numbers."
            )
        # A flux may be another telescope's, and then this one learns a baseline of its own.
        if level is None and stored and stored.kind != "area" and not stored.suits(conditions):
            raise InputError(
                f"the stored baseline of {target} was measured with a response of the kind "
                f"'{stored.kind}', but its events have '{conditions.response.kind}'. "
                "Run `flarewatch baseline` again on data like these."
            )

    def update(self, context: Context, step: steps.Step) -> list[Record]:
        match step:
            case steps.Slice(late=None, dataset=piece):
                records = self._pass_time(context, piece.start, step.observation)
                records += self._analyse(context, step)
                return records + self._close_windows(context, piece.stop, step.observation)
            case steps.Slice():
                return [*self._analyse(context, step)]
            case steps.EventsCounted() if self.log is not None:
                self.log.add(step.time, step.on, step.cell)
            case steps.TimePassed():
                return self._pass_time(context, step.time)
            case steps.RunOpened() if (run := step.announcement) is not None:
                self.has_off_events |= run.alpha is not None
                if run.ra is not None and run.dec is not None:
                    self.position = run.ra, run.dec
            case steps.RunClosed():
                return self._close_run(context, step)
            case steps.SourceFound():
                return [*self._found(context, step)]
            case steps.Disowned():
                return [*self._disown(context, step)]
            case steps.CellsChanged():
                records = self.close_window(context)
                for night in self.nights.take_finished(math.inf):
                    records.append(self._night_record(context, night))
                self.change_cells(context)
                return records
            case steps.InputEnded():
                records = self.close_window(context) + self._end_nights(context, math.inf)
                if self.log is not None:
                    self.log.flush()
                return records
        return []

    def close_window(self, context: Context) -> list[Record]:
        """Close what is open now, without waiting for its end."""
        return self._close_windows(context, math.inf)

    def restart_windows(self, context: Context) -> None:
        self.spectra.restart(context.analysis.windows)

    def change_cells(self, context: Context) -> None:
        """Forget the counts of another model. The history, evidence and episodes carry on."""
        self.spectra.change_cells(context.analysis.windows)
        self.reference.change_cells()
        self.detection.change_cells()
        self.nights.change_cells()

    def state(self, context: Context, time: float) -> tuple[State, str | None]:
        """While the source is being observed."""
        null = self._null_hypothesis(context)
        if self.detection.episode is not None:
            return "flaring", "muted" if context.target.mute else None
        if notes := self.reference.notes(time):
            return "degraded", "; ".join(notes)
        if null is None:
            return "learning", "its quiet level is not known, so one is being learned"
        if not null.level.established:
            return "learning", "it is compared only with its own first night"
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

    def _analyse(self, context: Context, step: steps.Slice) -> list[Alert]:
        piece, reference, detection = step.dataset, self.reference, self.detection
        self._note_conditions(step)
        night = self.nights.update(step.observation, piece.start, piece.stop, bool(step.late))
        reference.update(night.name, step.new, step.images)
        self.spectra.update(step.observation, step.new)

        null, time = self._null_hypothesis(context), piece.stop
        expects_off = self.has_off_events or self.n_on < ON_EVENTS_THAT_RULE_OUT_OFF
        alpha, allowance = step.alpha * expects_off, reference.sky_allowance()
        held = reference.shape_held() is not None
        detection.update(step, null, alpha, allowance, held)
        known = partial(self._circumstances, context, time)
        alerts = [] if step.late else detection.follow_brightness(piece, known)
        if null is not None:
            if detection.fires(null, alpha, context.seconds_per_false_alarm):
                alerts += detection.confirm(time, known)
            elif (episode := detection.episode) is not None:
                quiet = episode.shown_quiet(detection.test.evidence, null.level.variable)
                if quiet and not reference.quality.dimmed(time):
                    alerts += detection.end_episode(known(), "quiet")
        if not (held or step.late):
            change = self.spectra.test_shape(piece, self._assumptions(context), allowance)
            if change is not None:
                onset, energies = change.onset, change.changed_energies
                alerts += detection.shape_changed(known(), onset, change.fired, energies)
        # A slice joins the history only now, so that it is never tested against itself.
        self._mark_episode(time)
        reference.history.add(step.new)
        return alerts

    def _note_conditions(self, step: steps.Slice) -> None:
        piece, test, before = step.new, self.detection.test, self.reference.conditions
        if self.last_live is None or abs(piece.start - self.last_live) > LONG_GAP:
            test.resume()
            test.background_changed()
        elif (
            before and before != piece.conditions and any(before.usable != piece.conditions.usable)
        ):
            test.background_changed()
        self.last_live, self.alpha, self.n_on = piece.stop, step.alpha, self.n_on + piece.n_on
        self.has_off_events |= piece.n_off > 0

    def _mark_episode(self, time: float) -> None:
        """Let the history know if an episode has begun or ended."""
        history, episode, ended = (
            self.reference.history,
            self.detection.episode,
            self.detection.ended,
        )
        if episode is not None and not history.flaring:
            history.begin_episode(episode.onset, time)
        elif episode is None and history.flaring:
            history.end_episode()
            if ended is None or ended.told_at > time or self._null is None:
                return
            if ended.ending == "new level":
                history.delete(0, ended.onset)
            # Emission where no source is listed is news only once.
            if ended.ending == "new level" or self._null.level.empty_sky:
                history.accept(ended.onset, time)

    def _found(self, context: Context, find: steps.SourceFound) -> list[Alert]:
        if self.position is None or context.source(self.position) is None:
            self.position = find.ra, find.dec
        self.alpha = self.alpha or find.alpha
        self.has_off_events |= find.alpha > 0
        if self.reference.conditions is None and find.dataset is not None:
            self.reference.conditions = find.dataset.conditions
        alerts = self.detection.found(self._circumstances(context, find.time), find)
        self._mark_episode(find.time)
        return alerts

    def _disown(self, context: Context, bad: steps.Disowned) -> list[Alert]:
        self.spectra.disown(bad.start, bad.stop)
        self.nights.disown(bad.start, bad.stop, bad.reason)
        self.reference.history.delete(bad.start, bad.stop)
        alerts = self.detection.disown(self._circumstances(context, bad.time), bad)
        if self.detection.episode is None and self.reference.history.flaring:
            self.reference.history.end_episode()
        return alerts

    def _pass_time(
        self, context: Context, time: float, observation: str | None = None
    ) -> list[Record]:
        records = self._close_windows(context, time, observation) + self._end_nights(context, time)
        if self.detection.episode is not None and (last := self.nights.last_live) is not None:
            waiting = any(night.observations for night in self.nights.nights)
            if time - last >= UNOBSERVED and not waiting:
                known = self._circumstances(context, last + UNOBSERVED)
                records += self.detection.end_episode(known, "unobserved")
                self._mark_episode(known.time)
        return records

    def _close_windows(
        self, context: Context, time: float, observation: str | None = None
    ) -> list[Record]:
        records: list[Record] = []
        for stop in self.spectra.close_windows(time, observation):
            window = self.spectra.compare_window(stop, self._assumptions(context))
            dataset, null = window.measurement.dataset, self._null_hypothesis(context)
            known, alerts = partial(self._circumstances, context, stop), []
            wanted = context.describe_windows or (
                null is not None and null.band_in_excess(dataset, 1)
            )
            if (
                null is not None
                and wanted
                and window.fired
                and self.reference.shape_held() is None
                and null.band_in_excess(dataset, self.reference.sky_allowance())
            ):
                energies = window.changed_energies
                alerts += self.detection.shape_changed(
                    known(), dataset.start, window.fired, energies
                )
                self._mark_episode(stop)
            if self.detection.episode is not None and not self.detection.episode.alerts:
                alerts += self.detection.announce(known(), dataset)
            if context.describe_windows:
                length = self.spectra.windows.length
                records.append(record := self._maker(context, stop).window(window, stop, length))
                if self.log is not None:
                    self.log.close_window(record, window.measurement.spectrum)
            records += alerts
            self.spectra.release_arrays()
        return records

    def _close_run(self, context: Context, run: steps.RunClosed) -> list[Record]:
        measured = self.spectra.end_run(run.observation, self._assumptions(context))
        self.nights.close_run(run, measured and measured.measurement.dataset)
        return [self._maker(context, run.stop).run(measured, run)] if run.stop > run.start else []

    def _end_nights(self, context: Context, time: float) -> list[Record]:
        records: list[Record] = []
        for night in self.nights.take_finished(time):
            records.append(self._night_record(context, night))
            if (dataset := night.dataset) is not None:
                episode = self.detection.episode
                end = max(night.stop, min(episode.told_at, night.stop + LONG_GAP) if episode else 0)
                known = self._circumstances(context, end)
                records += self.detection.end_night(known, night.first, dataset)
                self._mark_episode(end)
            if night.name == self.reference.history.tonight:
                self.reference.end_night()
        return records

    def _night_record(self, context: Context, night: NightSum) -> Record:
        dataset = night.dataset
        measured = dataset and self.spectra.end_night(dataset, self._assumptions(context))
        return self._maker(context, night.stop).night(measured, night)

    def _null_hypothesis(self, context: Context) -> NullHypothesis | None:
        key = context, self.position, self.has_off_events
        if self._known[0] != key:
            self._known, self._null = (key, self._knowledge(context)), None
        level, conditions = self.reference.level_given(self._known[1]), self.reference.conditions
        if level is None or conditions is None:
            self._null = None
        elif self._null is None or self._null.level is not level:
            self._null = NullHypothesis(level, conditions, context.analysis.detection.tolerance)
        return self._null

    def _knowledge(self, context: Context) -> Knowledge:
        source = context.source(self.position)
        unlisted = self.position is not None if source is None else not source.listed
        empty_sky = unlisted and self.has_off_events
        return Knowledge(context.target.baseline, context.stored, source, empty_sky)

    def _assumptions(self, context: Context) -> Assumptions:
        null = self._null_hypothesis(context)
        return Assumptions(
            context.analysis.windows,
            self.alpha if self.has_off_events else None,
            None if null is None else null.spectrum,
            context.seconds_per_false_alarm,
        )

    def _circumstances(self, context: Context, time: float) -> Circumstances:
        given, source = self._assumptions(context), self._known[1].source
        return Circumstances(
            context,
            time,
            self._null,
            self.spectra.latest_window(given),
            self.position or (source and (source.ra, source.dec)),
            self.alpha * self.has_off_events,
            self.reference.notes(time),
            partial(self.spectra.measure, given=given),
        )

    def _maker(self, context: Context, time: float) -> RecordMaker:
        null = self._null_hypothesis(context)
        return RecordMaker(
            context,
            self.alpha,
            *self.evidence(context),
            None if null is None else null.record,
            self.state(context, time)[0],
            self.reference.notes(time),
            self.episode_id,
        )
