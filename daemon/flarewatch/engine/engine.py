"""The engine's front: it takes each message through its intake, its field and the analyses."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from csea.model import Model
from flarewatch.config.analysis import Analysis
from flarewatch.data import messages
from flarewatch.data.errors import InputError
from flarewatch.data.messages import EARLIEST_TIME, LATEST_TIME, Events, Message, StreamKey
from flarewatch.data.records import Record, State, Status
from flarewatch.engine import state, steps
from flarewatch.engine.context import Context
from flarewatch.engine.field import FieldAnalysis
from flarewatch.engine.intake import Intake
from flarewatch.engine.reference import Baseline
from flarewatch.engine.settings import FIELD, Settings, Stream
from flarewatch.engine.spectra import ContributionLog, Contributions
from flarewatch.engine.stream import StreamAnalysis

MAX_STREAMS = 10_000
MAX_NAME_LENGTH = 200

STILL_IN_THE_FIELD = 60.0  # s since a source's latest slice

_BEGINS_AN_ANALYSIS = (steps.RunOpened, steps.Slice, steps.RunClosed, steps.SourceFound)


class Engine:
    """All streams, with the settings, model and baselines that they share.

    Args:
        baselines: Stored ones. A flux serves every telescope that looks at its target.
        keep_events: Keep what `take_contributions` needs.
        sum_only: Only add up each stream's slices, for a baseline.
    """

    def __init__(
        self,
        analysis: Analysis,
        model: Model | None = None,
        baselines: Mapping[StreamKey, Baseline] | None = None,
        keep_events: bool = False,
        sum_only: bool = False,
    ) -> None:
        self.streams: dict[StreamKey, Stream] = {}
        self._fields: dict[StreamKey, FieldAnalysis] = {}
        self._keep_events, self._sum_only = keep_events, sum_only
        self._changed: set[StreamKey] = set()
        self._analysed: dict[StreamKey, None] = {}
        self.reconfigure(analysis, model, baselines)

    def stream_of(self, key: StreamKey) -> StreamKey:
        """The key of the stream that a message with this spelling belongs to."""
        return self._settings.names.key_of(key)

    @property
    def analyses(self) -> dict[StreamKey, StreamAnalysis]:
        """Those of the sources. A stream that only brings a field's events has none."""
        return {key: s.analysis for key, s in self.streams.items() if s.analysis is not None}

    @property
    def stored_keys(self) -> list[StreamKey]:
        """All keys that have a snapshot: the streams, and each telescope's fields of view."""
        return [*self.streams, *(key for key, field in self._fields.items() if _in_use(field))]

    def process(self, message: Message) -> list[Record]:
        """Raises `InputError` for a message that cannot be used, which then has no effect."""
        _check(message)
        key = message.stream
        if not (isinstance(message, messages.Tick | messages.EndOfInput) and key in self.streams):
            key = self.stream_of(key)
        stream = self.streams.get(key)
        if stream is None or stream.intake is None:
            if not isinstance(message, Events | messages.RunStart):
                return self._disown_source(key, message)
            stream = stream or self._new_stream(key)
        intake = stream.intake or self._settings.new_intake()
        if isinstance(message, Events) and len(message):
            changes_now = stream.outdated and not intake.in_run
            context = self._settings.context(key) if changes_now else stream.context
            self._check_events(stream, intake, message, context)
        if stream.intake is None:
            stream.intake = intake
            self._add(key, stream)
        if stream.outdated and isinstance(message, messages.RunStart):
            return [*self._take_over(stream), *self._update(stream, message)]
        if stream.outdated and isinstance(message, Events) and not intake.in_run:
            return self._take_over_within(stream, message)
        return self._update(stream, message)

    def finish(self) -> list[Record]:
        ends = [messages.EndOfInput(key) for key in self.streams]
        return [record for end in ends for record in self.process(end)]

    def reconfigure(
        self,
        analysis: Analysis,
        model: Model | None,
        baselines: Mapping[StreamKey, Baseline] | None,
    ) -> None:
        """A new model or window length waits for the end of an announced run."""
        self._settings = Settings(
            analysis, model, baselines or {}, self._keep_events, self._sum_only
        )
        for key, stream in self.streams.items():
            self._settings.names.add(key)
            self._settings.attach(stream, stream.context.model)

    def status(self, key: StreamKey) -> Status:
        stream = self.streams[key]
        intake, problem = self._input_of(key, stream)
        observing = intake is not None and intake.observing
        condition: State = "degraded" if observing and problem else "not observing"
        evidence, threshold = None, 0.0
        if (analysis := stream.analysis) is not None:
            evidence, threshold = analysis.evidence(stream.context)
            if intake is not None and observing and not problem:
                condition, problem = analysis.state(stream.context, intake.slicer.sliced_until)
        accepted, dropped = stream.intake.counts() if stream.intake else (stream.counted, {})
        return Status(
            state=condition,
            reason=problem,
            clock=stream.intake.now if stream.intake else stream.live_until or None,
            in_run=intake is not None and intake.in_run,
            episode=None if analysis is None else analysis.episode_id,
            evidence=evidence,
            evidence_threshold=threshold,
            accepted=accepted,
            dropped=dropped,
        )

    def learned_baselines(self) -> dict[StreamKey, Baseline]:
        learned = {key: analysis.learned_baseline for key, analysis in self.analyses.items()}
        return {key: baseline for key, baseline in learned.items() if baseline is not None}

    def take_contributions(self) -> list[Contributions]:
        """Those that have become final since the last call."""
        logs = [analysis.log for analysis in self.analyses.values()]
        return [done for log in logs if log is not None for done in log.take()]

    def take_changed(self) -> set[StreamKey]:
        """The keys whose snapshots may have changed since the last call, also after an error."""
        changed, self._changed = self._changed, set()
        return changed

    def take_history(self) -> list[tuple[StreamKey, str, bytes | None]]:
        """The named chunks of history that have changed since the last call. None deletes one."""
        keys, self._analysed = self._analysed, {}
        return [
            (key, name, chunk)
            for key in keys
            if (analysis := self.streams[key].analysis) is not None
            for name, chunk in state.history.take(analysis)
        ]

    def snapshot(self, key: StreamKey) -> bytes:
        """The state under one of the `stored_keys`, without its history."""
        if key.target == FIELD:
            return state.pack(key, state.Stages(field=self._fields[key]))
        return state.pack(key, self.streams[key])

    def restore(self, saved: bytes, history: Mapping[str, bytes] | None = None) -> StreamKey:
        key, stages, other_model = state.unpack(saved, self._settings.model)
        if stages.field is not None:
            self._fields[key] = stages.field
            return key
        stream = Stream(**vars(stages), context=self._settings.context(key))
        self._settings.attach(stream, self._settings.model)
        if stream.intake is not None:
            stream.intake.keep_events = self._keep_events
            if other_model:
                stream.intake.forget_cells(stream.context)
        if (analysis := stream.analysis) is not None:
            analysis.log = ContributionLog() if self._keep_events else None
            state.history.restore(analysis, history or {})
            if other_model:
                analysis.change_cells(stream.context)
            self._analysed[key] = None
        # Release 0.1.0 could keep one source under two spellings. The one in use carries on.
        twin = self.streams.get(self.stream_of(key))
        self.streams[key] = stream
        if twin is None or twin.latest_time <= stream.latest_time:
            self._settings.names.add(key)
        return key

    def join(self, saved: bytes, before: bytes | None) -> None:
        """Add what another engine has learned of a telescope's fields, since the state `before`."""
        key, stages, _ = state.unpack(saved, self._settings.model)
        earlier = None if before is None else state.unpack(before, self._settings.model)[1].field
        assert stages.field is not None
        self._fields.setdefault(key, FieldAnalysis()).join(stages.field, earlier or FieldAnalysis())

    def reset(self, key: StreamKey, history: Mapping[str, bytes]) -> None:
        """Start a stream afresh, with nothing but this history."""
        self.forget(key)
        self._changed.add(key)
        if key.target == FIELD:
            self._fields[key] = FieldAnalysis()
            return
        stream = Stream(context=self._settings.context(key))
        stream.analysis = self._settings.new_analysis(stream.context)
        state.history.restore(stream.analysis, history)
        self._add(key, stream)

    def forget(self, key: StreamKey) -> None:
        for kept in (self.streams, self._fields, self._analysed):
            kept.pop(key, None)
        self._changed.discard(key)
        self._settings.names.remove(key)

    def _update(self, stream: Stream, message: Message) -> list[Record]:
        assert stream.intake is not None
        self._changed.add(stream.context.stream)
        return self._analyse(stream, stream.intake.update(stream.context, message))

    def _analyse(self, stream: Stream, made: list[steps.Step]) -> list[Record]:
        """Take an intake's steps through its telescope's field to the sources' analyses."""
        if not made:
            return []
        key, records = stream.context.stream, []
        field_key, settings = self._settings.of_field(key.telescope)
        field = self._fields.get(field_key) or self._fields.setdefault(field_key, FieldAnalysis())
        if field.involves(key.target) or any(map(_concerns_a_field, made)):
            self._changed.add(field_key)
        for step in made:
            update = field.update(settings, key.target, step)
            new: list[Record] = []
            for name, passed in update.steps:
                source = key if name == key.target else self.stream_of(key._replace(target=name))
                new += self._analyse_source(source, passed)
            if new:  # A map goes first, so that it is there when its alert is shown.
                records += [*field.alert_maps(settings, key.target, step, new), *new]
            records += update.records
        return records

    def _analyse_source(self, key: StreamKey, step: steps.Step) -> list[Record]:
        stream = self.streams.get(key)
        if stream is None or stream.analysis is None:
            if not isinstance(step, _BEGINS_AN_ANALYSIS):
                return []
            stream = stream or Stream(context=self._settings.context(key))
            stream.analysis = self._settings.new_analysis(stream.context)
            self._add(key, stream)
        self._changed.add(key)
        self._analysed[key] = None
        records: list[Record] = []
        if isinstance(step, steps.Slice):
            stream.live_until = step.dataset.stop
            if stream.intake is None:
                stream.counted += round(step.new.n_on + step.new.n_off)
        elif isinstance(step, steps.RunOpened) and stream.outdated and not stream.observing:
            records += self._renew(stream)
        return records + stream.analysis.update(stream.context, step)

    def _disown_source(self, key: StreamKey, message: Message) -> list[Record]:
        """Of the messages for a source in another stream's field, only `bad_data` has a meaning."""
        if key not in self.streams or not isinstance(message, messages.BadData):
            return []
        time = max(self.streams[key].live_until, message.stop)
        bad = steps.Disowned(message.start, message.stop, message.reason, time)
        return self._analyse_source(key, bad)

    def _input_of(self, key: StreamKey, stream: Stream) -> tuple[Intake | None, str | None]:
        """The intake that brings a stream's data at present, and what is wrong with them."""
        field = self._fields.get(self._settings.of_field(key.telescope)[0])
        intake, problem = stream.intake, None if field is None else field.problem(key.target)
        if field is not None and not stream.observing and (name := field.input_of(key.target)):
            feeding = self.streams.get(self.stream_of(key._replace(target=name)))
            if feeding is not None and feeding.intake is not None:
                behind = feeding.intake.slicer.sliced_until - stream.live_until
                intake = feeding.intake if behind < STILL_IN_THE_FIELD else intake
        return intake, (intake.problem if intake else None) or problem

    def _check_events(
        self, stream: Stream, intake: Intake, events: Events, context: Context
    ) -> None:
        """Refuse events that are unusable in this context, before anything has changed."""
        conditions = intake.check(context, events)
        if stream.checked != (context, conditions.cells):
            (stream.analysis or self._settings.new_analysis(context)).check(context, conditions)
            stream.checked = context, conditions.cells

    def _new_stream(self, key: StreamKey) -> Stream:
        if max(map(len, key)) > MAX_NAME_LENGTH or key.target == FIELD:
            raise InputError(f"a stream's names must have 1 to {MAX_NAME_LENGTH} characters.")
        context = self._settings.context(key)
        if len(self.streams) >= MAX_STREAMS and not self._settings.is_configured(key.target):
            raise InputError(f"more than {MAX_STREAMS} streams. Is `target` really a name?")
        return Stream(context=context)

    def _add(self, key: StreamKey, stream: Stream) -> None:
        self.streams[key] = stream
        self._settings.names.add(key)

    def _take_over(self, stream: Stream) -> list[Record]:
        """Close what is open under the old model or windows. Episodes and baselines carry on."""
        assert stream.intake is not None
        self._changed.add(stream.context.stream)
        return self._analyse(stream, stream.intake.finish(stream.context)) + self._renew(stream)

    def _renew(self, stream: Stream) -> list[Record]:
        old, analysis = stream.context, stream.analysis
        stream.context, stream.outdated = self._settings.context(old.stream), False
        if analysis is None:
            return []
        records = analysis.close_window(old)
        analysis.restart_windows(stream.context)
        return records

    def _take_over_within(self, stream: Stream, events: Events) -> list[Record]:
        """Without runs, the end of the current window step serves as the boundary."""
        step, old_model = stream.context.analysis.windows.step, stream.context.model
        boundary = (stream.latest_time // step + 1) * step
        if old_model is not None and not set(old_model.features) <= set(events.features):
            boundary = 0  # The events have already moved on to the new model's features.
        beyond = np.flatnonzero(events.time >= boundary)
        if not len(beyond):
            return self._update(stream, events)
        before, after = replace(events[: beyond[0]], dropped=events.dropped), events[beyond[0] :]
        records = self._update(stream, before) + self._take_over(stream)
        return records + self._update(stream, after)


def _check(message: Message) -> None:
    if isinstance(message, messages.RunStart) and not EARLIEST_TIME <= message.start < LATEST_TIME:
        raise InputError(f"run {message.run} starts at an impossible time. Give Unix seconds.")
    if isinstance(message, messages.BadData) and not message.start <= message.stop < LATEST_TIME:
        raise InputError("bad data need a start and a later stop, in Unix seconds.")


def _concerns_a_field(step: steps.Step) -> bool:
    if isinstance(step, steps.RunOpened):
        return step.announcement is not None and step.announcement.pointing_ra is not None
    return isinstance(step, steps.Slice) and step.sky is not None


def _in_use(field: FieldAnalysis) -> bool:
    return bool(field.observations or field.fed or field.found)
