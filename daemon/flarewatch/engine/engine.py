"""The engine's front: it takes each message through its stream's intake and analysis."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from msgspec import structs

from csea.model import Model
from flarewatch.config.analysis import Analysis
from flarewatch.data.errors import InputError
from flarewatch.data.messages import (
    EARLIEST_TIME,
    LATEST_TIME,
    BadData,
    EndOfInput,
    Events,
    Message,
    RunStart,
    StreamKey,
)
from flarewatch.data.names import plain_name
from flarewatch.data.records import Record, State, Status
from flarewatch.engine import state
from flarewatch.engine.context import Context
from flarewatch.engine.intake import Intake
from flarewatch.engine.reference import Baseline
from flarewatch.engine.spectra import ContributionLog, Contributions
from flarewatch.engine.steps import Step
from flarewatch.engine.stream import Accumulation, StreamAnalysis

MAX_STREAMS = 10_000
MAX_NAME_LENGTH = 200


class Stream:
    """One stream's stages, and the settings that they work under."""

    def __init__(self, context: Context, intake: Intake, analysis: StreamAnalysis) -> None:
        self.context, self.intake, self.analysis = context, intake, analysis
        self._checked: tuple[Context, str] | None = None

    def check(self, events: Events, context: Context) -> None:
        """Refuse events that are unusable in this context, before anything has changed."""
        if len(events):
            conditions = self.intake.check(context, events)
            if self._checked != (context, conditions.cells):
                self.analysis.check(context, conditions)
                self._checked = context, conditions.cells

    def update(self, message: Message) -> list[Record]:
        return self.analyse(self.intake.update(self.context, message))

    def analyse(self, steps: Iterable[Step]) -> list[Record]:
        return [record for step in steps for record in self.analysis.update(self.context, step)]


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
        self._keep_events, self._sum_only = keep_events, sum_only
        self._outdated: set[StreamKey] = set()
        self.reconfigure(analysis, model, baselines)

    def process(self, message: Message) -> list[Record]:
        """Raises `InputError` for a message that cannot be used, which then has no effect."""
        self._check(message)
        key = message.stream
        if key not in self.streams and not isinstance(message, Events | RunStart):
            return []
        stream = self.streams.get(key) or self._new_stream(key)
        if key in self._outdated:
            if isinstance(message, RunStart):
                return [*self._take_over(stream), *stream.update(message)]
            if isinstance(message, Events) and not stream.intake.in_run:
                return self._take_over_within(stream, message)
        if isinstance(message, Events):
            stream.check(message, stream.context)
        self.streams[key] = stream
        return stream.update(message)

    def finish(self) -> list[Record]:
        return [record for key in self.streams for record in self.process(EndOfInput(key))]

    def reconfigure(
        self,
        analysis: Analysis,
        model: Model | None,
        baselines: Mapping[StreamKey, Baseline] | None,
    ) -> None:
        """A new model or window length waits for the end of an announced run."""
        self._analysis, self._model, self._baselines = analysis, model, baselines or {}
        self._outdated.clear()
        for key, stream in self.streams.items():
            self._attach(key, stream, stream.context.model)

    def status(self, key: StreamKey) -> Status:
        stream = self.streams[key]
        intake, analysis = stream.intake, stream.analysis
        condition: State = "not observing"
        reason = intake.problem
        if intake.blind:
            condition = "degraded"
        elif intake.observing:
            condition, reason = analysis.state(stream.context, intake.sliced_until)
        evidence, threshold = analysis.evidence(stream.context)
        return Status(
            state=condition,
            reason=reason,
            clock=intake.now,
            in_run=intake.in_run,
            episode=analysis.episode_id,
            evidence=evidence,
            evidence_threshold=threshold,
            accepted=intake.accepted,
            dropped=intake.dropped_by_reason,
        )

    def learned_baselines(self) -> dict[StreamKey, Baseline]:
        learned = {key: s.analysis.learned_baseline for key, s in self.streams.items()}
        return {key: baseline for key, baseline in learned.items() if baseline is not None}

    def take_contributions(self) -> list[Contributions]:
        """Those that have become final since the last call."""
        logs = [stream.analysis.log for stream in self.streams.values()]
        return [done for log in logs if log is not None for done in log.take()]

    def snapshot(self, key: StreamKey) -> bytes:
        return state.pack(key, self.streams[key].intake, self.streams[key].analysis)

    def restore(self, saved: bytes) -> StreamKey:
        key, intake, analysis, other_model = state.unpack(saved, self._model)
        stream = Stream(self._context(key), intake, analysis)
        self._attach(key, stream, self._model)
        if other_model:
            intake.forget_cells()
            analysis.change_cells(stream.context)
        analysis.recall_latest_window(stream.context)
        self.streams[key] = stream
        return key

    def forget(self, key: StreamKey) -> None:
        self.streams.pop(key, None)
        self._outdated.discard(key)

    def _check(self, message: Message) -> None:
        new = message.stream not in self.streams
        if new and len(self.streams) >= MAX_STREAMS:
            raise InputError(f"more than {MAX_STREAMS} streams. Is `target` really a name?")
        if new and max(map(len, message.stream)) > MAX_NAME_LENGTH:
            raise InputError(f"a stream's name exceeds {MAX_NAME_LENGTH} characters.")
        if isinstance(message, RunStart) and not EARLIEST_TIME <= message.start < LATEST_TIME:
            raise InputError(f"run {message.run} starts at an impossible time. Give Unix seconds.")
        if isinstance(message, BadData) and not message.start <= message.stop < LATEST_TIME:
            raise InputError("bad data need a start and a later stop, in Unix seconds.")

    def _context(self, key: StreamKey) -> Context:
        telescope, target = map(plain_name, key)
        by_telescope = {
            plain_name(other.telescope): baseline
            for other, baseline in self._baselines.items()
            if plain_name(other.target) == target
        }
        fluxes = (baseline for baseline in by_telescope.values() if baseline.kind == "area")
        stored = by_telescope.get(telescope) or next(fluxes, None)
        return Context(key, self._analysis, self._analysis.target(key.target), self._model, stored)

    def _new_stream(self, key: StreamKey) -> Stream:
        context = self._context(key)
        analysis = (Accumulation if self._sum_only else StreamAnalysis).start(context)
        analysis.log = ContributionLog() if self._keep_events else None
        return Stream(context, Intake(), analysis)

    def _attach(self, key: StreamKey, stream: Stream, model: Model | None) -> None:
        """Give the stream the current settings, but keep for now what its counts rest on."""
        context, (length, step) = self._context(key), stream.analysis.window_settings
        windows = structs.replace(self._analysis.windows, length=length, step=step)
        if windows != self._analysis.windows or _model_id(model) != _model_id(self._model):
            self._outdated.add(key)
            analysis = structs.replace(self._analysis, windows=windows)
            context = replace(context, analysis=analysis, model=model)
        stream.context = context

    def _take_over(self, stream: Stream) -> list[Record]:
        """Close what is open under the old model or windows. Episodes and baselines carry on."""
        key = stream.context.stream
        records = stream.update(EndOfInput(key))
        self._outdated.discard(key)
        stream.context = self._context(key)
        stream.analysis.restart_windows(stream.context)
        return records

    def _take_over_within(self, stream: Stream, events: Events) -> list[Record]:
        """Without runs, the end of the current window step serves as the boundary."""
        stream.check(events, self._context(events.stream))
        step, old_model = stream.context.analysis.windows.step, stream.context.model
        boundary = math.ceil(stream.intake.end_of_events(stream.context) / step) * step
        if old_model is not None and not set(old_model.features) <= set(events.features):
            boundary = 0  # The events have already moved on to the new model's features.
        beyond = np.flatnonzero(events.time >= boundary)
        if not len(beyond):
            return stream.update(events)
        before = replace(events[: beyond[0]], dropped=events.dropped)
        after = events[beyond[0] :]
        return [*stream.update(before), *self._take_over(stream), *stream.update(after)]


def _model_id(model: Model | None) -> str | None:
    return None if model is None else model.id
