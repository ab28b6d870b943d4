"""The live page's addresses. No request is ever turned into a path on the disk."""

import html
import logging
import re
import time
from http import HTTPStatus
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import msgspec

from flarewatch.data.errors import InputError
from flarewatch.service.live.worker import PageWorker
from flarewatch.service.metrics import Monitor

log = logging.getLogger(__name__)

PAGE = re.compile(r"[a-z0-9_-]{0,200}(\.html|\.png)?")
WORRYING_LAG = 20.0  # seconds


class Reply(NamedTuple):
    content: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


class Health(msgspec.Struct):
    """What the page's script asks for every few seconds.

    Attributes:
        version: Changes whenever the pages do.
        style: The class of the banner.
    """

    version: str
    style: str
    text: str


class LiveSite:
    """Text and pictures have a process each, so that a new alert never waits for a figure."""

    def __init__(self, monitor: Monitor, output: Path | None) -> None:
        self._monitor = monitor
        self._started = int(time.time())
        self._workers = [PageWorker(output), PageWorker(output)] if output else []

    def get(self, path: str) -> Reply:
        if path == "health.json":
            return Reply(msgspec.json.encode(self._health()), "application/json")
        if path == "refresh.js":
            script = resources.files(__package__) / path
            return Reply(script.read_bytes(), "text/javascript; charset=utf-8")
        if not self._workers:
            return Reply(b"The live page needs an `output` folder.\n", status=HTTPStatus.NOT_FOUND)
        health, worker = self._health(), self._workers[path.endswith(".png")]
        try:
            page = worker.get(path, self._monitor.statuses) if PAGE.fullmatch(path) else None
        except InputError as error:
            log.error("The live page failed: %s", error)
            text = f"The page cannot be made: {error}\n"
            return Reply(text.encode(), status=HTTPStatus.SERVICE_UNAVAILABLE)
        if page is None:
            return Reply(b"There is no such page.\n", status=HTTPStatus.NOT_FOUND)
        content, content_type = page
        if content_type.startswith("text/html"):
            content = content.replace(b"<body>", b"<body>" + _banner(health).encode(), 1)
        return Reply(content, content_type)

    def _health(self) -> Health:
        monitor = self._monitor
        troubles = list(monitor.problems.present.values())
        if (lag := monitor.lag_seconds or 0) > WORRYING_LAG:
            troubles.append(f"It is at least {lag:.0f} s behind its input.")
        if monitor.notices_pending:
            troubles.append(f"Notices waiting for the webhook: {monitor.notices_pending}.")
        if monitor.reload_failed:
            troubles.append("The last reload was refused.")
        if not monitor.healthy:
            style, verdict = "flare", "NOT WATCHING: the daemon is stuck or cannot use its input."
        elif troubles:
            style, verdict = "unsure", "The daemon runs, but needs its operator."
        elif monitor.partitions == 0:
            style, verdict = "unsure", "This daemon stands by; another one has the streams."
        else:
            style, verdict = "idle", "The daemon is healthy."
        return Health(f"{self._started}-{monitor.version}", style, " ".join([verdict, *troubles]))

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


def _banner(health: Health) -> str:
    return (
        f'<header id="health" role="status" class="{health.style}" data-version="{health.version}"'
        f' style="margin: 0; padding: 4px 10px; font-size: 14px">{html.escape(health.text)}'
        '</header><script src="refresh.js" defer></script>'
    )
