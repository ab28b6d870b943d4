"""Starting and stopping the daemon."""

import gc
import logging
import signal
from contextlib import closing
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_limits

from flarewatch.service import systemd
from flarewatch.service.check import check_writable
from flarewatch.service.http import serving
from flarewatch.service.kafka.consume import consume
from flarewatch.service.station import Station
from flarewatch.service.watch import Watcher

log = logging.getLogger(__name__)


def run(path: Path) -> None:
    """Until SIGTERM or SIGINT."""
    systemd.start_logging()
    with closing(Station(path)) as station, serving(station.config.metrics, station.monitor):

        def stop(*_: object) -> None:
            station.stopping = True
            systemd.notify("STOPPING=1")

        def reload(*_: object) -> None:
            station.reload_wanted = True

        signal.signal(signal.SIGTERM, stop)
        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGHUP, reload)
        if station.config.output is not None:
            check_writable(station.config.output)
        tune_process()
        log.info("Started with %s; metrics on %s", path, station.config.metrics.listen)
        if station.config.watch is None:
            consume(station)
        else:
            Watcher(station).run()
    log.info("Stopped")


def tune_process() -> None:
    import_module("river.drift")  # now, and not in the second before an alert
    threadpool_limits(1)  # the matrices are tiny, and the host is shared
    # A poll makes tens of thousands of short-lived objects. The loop collects between polls.
    gc.freeze()
    gc.set_threshold(200_000)
