"""The engine: messages in, records out. It has no clock, socket or file.

Equal input gives equal records, however the events are batched: a replay equals the live run.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from msgspec import structs

from csea.model import Model
from flarewatch.config.analysis import Analysis, plain_name
from flarewatch.engine import snapshot
from flarewatch.engine.baseline import Baseline
from flarewatch.engine.clock import MAX_REMEMBERED_IDS
from flarewatch.engine.context import Context
from flarewatch.engine.contributions import ContributionLog, Contributions
from flarewatch.engine.stream import Stream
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
    RunStop,
    StreamKey,
    Tick,
)
from flarewatch.records import Record, State, Status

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
        if isinstance(message, Events):
            stream.check(message, self._context(key) if self._may_switch(stream, message) else None)
        self.streams[key] = stream
        records = list(self._switch(stream)) if self._may_switch(stream, message) else []
        match message:
            case Events():
                records += stream.take_events(message)
            case RunStart():
                records += stream.start_run(message)
            case RunStop():
                records += stream.stop_run(message)
            case BadData():
                time = max(stream.sliced_until, message.stop)
                records += stream.watch.detector.discard(stream.context, message, time)
            case Tick():
                records += stream.idle(message.idle)
            case EndOfInput():
                records += stream.finish()
        return records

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
        observation, episode = stream.observation, stream.watch.detector.episode
        state: State = "not observing"
        reason = stream.last_unusable
        if observation is not None and observation.unusable is not None:
            state = "degraded"
        elif observation is not None or stream.open:
            state, reason = stream.watch.state(stream.context, stream.sliced_until)
        evidence, threshold = stream.watch.evidence(stream.context)
        return Status(
            state=state,
            reason=reason,
            clock=stream.clock.now,
            in_run=stream.in_announced_run,
            episode=None if episode is None else episode.id,
            evidence=evidence,
            evidence_threshold=threshold,
            accepted=stream.accepted,
            dropped=dict(sorted(stream.dropped.total.items())),
        )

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
            stream.drop_open("scored by an earlier model")
            stream.change_cells()
        stream.watch.recall_latest_window(stream.context)
        self.streams[key] = stream
        return key

    def forget(self, key: StreamKey) -> None:
        self.streams.pop(key, None)
        self._outdated.discard(key)

    def _check(self, message: Message) -> None:
        stream = self.streams.get(message.stream)
        if stream is None and len(self.streams) >= MAX_STREAMS:
            raise InputError(f"more than {MAX_STREAMS} streams. Is `target` really a name?")
        if stream is None and max(map(len, message.stream)) > MAX_NAME_LENGTH:
            raise InputError(f"a stream's name exceeds {MAX_NAME_LENGTH} characters.")
        if isinstance(message, RunStart) and not EARLIEST_TIME <= message.start < LATEST_TIME:
            raise InputError(f"run {message.run} starts at an impossible time. Give Unix seconds.")
        if isinstance(message, BadData) and not message.start <= message.stop < LATEST_TIME:
            raise InputError("bad data need a start and a later stop, in Unix seconds.")
        if stream is not None and isinstance(message, Events):
            stuck = len(message) and message.time.max() <= (stream.clock.now or 0)
            if stuck and len(stream.recent_ids.ids) > MAX_REMEMBERED_IDS:
                raise InputError(
                    f"more than {MAX_REMEMBERED_IDS} events within the lateness: a stuck clock?"
                )

    def _context(self, key: StreamKey) -> Context:
        same_target = {
            other: baseline
            for other, baseline in self._baselines.items()
            if plain_name(other.target) == plain_name(key.target)
        }
        own = (
            b
            for k, b in same_target.items()
            if plain_name(k.telescope) == plain_name(key.telescope)
        )
        stored = next(own, None) or next(
            (b for b in same_target.values() if b.kind == "area"), None
        )
        return Context(key, self._analysis, self._analysis.target(key.target), self._model, stored)

    def _new_stream(self, key: StreamKey) -> Stream:
        settings = self._analysis.windows
        watch = Accumulation if self._tally_only else Watch
        stream = Stream(watch(SlidingWindows(settings.length, settings.step)))
        stream.attach(self._context(key))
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
        stream.attach(context)

    def _may_switch(self, stream: Stream, message: Message) -> bool:
        return message.stream in self._outdated and (
            isinstance(message, RunStart)
            or (isinstance(message, Events) and not stream.in_announced_run)
        )

    def _switch(self, stream: Stream) -> Iterator[Record]:
        """Close what is open under the old model or windows. Episodes and baselines carry on."""
        yield from stream.finish()
        self._outdated.discard(stream.context.stream)
        stream.attach(self._context(stream.context.stream))
        stream.watch.restart_windows(stream.context)


def _model_id(model: Model | None) -> str | None:
    return None if model is None else model.id
