"""Notices wait on disk until they are delivered, so that neither an outage nor a restart loses one.

NAME.json           the GCN notice of every alert; it also marks the alert as seen
pending/NAME.json   waiting for the webhook
refused/NAME.json   what the webhook will never take
"""

import hashlib
import logging
import re
import threading
import time
from pathlib import Path
from typing import Literal, Self

import msgspec

from flarewatch.config.notices import Notices
from flarewatch.data.records import Alert, iso_time
from flarewatch.io.files import replacing
from flarewatch.notices.gcn import Tense, gcn_notice
from flarewatch.notices.webhook import DeliveryError, Notice, post, webhook_url

log = logging.getLogger(__name__)

FIRST_RETRY = 0.5  # seconds; doubles up to the next
LONGEST_RETRY = 60.0
LONGEST_RETRY_AFTER = 600.0


class StoredNotice(Notice, kw_only=True):
    format_version: Literal[1] = 1


class Notifier:
    """Writes each alert's GCN notice, and sends it to the webhook from a thread of its own.

    Delivery is in order and at least once: a crash right after sending repeats that notice's id.
    """

    def __init__(self, settings: Notices, outbox: Path, tense: Tense = "current") -> None:
        self._settings = settings
        self._outbox = outbox
        self._tense = tense
        self._url = webhook_url(settings)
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
        """Durable on return. Never waits for the network, and ignores an alert already seen."""
        notice = StoredNotice(alert=alert, tense=self._tense, created=iso_time(time.time()))
        name = _file_name(notice)
        if (self._outbox / name).exists():
            return
        if self._url is not None:
            _write(self._outbox / "pending" / name, notice)
        _write(self._outbox / name, gcn_notice(alert, self._tense, notice.created))
        self._work.set()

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

    def _queue(self) -> list[Path]:
        return sorted((self._outbox / "pending").glob("[0-9]*.json"))

    def _send_until_closed(self) -> None:
        delay = FIRST_RETRY
        while self._url is not None:
            self._work.clear()
            last_try = self._closing.is_set()
            try:
                for path in self._queue():
                    if not self._abandoned:
                        self._send(self._url, path)
                        delay = FIRST_RETRY
            except (DeliveryError, OSError) as failure:
                log.warning("Webhook failed: %s; %d notices wait", failure, self.pending)
                asked = min(getattr(failure, "retry_after", 0), LONGEST_RETRY_AFTER)
                self._closing.wait(max(delay, asked))
                delay = min(2 * delay, LONGEST_RETRY)
            else:
                if not last_try:
                    self._work.wait()
            if last_try:
                return

    def _send(self, url: str, path: Path) -> None:
        try:
            post(url, msgspec.json.decode(path.read_bytes(), type=StoredNotice), self._settings)
        except (DeliveryError, msgspec.DecodeError) as failure:
            if isinstance(failure, DeliveryError) and not failure.final:
                raise
            refused = self._outbox / "refused" / path.name
            refused.parent.mkdir(exist_ok=True)
            path.replace(refused)
            log.error("%s cannot be sent to the webhook: %s", refused, failure)
        else:
            path.unlink(missing_ok=True)


def _file_name(notice: Notice) -> str:
    """Sorts in the order in which alerts are to be read, and holds nothing of the target's name."""
    alert = notice.alert
    stage = ("initial", "update", "end", "retraction").index(alert.type)
    digest = hashlib.sha256(notice.id.encode()).hexdigest()[:16]
    return f"{re.sub('[^0-9T]', '', alert.time)}-{stage}-{alert.type}-{digest}.json"


def _write(path: Path, content: object) -> None:
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(content)) + b"\n")
