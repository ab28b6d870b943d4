"""One stream's analysis: steps in; windows, runs, nights and alerts out."""

import math
from functools import partial

from flarewatch.data.records import Alert, Record
from flarewatch.engine import steps
from flarewatch.engine.context import Context
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.detection import UNOBSERVED, NullHypothesis
from flarewatch.engine.nights import NightSum
from flarewatch.engine.spectra import Comparison, SlidingWindows, Spectra
from flarewatch.engine.stages import StreamStages

LONG_GAP = 1800.0
"""Seconds without live time after which a flare may well have begun unseen."""

ON_EVENTS_THAT_RULE_OUT_OFF = 100


class StreamAnalysis(StreamStages):
    """The analysis of one source by one telescope. It takes each step through the stages."""

    @classmethod
    def start(cls, context: Context) -> StreamAnalysis:
        settings = context.analysis.windows
        return cls(Spectra(SlidingWindows(settings.length, settings.step)))

    def update(self, context: Context, step: steps.Step) -> list[Record]:
        before = self.reference.conditions
        match step:
            # A source can lie in the fields of two inputs, which need not be scored alike.
            case steps.Slice() if before and before.cells != step.dataset.conditions.cells:
                return self.update(context, steps.CellsChanged()) + self.update(context, step)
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
                self.reference.history.close_block()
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

    def _analyse(self, context: Context, step: steps.Slice) -> list[Alert]:
        piece, new, late = step.dataset, step.new, step.late is not None
        self._note_conditions(new, step.alpha)
        night = self.nights.update(step.observation, piece.start, piece.stop, late)
        self.reference.update(night.name, new, step.images)
        self.spectra.update(step.observation, new)
        if (null := self.null_hypothesis(context)) is not None:
            alerts = self._test_slice(context, step, null)
        else:
            self.detection.add(new)
            alerts = self.detection.follow_brightness(step, partial(self.circumstances, context))
        # A slice joins the history only now, so that it is never tested against itself.
        self._mark_episode(piece.stop)
        self.reference.history.add(new)
        return alerts

    def _test_slice(self, context: Context, step: steps.Slice, null: NullHypothesis) -> list[Alert]:
        reference, detection, time = self.reference, self.detection, step.dataset.stop
        expects_off = self.has_off_events or self.n_on < ON_EVENTS_THAT_RULE_OUT_OFF
        alpha, allowance = step.alpha if expects_off else 0.0, reference.sky_allowance()
        held, threshold = reference.shape_held() is not None, context.seconds_per_false_alarm
        detection.add(
            step.new, detection.test.update(step, null, alpha, allowance, held, threshold)
        )
        known = partial(self.circumstances, context)
        alerts = detection.follow_brightness(step, known)
        if detection.fires(null, alpha, threshold):
            alerts += detection.confirm(step, known, threshold)
        elif (episode := detection.episode) is not None:
            quiet = episode.shown_quiet(detection.test.evidence, null.level.variable)
            if quiet and not reference.quality.dimmed(time):
                alerts += detection.end_episode(known(time), "quiet")
        if not held and step.late is None:
            given = self._assumptions(context, null)
            if (change := self.spectra.test_shape(step.dataset, given, allowance)) is not None:
                onset, energies = change.onset, change.changed_energies
                alerts += detection.shape_changed(known(time), onset, change.fired, energies)
        return alerts

    def _note_conditions(self, piece: OnOffDataset, alpha: float) -> None:
        test, before, now = self.detection.test, self.reference.conditions, piece.conditions
        if self.last_live is None or abs(piece.start - self.last_live) > LONG_GAP:
            test.resume()
            test.background_changed()
        elif before is not None and before is not now and (before.usable != now.usable).any():
            test.background_changed()
        self.last_live, self.alpha = piece.stop, alpha
        self.has_off_events |= piece.n_off > 0
        if not self.has_off_events and self.n_on < ON_EVENTS_THAT_RULE_OUT_OFF:
            self.n_on += piece.n_on

    def _mark_episode(self, time: float) -> None:
        """Let the history know if an episode has begun or ended."""
        history, episode = self.reference.history, self.detection.episode
        if episode is not None and not history.flaring:
            history.begin_episode(episode.onset, time)
        elif episode is None and history.flaring:
            history.end_episode()
            ended, level = self.detection.ended, self.reference.level
            if ended is not None and ended.ending == "new level":
                history.delete(0, ended.onset)
                history.accept(ended.onset, time)
            elif ended is not None and level is not None and level.empty_sky:
                history.accept(ended.onset, time)  # Such a source is news only once.

    def _found(self, context: Context, find: steps.SourceFound) -> list[Alert]:
        # These stay out of the history, since the search chose them for being bright.
        for piece in find.slices:
            self.nights.update(find.observation, piece.start, piece.stop)
            self.spectra.update(find.observation, piece)
        if self.position is None or context.source(self.position) is None:
            self.position = find.ra, find.dec
        self.alpha = self.alpha or find.alpha
        self.has_off_events |= find.alpha > 0
        if self.reference.conditions is None and find.dataset is not None:
            self.reference.conditions = find.dataset.conditions
        alerts = self.detection.found(self.circumstances(context, find.time), find)
        self._mark_episode(find.time)
        return alerts

    def _disown(self, context: Context, bad: steps.Disowned) -> list[Record]:
        self.spectra.disown(bad.start, bad.stop)
        self.nights.disown(bad.start, bad.stop, bad.reason)
        self.reference.history.delete(bad.start, bad.stop)
        alerts = self.detection.disown(self.circumstances(context, bad.time), bad)
        if self.detection.episode is None and self.reference.history.flaring:
            self.reference.history.end_episode()
        if (ended := self.spectra.disown_ended(bad.start, bad.stop)) is None:
            return [*alerts]
        return [self.record_maker(context, bad.time).disowned(*ended, bad.reason), *alerts]

    def _pass_time(
        self, context: Context, time: float, observation: str | None = None
    ) -> list[Record]:
        records = self._close_windows(context, time, observation)
        records += self._end_nights(context, time)
        if self.detection.episode is not None and (last := self.nights.last_live) is not None:
            waiting = any(night.observations for night in self.nights.nights)
            if time - last >= UNOBSERVED and not waiting:
                known = self.circumstances(context, last + UNOBSERVED)
                records += self.detection.end_episode(known, "unobserved")
                self._mark_episode(known.time)
        return records

    def _close_windows(
        self, context: Context, time: float, observation: str | None = None
    ) -> list[Record]:
        records: list[Record] = []
        for stop in self.spectra.close_windows(time, observation):
            window = self.spectra.compare_window(stop, self.assumptions(context))
            alerts = self._test_window(context, window, stop)
            if context.describe_windows:
                length = self.spectra.windows.length
                records.append(
                    record := self.record_maker(context, stop).window(window, stop, length)
                )
                if self.log is not None:
                    self.log.close_window(record, window.measurement.spectrum)
            records += alerts
            self.spectra.release_arrays()
        return records

    def _test_window(self, context: Context, window: Comparison, stop: float) -> list[Alert]:
        """A change of shape is a flare only if some energies are too bright, and no drift alone."""
        dataset, null = window.measurement.dataset, self.null_hypothesis(context)
        known, alerts = partial(self.circumstances, context, stop), []

        def too_bright() -> bool:
            trusted = self.reference.shape_held() is None
            allowance = self.reference.sky_allowance()
            return trusted and null is not None and null.band_in_excess(dataset, allowance)

        # Where no record needs the p-values, the cheaper question comes first.
        if (context.describe_windows or too_bright()) and window.fired and too_bright():
            energies = window.changed_energies
            alerts = self.detection.shape_changed(known(), dataset.start, window.fired, energies)
            self._mark_episode(stop)
        if self.detection.episode is not None and not self.detection.episode.alerts:
            alerts += self.detection.announce(known(), dataset)
        return alerts

    def _close_run(self, context: Context, run: steps.RunClosed) -> list[Record]:
        measured = self.spectra.end_run(run.observation, self.assumptions(context))
        self.nights.close_run(run, measured.measurement.dataset if measured else None)
        return (
            [self.record_maker(context, run.stop).run(measured, run)]
            if run.stop > run.start
            else []
        )

    def _end_nights(self, context: Context, time: float) -> list[Record]:
        records: list[Record] = []
        for night in self.nights.take_finished(time):
            records.append(self._night_record(context, night))
            if (dataset := night.dataset) is not None:
                episode = self.detection.episode
                end = max(night.stop, min(episode.told_at, night.stop + LONG_GAP) if episode else 0)
                known = self.circumstances(context, end)
                records += self.detection.end_night(known, night.first, dataset)
                self._mark_episode(end)
            if night.name == self.reference.history.tonight:
                self.reference.end_night()
        return records

    def _night_record(self, context: Context, night: NightSum) -> Record:
        dataset = night.dataset
        measured = self.spectra.end_night(dataset, self.assumptions(context)) if dataset else None
        return self.record_maker(context, night.stop).night(measured, night)
