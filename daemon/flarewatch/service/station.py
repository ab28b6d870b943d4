"""The engine with all that surrounds it in a daemon, wherever the events come from."""

import logging
import math
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from flarewatch.data.errors import InputError
from flarewatch.data.messages import Message, StreamKey, Tick
from flarewatch.data.records import Alert, Record, Run, Status
from flarewatch.engine import Engine
from flarewatch.io.baselines import write_baselines
from flarewatch.notices import Notifier
from flarewatch.notices.wording import facts, headline
from flarewatch.service import nights, systemd
from flarewatch.service.metrics import Monitor, Seen
from flarewatch.service.setup import load_setup
from flarewatch.service.silence import Silence
from flarewatch.workflows.replay import BASELINES

log = logging.getLogger(__name__)

NEED_RESTART = ("kafka", "metrics", "output", "watch")
FILE_PATIENCE = 2400.0  # seconds; longer than a run, since a file comes only when its run is over
REFRESH_SECONDS = 0.5
COMPLAINT_SECONDS = 10.0


class Station:
    """Signal handlers only set `stopping` and `reload_wanted`; all work is the loop's."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.config, model, self._stored = load_setup(path)
        self.engine = Engine(self.config, model, self._stored)
        self.feature_sets: tuple[tuple[str, ...], ...] = (model.features,) if model else ()
        self.monitor = Monitor()
        self.silence = Silence(FILE_PATIENCE if self.config.watch else self.config.kafka.idle_after)
        self.stopping = self.reload_wanted = False
        self._notifier = self._open_notifier()
        self._inherited: dict[StreamKey, Status] = {}
        self._complained = self._next_refresh = -math.inf

    def _open_notifier(self) -> Notifier | None:
        output = self.config.output
        return None if output is None else Notifier(self.config.notices, output / "notices")

    def process(self, message: Message) -> list[Record]:
        records = self.engine.process(message)
        if message.stream in self.engine.streams and not isinstance(message, Tick):
            self.silence.hear(message.stream)
        return records

    def ticks(self, seen_until: float) -> list[Tick]:
        """For the streams that were silent up to this monotonic time."""
        return self.silence.ticks(seen_until, self._unsettled)

    def _unsettled(self, stream: StreamKey, idle: float) -> bool:
        status, windows = self.engine.status(stream), self.config.windows
        window_open = idle < windows.step + windows.lateness + 60
        return window_open or status.state != "not observing" or status.episode is not None

    def restore(self, snapshot: bytes) -> None:
        stream = self.engine.restore(snapshot)
        self._inherited[stream] = self.engine.status(stream)
        self.silence.hear(stream)

    def forget_streams(self) -> None:
        for stream in list(self.engine.streams):
            self.engine.forget(stream)
        self.silence.clear()
        self._inherited.clear()
        self.monitor.streams = {}

    def deliver(self, records: Sequence[Record], again: bool = False) -> None:
        """Hand on committed records. `again` if a crash may have come before or after."""
        for record in records:
            if isinstance(record, Alert):
                log.warning("%s", "; ".join([headline(record), *facts(record).values()]))
                if self._notifier:
                    self._notifier.submit(record)
            if not again:
                self.monitor.count(record, self.config.windows.step)
        if (output := self.config.output) is not None:
            nights.keep(output, records, self.engine, again)
            run_ended = not again and any(isinstance(record, Run) for record in records)
            if run_ended and (learned := self.engine.learned_baselines()):
                write_baselines(output / BASELINES, (self._stored or {}) | learned)

    def refuse(self, reason: str) -> None:
        self.monitor.dead_letters += 1
        if time.monotonic() > self._complained + COMPLAINT_SECONDS:
            self._complained = time.monotonic()
            log.warning("Refused (%d so far): %s", self.monitor.dead_letters, reason)

    def alive(self) -> None:
        """The loop calls this between messages, and only while it reaches its input."""
        if self.reload_wanted:
            self.reload_wanted = False
            self._reload()
        if (now := time.monotonic()) > self._next_refresh:
            first = self.monitor.alive_at == -math.inf
            self._refresh_monitor()
            self._next_refresh = now + min(REFRESH_SECONDS + len(self.engine.streams) / 1000, 10)
            systemd.notify("READY=1" if first else "WATCHDOG=1")

    def _refresh_monitor(self) -> None:
        streams = {}
        for stream in self.engine.streams:
            status, before = self.engine.status(stream), self.monitor.streams.get(stream)
            if before is None or before.status.state != status.state:
                reason = f": {status.reason}" if status.reason else ""
                log.info("%s/%s is %s%s", *stream, status.state, reason)
            if inherited := self._inherited.get(stream):
                # Prometheus takes any fall of a counter for a restart from zero.
                dropped = Counter(status.dropped) - Counter(inherited.dropped)
                accepted = status.accepted - inherited.accepted
                status = replace(status, accepted=accepted, dropped=dropped)
            streams[stream] = Seen(status, self.silence.heard[stream])
        self.monitor.streams = streams
        self.monitor.notices_pending = self._notifier.pending if self._notifier else 0
        self.monitor.alive_at = time.monotonic()

    def _reload(self) -> None:
        try:
            config, model, baselines = load_setup(self._path)
            for key in NEED_RESTART:
                if getattr(config, key) != getattr(self.config, key):
                    raise InputError(f"{self._path}: `{key}` has changed. That needs a restart.")
            self.engine.reconfigure(config, model, baselines)
        except InputError as error:
            log.error("Keeping the old configuration and model. %s", error)
            self.monitor.reload_failed = True
            return
        self.config, self._stored, self.monitor.reload_failed = config, baselines, False
        if model and model.features not in self.feature_sets:
            self.feature_sets += (model.features,)
        self.close()
        self._notifier = self._open_notifier()
        log.info("Reloaded %s, model %s", self._path, model.id if model else "none")

    def close(self) -> None:
        if self._notifier:
            self._notifier.close()
