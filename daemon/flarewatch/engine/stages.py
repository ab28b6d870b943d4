"""One stream's stages, and what they say together: its null hypothesis, state and evidence."""

import math
from functools import partial

from msgspec import Struct, field

from flarewatch.config.windows import LONGEST_SLICE
from flarewatch.data.errors import InputError
from flarewatch.data.records import State
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.detection import Circumstances, Detection, NullHypothesis
from flarewatch.engine.nights import Nights
from flarewatch.engine.records import RecordMaker
from flarewatch.engine.reference import Baseline, Knowledge, Reference, configured_baseline
from flarewatch.engine.spectra import Assumptions, ContributionLog, Spectra


class StreamStages(Struct, dict=True):
    """The stages of one source and one telescope, and the questions that span several of them.

    Attributes:
        alpha, last_live: Of the latest slice, and its end.
        has_off_events: Whether the stream has ever had one, or a run that promises them.
        n_on: Its ON events until then, as far as they are needed to rule out OFF events.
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
        self._knowledge_for: tuple[object, ...] = ()
        self._knowledge = Knowledge()
        self._null: NullHypothesis | None = None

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
        if level is None and stored and context.stored_is_own and not stored.suits(conditions):
            raise InputError(
                f"the stored baseline of {target} was measured with a response of the kind "
                f"'{stored.kind}', but its events have '{conditions.response.kind}'. "
                "Run `flarewatch baseline` again on data like these."
            )

    def state(self, context: Context, time: float) -> tuple[State, str | None]:
        """While the source is being observed."""
        return self._state(context, self.null_hypothesis(context), self.reference.notes(time))

    def _state(
        self, context: Context, null: NullHypothesis | None, notes: list[str]
    ) -> tuple[State, str | None]:
        if self.detection.episode is not None:
            return "flaring", "muted" if context.target.mute else None
        if notes:
            return "degraded", "; ".join(notes)
        if null is None:
            return "learning", "its quiet level is not known, so one is being learned"
        if not null.level.established:
            return "learning", "it is compared only with its own first night"
        return "quiet", None

    def evidence(self, context: Context) -> tuple[float | None, float]:
        """The sequential test's level and its threshold, in nats above one slice's allowance."""
        threshold = math.log(context.seconds_per_false_alarm / LONGEST_SLICE)
        if self.null_hypothesis(context) is None:
            return None, threshold
        episode = self.detection.episode
        level = math.log(max(self.detection.test.evidence, LONGEST_SLICE))
        level = max(level, episode.log_evidence) if episode else level
        return level - math.log(LONGEST_SLICE), threshold

    def null_hypothesis(self, context: Context) -> NullHypothesis | None:
        """None until there is a reference."""
        if self._knowledge_for != (key := (context, self.position, self.has_off_events)):
            source = context.source(self.position)
            unlisted = self.position is not None if source is None else not source.listed
            self._knowledge_for = key
            self._knowledge = Knowledge(
                context.target.baseline, context.stored, source, unlisted and self.has_off_events
            )
        level, conditions = self.reference.level_given(self._knowledge), self.reference.conditions
        if level is None or conditions is None:
            self._null = None
        elif self._null is None or self._null.level is not level:
            self._null = NullHypothesis(level, conditions, context.analysis.detection.tolerance)
        return self._null

    def assumptions(self, context: Context) -> Assumptions:
        """For the spectra stage."""
        return self._assumptions(context, self.null_hypothesis(context))

    def _assumptions(self, context: Context, null: NullHypothesis | None) -> Assumptions:
        return Assumptions(
            context.analysis.windows,
            self.alpha if self.has_off_events else None,
            None if null is None else null.spectrum,
            context.seconds_per_false_alarm,
        )

    def circumstances(self, context: Context, time: float) -> Circumstances:
        """For an alert."""
        given = self.assumptions(context)
        source = self._knowledge.source
        return Circumstances(
            context,
            time,
            self._null,
            self.spectra.latest_window(given),
            self.position or (None if source is None else (source.ra, source.dec)),
            self.alpha * self.has_off_events,
            self.reference.notes(time),
            partial(self.spectra.measure, given=given),
        )

    def record_maker(self, context: Context, time: float) -> RecordMaker:
        null, notes = self.null_hypothesis(context), self.reference.notes(time)
        return RecordMaker(
            context,
            self.alpha,
            *self.evidence(context),
            None if null is None else null.record,
            self._state(context, null, notes)[0],
            notes,
            self.episode_id,
        )
