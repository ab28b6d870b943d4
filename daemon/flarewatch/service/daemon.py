"""Starting and stopping the daemon."""

import gc
import logging
import signal
from contextlib import closing
from pathlib import Path

from threadpoolctl import threadpool_limits

from flarewatch.service import systemd
from flarewatch.service.check import check_writable
from flarewatch.service.core import Service
from flarewatch.service.folder_state import FolderState
from flarewatch.service.http import serving
from flarewatch.service.kafka.consume import consume
from flarewatch.service.warm_up import warm_up
from flarewatch.service.watch import FolderLoop

log = logging.getLogger(__name__)


def run(path: Path) -> None:
    """Until SIGTERM or SIGINT."""
    systemd.start_logging()
    with closing(Service(path)) as service:
        config = service.config

        def stop(*_: object) -> None:
            service.stopping = True
            systemd.notify("STOPPING=1")

        def reload(*_: object) -> None:
            service.reload_wanted = True

        signal.signal(signal.SIGTERM, stop)
        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGHUP, reload)
        if config.output is not None:
            check_writable(config.output, may_be_full=True)
        with serving(config.metrics, service.monitor, config.output):
            warm_up(config, service.model, lambda: service.stopping)
            tune_process()
            log.info("Started with %s; see http://%s/", path, config.metrics.listen)
            if config.watch is None or config.output is None:
                consume(service)
            else:
                with FolderState(config.output).locked() as state:
                    FolderLoop(service, state).run()
    log.info("Stopped")


def tune_process() -> None:
    threadpool_limits(1)  # the matrices are tiny, and the host is shared
    # A poll makes tens of thousands of short-lived objects. The loop collects between polls.
    gc.freeze()
    gc.set_threshold(200_000)
