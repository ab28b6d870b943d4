"""Where records go besides Kafka: the log, the webhook and the result files."""

import logging
import math
import shutil
import socket
import time
from collections.abc import Mapping, Sequence

from flarewatch.config import Config
from flarewatch.config.service import Metrics
from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import Alert, Record, Run, Status
from flarewatch.engine import Engine
from flarewatch.engine.reference import Baseline
from flarewatch.io.baselines import write_baselines
from flarewatch.notices import Notifier
from flarewatch.notices.wording import facts, headline
from flarewatch.service.metrics import Monitor
from flarewatch.service.result_files import ResultFiles
from flarewatch.workflows.replay_resume import BASELINES

log = logging.getLogger(__name__)

RETRY_SECONDS = 5.0
TRIM_SECONDS = 3600.0


class Outputs:
    """No failure here stops the analysis: it becomes a problem, and the write is tried again."""

    def __init__(self, config: Config, monitor: Monitor) -> None:
        self.files = None if config.output is None else ResultFiles(config.output)
        self._monitor = monitor
        self._notifier: Notifier | None = None
        self._retry_at = -math.inf
        self._run_ended = False
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        self._config, self._trim_at = config, -math.inf
        unwritten = self._notifier.unwritten if self._notifier else {}
        self.close()
        if config.output is not None:
            page = config.notices.page or _own_address(config.metrics)
            self._notifier = Notifier(
                config.notices, config.output / "notices", page=page, unwritten=unwritten
            )

    def add(self, records: Sequence[Record], again: bool = False) -> None:
        """Alerts go out at once, and files wait for `write`. `again` after a possible crash."""
        for record in records:
            if isinstance(record, Alert):
                self._announce(record)
            self._run_ended |= isinstance(record, Run)
        if self.files:
            self.files.add(records, again)

    def _announce(self, alert: Alert) -> None:
        try:
            if self._notifier:
                self._notifier.submit(alert)
            log.warning("%s", "; ".join([headline(alert), *facts(alert).values()]))
        except Exception as error:
            text = f"The alert {alert.id} cannot be put into words: {error!r}"
            self._monitor.problems.happened("engine_error", text, error)

    def write(self) -> None:
        if self.files and self.files.waiting and time.monotonic() > self._retry_at:
            try:
                self.files.write()
            except InputError as error:
                self.failed(error)
            self._monitor.version += 1

    def failed(self, error: InputError) -> None:
        self._monitor.problems.begin("files", f"{error} Alerts go on, and the records wait.")
        self._retry_at = time.monotonic() + RETRY_SECONDS

    @property
    def resting(self) -> bool:
        """Whether the disk has refused too recently to be tried again."""
        return time.monotonic() < self._retry_at

    def tidy(
        self,
        statuses: Mapping[StreamKey, Status],
        engine: Engine,
        stored: Mapping[StreamKey, Baseline],
    ) -> None:
        """The work that no alert waits for."""
        output, monitor = self._config.output, self._monitor
        if output is None or self.files is None or self._notifier is None:
            return
        monitor.notices_pending = self._notifier.pending
        while self._notifier.refusals:
            monitor.problems.happened("notice_refused", self._notifier.refusals.pop(0))
        if self.resting:
            return
        try:
            if time.monotonic() > self._trim_at:
                self._trim_at = time.monotonic() + TRIM_SECONDS
                self.files.trim(self._config.files.max_gigabytes * 1e9)
            self._notifier.write()
            self.files.summarise(statuses)
            if self._run_ended and (learned := engine.learned_baselines()):
                write_baselines(output / BASELINES, {**stored, **learned})
            self._run_ended = False
            output.mkdir(parents=True, exist_ok=True)
            monitor.free_bytes = shutil.disk_usage(output).free
        except (InputError, OSError) as error:
            self.failed(InputError(str(error)))
        except Exception as error:
            self._run_ended = False
            monitor.problems.happened("engine_error", f"No baselines saved: {error!r}", error)
        else:
            if not self.files.waiting:
                monitor.problems.end("files")

    def close(self) -> None:
        if self._notifier:
            self._notifier.close()


def _own_address(metrics: Metrics) -> str:
    host, port = metrics.address
    everywhere = host in ("0.0.0.0", "::")
    return f"http://{socket.gethostname()}:{port}/" if everywhere else f"http://{metrics.listen}/"
