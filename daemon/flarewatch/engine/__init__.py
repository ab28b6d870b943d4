"""The engine: messages in, records out. It has no clock, socket or file.

Equal input gives equal records, however the events are batched: a replay equals the live run.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from msgspec import structs

from csea.model import Model
from flarewatch.config.analysis import Analysis, plain_name
from flarewatch.engine import snapshot
from flarewatch.engine.baseline import Baseline
from flarewatch.engine.context import Context
from flarewatch.engine.contributions import ContributionLog, Contributions
from flarewatch.engine.stream import Stream
from flarewatch.engine.timeline import Timeline
from flarewatch.engine.watch import Accumulation, Watch
from flarewatch.engine.windows import SlidingWindows
from flarewatch.errors import InputError
from flarewatch.messages import (
    EARLIEST_TIME,
    LATEST_TIME,
    BadData,
    EndOfInput,
    Events,
    Message,
    RunStart,
    StreamKey,
)
from flarewatch.records import Record, Status

MAX_STREAMS = 10_000
MAX_NAME_LENGTH = 200


class Engine:
    """
    Args:
        baselines: Stored ones. A flux serves every telescope that looks at its target.
        keep_events: Keep what `take_contributions` needs.
        tally_only: Only add up each stream's slices, for a baseline.
    """

    def __init__(
        self,
        analysis: Analysis,
        model: Model | None = None,
        baselines: Mapping[StreamKey, Baseline] | None = None,
        keep_events: bool = False,
        tally_only: bool = False,
    ) -> None:
        self.streams: dict[StreamKey, Stream] = {}
        self._keep_events, self._tally_only = keep_events, tally_only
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
                return [*self._take_over(stream), *stream.take(message)]
            if isinstance(message, Events) and not stream.timeline.in_announced_run:
                return self._take_over_within(stream, message)
        if isinstance(message, Events):
            stream.check(message, stream.context)
        self.streams[key] = stream
        return list(stream.take(message))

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
        return self.streams[key].status()

    def learned_baselines(self) -> dict[StreamKey, Baseline]:
        learned = {key: s.watch.detector.learner.baseline for key, s in self.streams.items()}
        return {key: baseline for key, baseline in learned.items() if baseline is not None}

    def take_contributions(self) -> list[Contributions]:
        """Those that have become final since the last call."""
        logs = [stream.watch.log for stream in self.streams.values()]
        return [done for log in logs if log is not None for done in log.take()]

    def snapshot(self, key: StreamKey) -> bytes:
        return snapshot.pack(self.streams[key])

    def restore(self, saved: bytes) -> StreamKey:
        key, stream, other_model = snapshot.unpack(saved, self._model)
        self._attach(key, stream, self._model)
        if other_model:
            stream.timeline.drop_open("scored by an earlier model")
            stream.timeline.forget_cells()
        stream.watch.recall_latest_window(stream.context)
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
        settings = self._analysis.windows
        watch = Accumulation if self._tally_only else Watch
        stream = Stream(Timeline(watch(SlidingWindows(settings.length, settings.step))))
        stream.timeline.attach(self._context(key))
        stream.watch.log = ContributionLog() if self._keep_events else None
        return stream

    def _attach(self, key: StreamKey, stream: Stream, model: Model | None) -> None:
        """Give the stream the current settings, but keep for now what its counts rest on."""
        context, sliding = self._context(key), stream.watch.windows
        windows = structs.replace(self._analysis.windows, length=sliding.length, step=sliding.step)
        if windows != self._analysis.windows or _model_id(model) != _model_id(self._model):
            self._outdated.add(key)
            analysis = structs.replace(self._analysis, windows=windows)
            context = replace(context, analysis=analysis, model=model)
        stream.timeline.attach(context)

    def _take_over(self, stream: Stream) -> list[Record]:
        """Close what is open under the old model or windows. Episodes and baselines carry on."""
        key = stream.context.stream
        records = list(stream.take(EndOfInput(key)))
        self._outdated.discard(key)
        stream.timeline.attach(self._context(key))
        stream.watch.restart_windows(stream.context)
        return records

    def _take_over_within(self, stream: Stream, events: Events) -> list[Record]:
        """Without runs, the end of the current window step serves as the boundary."""
        stream.check(events, self._context(events.stream))
        step, old_model = stream.watch.windows.step, stream.context.model
        boundary = math.ceil(stream.timeline.end_of_events / step) * step
        if old_model is not None and not set(old_model.features) <= set(events.features):
            boundary = 0  # The events have already moved on to the new model's features.
        beyond = np.flatnonzero(events.time >= boundary)
        if not len(beyond):
            return list(stream.take(events))
        before = replace(events[: beyond[0]], dropped=events.dropped)
        return [*stream.take(before), *self._take_over(stream), *stream.take(events[beyond[0] :])]


def _model_id(model: Model | None) -> str | None:
    return None if model is None else model.id
