"""From slices and windows to alerts: the baseline in force, the tests, and the episodes."""

from collections.abc import Iterator

from msgspec import Struct, field

from flarewatch.engine import airmass
from flarewatch.engine.alerts import Circumstances, make_alert
from flarewatch.engine.baseline import Baseline, Origin, configured_baseline
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.episode import Announced, Episode
from flarewatch.engine.expectation import Expectation
from flarewatch.engine.history import History
from flarewatch.engine.learning import Learner
from flarewatch.engine.measurement import NO_COMPARISON, Comparison, Measurement
from flarewatch.engine.quality import Quality
from flarewatch.engine.search import SHAPE_TEST_SHARE, Search
from flarewatch.engine.tally import Tally, total
from flarewatch.messages import BadData
from flarewatch.records import Alert, AlertType, Trigger

ON_EVENTS_THAT_RULE_OUT_OFF = 100
SHAPE_TESTS: tuple[Trigger, ...] = ("emd", "ks")


class Detector(Struct, dict=True):
    """
    Attributes:
        alpha, log_airmass: Of the latest slice.
        has_off_events: Whether the stream has ever had one, or a run that promises them.
        ended: The last episode, which bad data can still retract.
    """

    conditions: Conditions | None = None
    alpha: float = 0.0
    has_off_events: bool = False
    n_on: float = 0.0
    log_airmass: float = 0.0
    position: tuple[float, float] | None = None
    search: Search = field(default_factory=Search)
    history: History = field(default_factory=History)
    learner: Learner = field(default_factory=Learner)
    quality: Quality = field(default_factory=Quality)
    episode: Episode | None = None
    ended: Episode | None = None

    def __post_init__(self) -> None:
        self.comparison: Comparison | None = None  # of the latest window
        self._expected_for: tuple[object, ...] = ()
        self._expectation: Expectation | None = None

    def expectation(self, context: Context) -> Expectation | None:
        """From the first baseline that there is: configured, stored or learned."""
        conditions, learned = self.conditions, self.learner.baseline
        if self._expected_for != (context, conditions, learned):
            self._expected_for, self._expectation = (context, conditions, learned), None
            if conditions is None:
                return None
            level = context.target.baseline
            candidates: dict[Origin, Baseline | None] = {
                "configured": None if level is None else configured_baseline(level, conditions),
                "stored": context.stored,
                "learned": learned,
            }
            tolerance = context.analysis.detection.tolerance
            for origin, baseline in candidates.items():
                if baseline is not None and baseline.suits(conditions):
                    shape = learned if learned and learned.suits(conditions) else None
                    self._expectation = Expectation(baseline, origin, conditions, tolerance, shape)
                    break
        return self._expectation

    def measure(self, context: Context, tally: Tally) -> Measurement:
        expectation = self.expectation(context)
        index = expectation.baseline.index if expectation else None
        alpha = self.alpha if self.has_off_events else None
        return Measurement(tally, context.analysis.windows, alpha, index)

    def shape_held(self, context: Context) -> str | None:
        """Why the response cannot be trusted with the spectrum's shape, if so."""
        if (reason := self._outside_training()) is not None:
            return reason
        if abs(self._airmass_change(context)) > airmass.SAME_AIRMASS:
            return (
                "the zenith angle is not the baseline's, and no response follows it: "
                "only large flares can be found"
            )
        return None

    def _outside_training(self) -> str | None:
        if self.conditions is not None and self.conditions.outside_training:
            return "the zenith angle is outside the training's range: shape alerts are held"
        if self.quality.outside_training:
            return "many events are outside the training's feature ranges: shape alerts are held"
        return None

    def notes(self, context: Context, time: float) -> list[str]:
        held = self.shape_held(context)
        return ([held] if held else []) + self.quality.notes(time)

    def see_slice(self, context: Context, piece: Tally, alpha: float) -> Iterator[Alert]:
        self._follow(piece.conditions)
        self.alpha, self.n_on = alpha, self.n_on + piece.n_on
        self.log_airmass = piece.log_airmass
        self.has_off_events |= piece.n_off > 0
        self.history.add(piece)
        expectation, held = self.expectation(context), self.shape_held(context) is not None
        if expectation is not None:
            expects_off = self.has_off_events or self.n_on < ON_EVENTS_THAT_RULE_OUT_OFF
            leeway = self._leeway(context)
            self.search.update(piece, expectation, alpha if expects_off else 0.0, leeway, held)
        self.search.watch_background(piece)

        if self.episode is not None:
            self.episode.add(piece, self.search)
        elif not self._outside_training() and (expectation is None or expectation.still_learning):
            self.learner.add(piece)
        if expectation is not None and self.search.evidence >= context.seconds_per_false_alarm:
            yield from self._sequential_test_fired(context, expectation, piece.stop)
        elif (
            self.episode is not None
            and self.episode.shown_quiet(self.search)
            and not self.quality.dimmed(piece.stop)
        ):
            yield from self._end(context, piece.stop, "the source is back at its quiet level")

    def see_window(self, context: Context, comparison: Comparison, stop: float) -> Iterator[Alert]:
        self.comparison, window = comparison, comparison.window
        self.quality.check_units(window.tally)
        expectation, new = self.expectation(context), []
        if (
            expectation is not None
            and self.shape_held(context) is None
            and expectation.band_in_excess(window.tally, self._leeway(context))
            and (fired := shape_tests_fired(context, comparison))
        ):
            episode = self.episode or self._open(context, window.tally, stop)
            new = episode.fire(list(fired), max(fired.values()), stop)
        if self.episode is None:
            return
        if self.episode.announced is None:
            yield from self._announce(context, self.episode, stop, window)
        elif self.episode.announced.exceeded_by(window):
            yield self._alert(context, self.episode, "update", stop, "it has brightened", window)
        elif new:
            reason = "the shape of its spectrum has changed"
            whole = self._since_onset(context, self.episode) or window
            yield self._alert(context, self.episode, "update", stop, reason, whole)

    def _end(self, context: Context, time: float, reason: str) -> Iterator[Alert]:
        episode, self.episode = self.episode, None
        if episode is None:
            return
        if episode.announced is not None:
            whole = self._since_onset(context, episode)
            yield self._alert(context, episode, "end", time, reason, whole)
        self.ended, episode.tally, self.history = episode, None, History()

    def discard(self, context: Context, bad: BadData, time: float) -> Iterator[Alert]:
        """Stop building on bad data, and retract what rests on them."""
        pieces = self.history.pieces()
        if pieces and bad.stop > pieces[0].start and bad.start < pieces[-1].stop:
            self.history = History()
            self.search.restart()
            self.learner.forget_recent()
        for episode in (self.ended, self.episode):
            if episode is not None and episode.rests_on(bad.start, bad.stop):
                if episode.announced is not None:
                    reason = f"its data proved bad: {bad.reason}"
                    yield self._alert(context, episode, "retraction", time, reason, None)
                if episode is self.episode:
                    self.episode = None
                else:
                    self.ended = None

    def end_night(self, context: Context, time: float, reason: str) -> Iterator[Alert]:
        unfinished = self.episode.tally if self.episode else None
        yield from self._end(context, time, reason)
        if unfinished is not None:
            self.learner.reconsider(unfinished)
        self._forget_night()

    def _forget_night(self) -> None:
        self.search.restart()
        self.search.background = self.search.stakes_from = self.comparison = None
        self.history, self.quality = History(), Quality()

    def new_cells(self) -> None:
        """Counts from before a change of model do not add to those after it."""
        self._forget_night()
        self.conditions, self.learner = None, Learner(self.learner.baseline)
        if self.episode is not None:
            self.episode.tally = None

    def _follow(self, conditions: Conditions) -> None:
        before, self.conditions = self.conditions, conditions
        if before is None:
            if self.learner.baseline is not None and not self.learner.baseline.suits(conditions):
                self.learner = Learner()
        elif before != conditions and (before.usable != conditions.usable).any():
            self.search.threshold_moved()

    def _airmass_change(self, context: Context) -> float:
        expectation = self.expectation(context)
        then = None if expectation is None else expectation.baseline.log_airmass
        return 0.0 if then is None else self.log_airmass - then

    def _leeway(self, context: Context) -> float:
        """A further factor on the tolerated signal, for a kinder sky than the baseline's."""
        leeway = airmass.allowance(self._airmass_change(context))
        expectation = self.expectation(context)
        learned = expectation is not None and expectation.record.origin == "learned"
        if not (learned and self.learner.may_be_cloudy and self.history.levels):
            return leeway
        latest = self.history.pieces()[-8:]  # about a minute
        return max(leeway, *(self.learner.clearing(total(some)) for some in (latest, latest[-1:])))

    def _sequential_test_fired(
        self, context: Context, expectation: Expectation, time: float
    ) -> Iterator[Alert]:
        episode = self.episode
        if episode is None:
            since_onset = self.search.since_onset(self.history.pieces(), expectation)
            episode = self._open(context, since_onset, time)
        new = episode.fire(["likelihood"], self.search.evidence, time)
        episode.collect(self.search)
        if episode.announced is None:
            yield from self._announce(context, episode, time)
        elif new:
            reason = "the likelihood test confirms it"
            whole = self._since_onset(context, episode)
            yield self._alert(context, episode, "update", time, reason, whole)

    def _since_onset(self, context: Context, episode: Episode) -> Measurement | None:
        return None if episode.tally is None else self.measure(context, episode.tally)

    def _open(self, context: Context, tally: Tally, time: float) -> Episode:
        self.learner.forget_recent()
        self.episode = Episode(context.record_id("episode", time), tally.start, time, tally)
        return self.episode

    def _announce(
        self, context: Context, episode: Episode, time: float, window: Measurement | None = None
    ) -> Iterator[Alert]:
        """Send the first alert, unless the target is muted or the flare is still too faint."""
        if context.target.mute:
            return
        for measurement in (self._since_onset(context, episode), window):
            if measurement is None:
                continue
            least = context.target.min_flux
            if least is None or measurement.flux is None or measurement.flux >= least:
                yield self._alert(context, episode, "initial", time, episode.cause, measurement)
                return

    def _alert(
        self,
        context: Context,
        episode: Episode,
        kind: AlertType,
        time: float,
        reason: str,
        measurement: Measurement | None,
    ) -> Alert:
        episode.alerts += 1
        if measurement is not None:
            episode.announced = Announced.of(measurement)
        distances = self.comparison.fields if self.comparison else NO_COMPARISON
        known = Circumstances(
            self.expectation(context),
            distances,
            self.position,
            self.has_off_events,
            self.notes(context, time),
        )
        return make_alert(context, episode, kind, time, reason, measurement, known)


def shape_tests_fired(context: Context, comparison: Comparison) -> dict[Trigger, float]:
    """The evidence, in live seconds between such false alarms, of each test that has enough."""
    evidence = {
        test: SHAPE_TEST_SHARE * context.analysis.windows.step / p
        for test in SHAPE_TESTS
        if (p := comparison.fields[f"{test}_p"]) is not None
    }
    return {t: min(e, 1e300) for t, e in evidence.items() if e >= context.seconds_per_false_alarm}
