"""Notices wait on disk until they are delivered, so that neither an outage nor a restart loses one.

NAME.json           the GCN notice of every alert; it also marks the alert as seen
pending/NAME.json   waiting for the webhook
refused/NAME.json   what the webhook has kept refusing; move it back to have it sent again
"""

import hashlib
import logging
import re
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

import msgspec

from flarewatch.config.notices import Notices
from flarewatch.data.errors import InputError
from flarewatch.data.records import Alert, iso_time
from flarewatch.io.files import replacing
from flarewatch.notices.gcn import Tense, gcn_notice
from flarewatch.notices.webhook import DeliveryError, Notice, post, tense_of, webhook_url
from flarewatch.notices.wording import episode_path

log = logging.getLogger(__name__)

FIRST_RETRY = 0.5  # seconds; doubles up to the next
LONGEST_RETRY = 60.0
LONGEST_RETRY_AFTER = 600.0
REFUSAL_SECONDS = 3600.0  # for so long a refused notice is tried; chats refuse in passing, too
LOOK_SECONDS = 60.0  # between looks for notices that someone has put back


class StoredNotice(Notice, kw_only=True):
    format_version: Literal[1] = 1


class Notifier:
    """Writes each alert's GCN notice, and sends it to the webhook from a thread of its own.

    Delivery is at least once: a crash right after sending repeats that notice's id. It is in
    order, except that a refused notice holds up only its own episode.

    Args:
        tense: Of all notices. Current ones become archival once their alert is a day old.
        page: The address of the live page, to which each notice then links.
        unwritten: Files that wait in memory for a full disk. Notices are sent from there too.

    Attributes:
        refusals: Why notices were given up, for the owner to take and report.
    """

    def __init__(
        self,
        settings: Notices,
        outbox: Path,
        tense: Tense = "current",
        page: str | None = None,
        unwritten: dict[Path, bytes] | None = None,
    ) -> None:
        self.unwritten = unwritten or {}
        self.refusals: list[str] = []
        self._settings = settings
        self._outbox = outbox
        self._tense = tense
        self._page = page
        self._url = webhook_url(settings)
        self._refused_since: dict[Path, float] = {}
        self._files = threading.Lock()
        self._work = threading.Event()
        self._closing = threading.Event()
        self._abandoned = False
        self._sender = threading.Thread(target=self._send_until_closed, name="webhook", daemon=True)
        self._sender.start()

    @property
    def pending(self) -> int:
        """Notices that the webhook has yet to take."""
        return len(self._queue())

    def submit(self, alert: Alert) -> None:
        """Durable on return, if the disk allows. It ignores an alert already seen."""
        page = self._page and f"{self._page.rstrip('/')}/{episode_path(alert)}"
        created = iso_time(time.time())
        notice = StoredNotice(alert=alert, tense=self._tense, created=created, page=page)
        marker = self._outbox / _file_name(notice)
        if marker in self.unwritten or marker.exists():
            return
        with self._files:
            if self._url is not None:
                self.unwritten[self._outbox / "pending" / marker.name] = _encode(notice)
            self.unwritten[marker] = _encode(gcn_notice(alert, _aged(notice).tense, created, page))
        with suppress(InputError):
            self.write()
        self._work.set()

    def write(self) -> None:
        """Put on the disk what waits in memory, or raise `InputError`."""
        with self._files:
            for path, content in list(self.unwritten.items()):
                with replacing(path) as draft:
                    draft.write_bytes(content)
                del self.unwritten[path]

    def close(self) -> None:
        """Go on sending for at most one time-out. What is left waits for the next start."""
        self._closing.set()
        self._work.set()
        self._sender.join(self._settings.timeout)
        self._abandoned = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self.write()

    def _queue(self) -> list[Path]:
        folder = self._outbox / "pending"
        with self._files:
            in_memory = [path for path in self.unwritten if path.parent == folder]
            return sorted({*folder.glob("[0-9]*.json"), *in_memory})

    def _send_until_closed(self) -> None:
        delay = FIRST_RETRY
        while self._url is not None:
            self._work.clear()
            last_try = self._closing.is_set()
            try:
                self._send_all(self._url)
            except (DeliveryError, OSError) as failure:
                log.warning("Webhook failed: %s; %d notices wait", failure, self.pending)
                asked = min(getattr(failure, "retry_after", 0), LONGEST_RETRY_AFTER)
                wake = self._work if getattr(failure, "refused", False) else self._closing
                wake.wait(0 if last_try else max(delay, asked))
                delay = min(2 * delay, LONGEST_RETRY)
            else:
                delay = FIRST_RETRY
                self._work.wait(0 if last_try else LOOK_SECONDS)
            if last_try:
                return

    def _send_all(self, url: str) -> None:
        """One try for each notice. Raises the failure that keeps any of them waiting."""
        refused: dict[str, DeliveryError] = {}
        for path in self._queue():
            if self._abandoned:
                return
            try:
                with self._files:
                    content = self.unwritten.get(path) or path.read_bytes()
                notice = msgspec.json.decode(content, type=StoredNotice)
                if notice.alert.episode not in refused:
                    post(url, _aged(notice), self._settings)
                    self._remove(path)
            except msgspec.DecodeError as failure:
                self._give_up(path, content, failure)
            except DeliveryError as failure:
                if not failure.refused:
                    raise
                since = self._refused_since.setdefault(path, time.monotonic())
                if time.monotonic() < since + REFUSAL_SECONDS:
                    refused[notice.alert.episode] = failure
                else:
                    self._give_up(path, content, failure)
        if refused:
            raise refused.popitem()[1]

    def _give_up(self, path: Path, content: bytes, failure: Exception) -> None:
        aside = self._outbox / "refused" / path.name
        with self._files:
            self.unwritten[aside] = content
        with suppress(InputError):
            self.write()
        self._remove(path)
        self.refusals.append(f"{aside} cannot be sent to the webhook: {failure}")
        log.warning("%s", self.refusals[-1])

    def _remove(self, path: Path) -> None:
        self._refused_since.pop(path, None)
        with self._files:
            if self.unwritten.pop(path, None) is None:
                path.unlink(missing_ok=True)


def _aged(notice: StoredNotice) -> StoredNotice:
    if notice.tense != "current":
        return notice
    return msgspec.structs.replace(notice, tense=tense_of(notice.alert))


def _file_name(notice: Notice) -> str:
    """Sorts in the order in which alerts are to be read, and holds nothing of the target's name."""
    alert = notice.alert
    stage = ("initial", "update", "end", "retraction").index(alert.type)
    digest = hashlib.sha256(notice.id.encode()).hexdigest()[:16]
    return f"{re.sub('[^0-9T]', '', alert.time)}-{stage}-{alert.type}-{digest}.json"


def _encode(content: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(content)) + b"\n"
