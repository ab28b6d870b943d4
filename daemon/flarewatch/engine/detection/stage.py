"""The detection stage: it runs the tests, keeps the episodes, and decides when to alert."""

from msgspec import Struct, field

from flarewatch.data.records import Alert, AlertType, Trigger
from flarewatch.engine.context import Context
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.detection.alerts import Circumstances, make_alert
from flarewatch.engine.detection.episode import Announced, Episode
from flarewatch.engine.detection.null_hypothesis import NullHypothesis
from flarewatch.engine.detection.recent import RecentSlices
from flarewatch.engine.detection.sequential_test import SHAPE_TEST_SHARE, SequentialTest
from flarewatch.engine.spectra import Comparison, Measurement
from flarewatch.engine.steps import Disowned

SHAPE_TESTS: tuple[Trigger, ...] = ("emd", "ks")


class Detection(Struct):
    """One stream's sequential test and episodes.

    Attributes:
        ended: The last episode, which bad data can still retract.
    """

    test: SequentialTest = field(default_factory=SequentialTest)
    recent: RecentSlices = field(default_factory=RecentSlices)
    episode: Episode | None = None
    ended: Episode | None = None

    def update(
        self,
        piece: OnOffDataset,
        null: NullHypothesis | None,
        alpha: float,
        sky_allowance: float,
        shape_held: bool,
    ) -> None:
        """Test one slice. `alpha` is 0 for a stream without OFF events."""
        if null is not None:
            gain = self.test.log_likelihoods(piece, null, alpha, sky_allowance)
            self.test.update(gain, piece.livetime, shape_held)
        self.test.watch_background(piece)
        if self.episode is not None:
            self.episode.add(piece, self.test)

    def confirm(self, known: Circumstances, tested: NullHypothesis) -> list[Alert]:
        """The sequential test has fired: open an episode, or confirm the open one."""
        episode = self.episode or self._open(
            known, self.test.since_onset(self.recent.pieces(), tested)
        )
        new = episode.fire(["likelihood"], self.test.evidence, known.time)
        episode.collect(self.test.statistic)
        self.test.restart()  # to tell whether the flare goes on
        if episode.announced is None:
            return _announce(known, episode)
        if new:
            reason = "the likelihood test confirms it"
            return [_alert(known, episode, "update", reason, _since_onset(known, episode))]
        return []

    def update_window(
        self, known: Circumstances, window: Measurement, fired: dict[Trigger, float]
    ) -> list[Alert]:
        """Take a closed window, with the evidence of the shape tests that it has fired."""
        new = []
        if fired:
            episode = self.episode or self._open(known, window.dataset)
            new = episode.fire(list(fired), max(fired.values()), known.time)
        if self.episode is None:
            return []
        if self.episode.announced is None:
            return _announce(known, self.episode, window)
        if self.episode.announced.exceeded_by(window):
            return [_alert(known, self.episode, "update", "it has brightened", window)]
        if new:
            reason = "the shape of its spectrum has changed"
            whole = _since_onset(known, self.episode) or window
            return [_alert(known, self.episode, "update", reason, whole)]
        return []

    def end_episode(self, known: Circumstances, reason: str) -> list[Alert]:
        episode, self.episode = self.episode, None
        if episode is None:
            return []
        alerts = []
        if episode.announced is not None:
            alerts.append(_alert(known, episode, "end", reason, _since_onset(known, episode)))
        self.ended, episode.dataset, self.recent = episode, None, RecentSlices()
        return alerts

    def builds_on(self, bad: Disowned) -> bool:
        pieces = self.recent.pieces()
        return bool(pieces) and bad.stop > pieces[0].start and bad.start < pieces[-1].stop

    def disown(self, known: Circumstances, bad: Disowned) -> list[Alert]:
        """Stop building on bad data, and retract what rests on them."""
        if self.builds_on(bad):
            self.recent = RecentSlices()
            self.test.restart()
        alerts = []
        for episode in (self.ended, self.episode):
            if episode is not None and episode.rests_on(bad.start, bad.stop):
                if episode.announced is not None:
                    reason = f"its data proved bad: {bad.reason}"
                    alerts.append(_alert(known, episode, "retraction", reason, None))
                if episode is self.episode:
                    self.episode = None
                else:
                    self.ended = None
        return alerts

    def end_night(self) -> None:
        self.test.restart()
        self.test.background = self.test.stakes_from = None
        self.recent = RecentSlices()

    def change_cells(self) -> None:
        self.end_night()
        if self.episode is not None:
            self.episode.dataset = None

    def _open(self, known: Circumstances, dataset: OnOffDataset) -> Episode:
        name = known.context.record_id("episode", known.time)
        self.episode = Episode(name, dataset.start, known.time, dataset)
        return self.episode


def _since_onset(known: Circumstances, episode: Episode) -> Measurement | None:
    return None if episode.dataset is None else known.measure(episode.dataset)


def _announce(
    known: Circumstances, episode: Episode, window: Measurement | None = None
) -> list[Alert]:
    """The first alert, unless the target is muted or the flare is still too faint."""
    target = known.context.target
    if target.mute:
        return []
    for measurement in (_since_onset(known, episode), window):
        if measurement is None:
            continue
        least = target.min_flux
        if least is None or measurement.flux is None or measurement.flux >= least:
            return [_alert(known, episode, "initial", episode.cause, measurement)]
    return []


def _alert(
    known: Circumstances,
    episode: Episode,
    kind: AlertType,
    reason: str,
    measurement: Measurement | None,
) -> Alert:
    episode.alerts += 1
    if measurement is not None:
        episode.announced = Announced.of(measurement)
    return make_alert(episode, kind, reason, measurement, known)


def shape_tests_fired(context: Context, comparison: Comparison) -> dict[Trigger, float]:
    """The evidence, in live seconds between such false alarms, of each test that has enough."""
    evidence = {
        test: SHAPE_TEST_SHARE * context.analysis.windows.step / p
        for test in SHAPE_TESTS
        if (p := comparison.fields[f"{test}_p"]) is not None
    }
    return {t: min(e, 1e300) for t, e in evidence.items() if e >= context.seconds_per_false_alarm}
