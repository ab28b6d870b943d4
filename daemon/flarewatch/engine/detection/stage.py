"""The detection stage: it runs the sequential test, keeps episodes, and decides what to tell."""

import math
from collections.abc import Callable

import numpy as np
from msgspec import Struct, field

from csea import sequential
from csea.arrays import Floats
from flarewatch.data.nights import evening
from flarewatch.data.records import Alert, ChangedEnergies, Trigger
from flarewatch.data.records.alerts import News
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.detection.alerts import WEIGHTED, Circumstances, make_alert
from flarewatch.engine.detection.brightness import Change, ToldLevel
from flarewatch.engine.detection.clearing import beyond_clearing
from flarewatch.engine.detection.episode import NEW_LEVEL_NIGHTS, NEW_SOURCE_NIGHTS, Episode
from flarewatch.engine.detection.null_hypothesis import NullHypothesis
from flarewatch.engine.detection.recent import Piece, RecentSlices
from flarewatch.engine.detection.sequential_test import SequentialTest
from flarewatch.engine.steps import Disowned, Slice, SourceFound

BEYOND_DOUBT = math.log(1e7 * 3.6e6)  # ln of the live seconds between such false alarms
SHORTEST_CONFIRMATION = 60.0  # s after the first alert
POSSIBLE_ONSET = 2.0  # nats from which a night's data may belong to a flare that is yet to be found

_NO_GAIN = np.zeros_like(sequential.PRIOR)


class Detection(Struct):
    """One stream's sequential test and episodes.

    Attributes:
        ended: The last episode, which bad data can still retract.
    """

    test: SequentialTest = field(default_factory=SequentialTest)
    recent: RecentSlices = field(default_factory=RecentSlices)
    episode: Episode | None = None
    ended: Episode | None = None

    def add(self, piece: OnOffDataset, gain: Floats = _NO_GAIN) -> None:
        """Keep a slice, with the ln L that it has given each template, if it was tested."""
        self.test.add_background(piece)
        self.recent.add(Piece(piece, gain))
        if self.episode is not None:
            self.episode.update(gain, piece.livetime)

    def fires(self, null: NullHypothesis, alpha: float, threshold: float) -> bool:
        """Whether the sequential test has enough evidence, which no clearing sky explains."""
        evidence = self.test.evidence
        if evidence < math.sqrt(threshold):
            self.test.looks = 0
        if evidence < threshold:
            return False
        if self.episode or self._beyond_clearing(null, alpha, self._onset()):
            return True
        self.test.hold(threshold)
        return False

    def confirm(
        self, step: Slice, known: Callable[[float], Circumstances], threshold: float
    ) -> list[Alert]:
        """The sequential test has fired: open an episode, or confirm the open one."""
        time = step.dataset.stop
        episode = self.episode or self._open(known(time), self.recent.pieces()[self._onset() :])
        episode.fire({"likelihood": self.test.evidence_of_alarm(threshold)}, time)
        episode.add_statistic(self.test.statistic)
        self.test.restart()  # to tell whether the flare goes on
        if not episode.alerts:
            return self.announce(known(time), detail="" if step.likelihood is None else WEIGHTED)
        doubt_gone = episode.log_evidence >= BEYOND_DOUBT and "confirmed" not in episode.told
        if doubt_gone and time - episode.told_at >= SHORTEST_CONFIRMATION:
            return self._tell(known(time), "confirmed", self.recent.since())
        return []

    def follow_brightness(
        self, step: Slice, known: Callable[[float], Circumstances]
    ) -> list[Alert]:
        """Tell if the open episode has doubled or faded with this slice."""
        episode, piece = self.episode, step.dataset
        if episode is None or not episode.alerts or step.late is not None:
            return []
        if episode.level is None:
            episode.level = ToldLevel.of(piece)
        elif (change := episode.level.update(piece)) is not None:
            return self._changed(known(piece.stop), episode, *change)
        return []

    def shape_changed(
        self,
        known: Circumstances,
        onset: float,
        evidence: dict[Trigger, float],
        energies: ChangedEnergies | None,
    ) -> list[Alert]:
        """Tests of the shape have fired, on data that are too bright at some energies."""
        episode = self.episode
        if episode is None:
            pieces = self.recent.pieces()
            first = min(sum(piece.dataset.stop <= onset for piece in pieces), len(pieces) - 1)
            null = known.null
            if null is None or not pieces or not self._beyond_clearing(null, known.alpha, first):
                return []
            episode = self._open(known, pieces[first:])
        episode.fire(evidence, known.time)
        if "shape" not in episode.told:
            episode.changed_energies = energies
        if not episode.alerts:
            return self.announce(known)
        return [] if "shape" in episode.told else self._tell(known, "shape", self.recent.since())

    def found(self, known: Circumstances, find: SourceFound) -> list[Alert]:
        """The blind search has found the source. An open episode gets no second first alert."""
        episode = self.episode
        if episode is None:
            pieces = [piece for piece in self.recent.pieces() if piece.dataset.stop > find.onset]
            if find.dataset is not None and find.dataset.livetime:
                pieces = [Piece(find.dataset, _NO_GAIN)]
                self.recent = RecentSlices([pieces.copy()])
            episode = self._open(known, pieces)
            episode.onset = find.onset
        episode.fire({"field": find.evidence}, find.time)
        episode.position_error, episode.counterpart = find.position_error, find.counterpart
        return self.announce(known)

    def announce(
        self, known: Circumstances, window: OnOffDataset | None = None, detail: str = ""
    ) -> list[Alert]:
        """The first alert, unless the target is muted or the flare is still too faint."""
        episode, target = self.episode, known.context.target
        if episode is None or episode.alerts or target.mute:
            return []
        unlisted = known.null.level.empty_sky if known.null else episode.triggers == ["field"]
        news: News = "new source" if unlisted and episode.counterpart is None else "flare"
        for dataset in (self.recent.since(), *([window] if window else [])):
            flux = known.measure(dataset).flux if dataset and target.min_flux else None
            if flux is None or flux >= (target.min_flux or 0):
                return self._tell(known, news, dataset, detail)
        return []

    def end_episode(self, known: Circumstances, news: News) -> list[Alert]:
        episode = self.episode
        if episode is None:
            return []
        alerts = self._tell(known, news, self.recent.since()) if episode.alerts else []
        episode.ending, episode.level = news, None
        self.episode, self.ended, self.recent = None, episode, RecentSlices()
        return alerts

    def end_night(self, known: Circumstances, dusk: float, night: OnOffDataset) -> list[Alert]:
        """Sum up an episode's night. The evidence carries on into the next."""
        episode, alerts = self.episode, []
        if episode is None and self.recent.pieces():
            rising = self.recent.pieces()[self._onset() :]
            gain = sum(piece.gain[self.test.statistic.argmax()] for piece in rising)
            self.recent.keep(rising if gain >= POSSIBLE_ONSET else [])
        self.recent.end_night()
        if episode is None or night.stop <= episode.onset:
            return []
        last_dusk, livetime = episode.summarised or (0.0, 0.0)
        if dusk != last_dusk:
            episode.nights, episode.calm_nights = episode.nights + 1, episode.calm_nights + 1
        # A night is told again only if late data have made up most of it.
        if dusk != last_dusk or night.livetime > 2 * livetime:
            episode.summarised = dusk, night.livetime
            if episode.alerts:
                alerts += self._tell(known, "night", night, evening(dusk))
        level = None if known.null is None else known.null.level
        enough = NEW_SOURCE_NIGHTS if level is None or level.empty_sky else NEW_LEVEL_NIGHTS
        given = level is not None and level.origin in ("configured", "stored")
        if episode.nights >= enough and not given:
            alerts += self.end_episode(known, "new level")
            self.test.restart()
        return alerts

    def disown(self, known: Circumstances, bad: Disowned) -> list[Alert]:
        """Take bad data out of the evidence and the episode, and retract what rests on them."""
        pieces = self.recent.pieces()
        good = [piece for piece in pieces if not piece.dataset.overlaps(bad.start, bad.stop)]
        if len(good) < len(pieces):
            self.recent.keep(good)
            self.test.restart()
            if (episode := self.episode) is not None:
                episode.level = None
                self._recount(episode, good, known.context.seconds_per_false_alarm)
        alerts = []
        for episode in (self.ended, self.episode):
            if episode is not None and episode.rests_on(bad.start, bad.stop):
                if episode.alerts:
                    episode.alerts += 1
                    alerts.append(make_alert(episode, "bad data", None, known, bad.reason))
                episode.ending = "bad data"
                if episode is self.episode:
                    self.episode = None
                else:
                    self.ended = None
        return alerts

    def change_cells(self) -> None:
        """The evidence has no cells, and carries on."""
        self.test.background = self.test.assumed_background = None
        self.recent = RecentSlices()
        if self.episode is not None:
            self.episode.level = None

    def _onset(self) -> int:
        return self.recent.onset(int(self.test.statistic.argmax()))

    def _beyond_clearing(self, null: NullHypothesis, alpha: float, onset: int) -> bool:
        pieces = [piece.dataset for piece in self.recent.pieces()]
        return beyond_clearing(null, pieces, onset, alpha, self.test.looks + 1)

    def _open(self, known: Circumstances, pieces: list[Piece]) -> Episode:
        self.recent.keep(pieces)
        onset = pieces[0].dataset.start if pieces else known.time
        name = known.context.record_id("episode", known.time)
        self.episode = Episode(name, min(onset, known.time), known.time)
        return self.episode

    def _changed(
        self, known: Circumstances, episode: Episode, change: Change, since: float
    ) -> list[Alert]:
        dataset = self.recent.since(since)
        assert episode.level is not None
        if dataset is None or (change == "fainter" and episode.level.under_cloud(dataset)):
            episode.level.restart(known.time)
            return []
        if change == "fainter" and change in episode.told:
            episode.level = ToldLevel.of(dataset)
            return []
        return self._tell(known, change, dataset)

    def _tell(
        self, known: Circumstances, news: News, dataset: OnOffDataset | None, detail: str = ""
    ) -> list[Alert]:
        episode = self.episode
        assert episode is not None
        if dataset is not None and not dataset.livetime:
            dataset = None
        episode.alerts, episode.told_at = episode.alerts + 1, known.time
        told = {*episode.told, news} - ({"fainter"} if news in ("brighter", "night") else set())
        if episode.log_evidence >= BEYOND_DOUBT:
            told.add("confirmed")
        if "emd" in episode.triggers or "ks" in episode.triggers:
            told.add("shape")
        episode.told = sorted(told)
        if dataset is not None and (news != "shape" or episode.level is None):
            episode.level = ToldLevel.of(dataset)
        measurement = None if dataset is None else known.measure(dataset)
        alert = make_alert(episode, news, measurement, known, detail)
        episode.changed_energies = None
        return [alert]

    @staticmethod
    def _recount(episode: Episode, pieces: list[Piece], threshold: float) -> None:
        """The evidence of the pieces that are left."""
        if episode.log_statistic is not None:
            gain = sum((piece.gain for piece in pieces), _NO_GAIN)
            episode.log_statistic = np.log(sequential.PRIOR) + gain
            most = float(np.logaddexp.reduce(episode.log_statistic))
            episode.log_evidence = min(episode.log_evidence, max(most, math.log(threshold)))
