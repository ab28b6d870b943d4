"""One notice to one webhook. No message of this module holds the URL, which is a secret."""

import html
import os
import re
import socket
import threading
import time
from contextlib import suppress
from typing import Any

import msgspec

from flarewatch.config.notices import Notices
from flarewatch.data.errors import InputError
from flarewatch.data.records import Alert, unix_time
from flarewatch.notices.gcn import Tense, gcn_notice
from flarewatch.notices.wording import describe

PREFIXES: dict[Tense, str] = {
    "current": "",
    "archival": "[ARCHIVAL, from past data] ",
    "test": "[TEST, no real flare] ",
}
URL = re.compile(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?([/?][!-~]*)?", re.ASCII | re.I)
UNACCEPTABLE_BODY = (400, 413, 422)
CURRENT_SECONDS = 86400.0  # the oldest alert that anyone could still act on


def tense_of(alert: Alert) -> Tense:
    """A backlog or a late file can raise an alert long after the fact."""
    return "current" if time.time() - unix_time(alert.time) < CURRENT_SECONDS else "archival"


class Notice(msgspec.Struct, kw_only=True):
    """An alert on its way out.

    Attributes:
        page: The address of its episode on the live page.
    """

    alert: Alert
    tense: Tense
    created: str
    page: str | None = None

    @property
    def id(self) -> str:
        return self.alert.id if self.tense == "current" else f"{self.tense}-{self.alert.id}"


class DeliveryError(Exception):
    """`refused` is set where the receiver objects to this notice, and might take the next."""

    def __init__(self, cause: str, refused: bool = False, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.refused = refused
        self.retry_after = retry_after


def webhook_url(settings: Notices) -> str | None:
    """The configured URL, wherever it is kept; None if there is no webhook."""
    if settings.webhook_file is not None:
        origin = str(settings.webhook_file)
        try:
            url = settings.webhook_file.read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise InputError(f"{origin}: {error.strerror}. Check notices.webhook_file.") from None
    elif settings.webhook_env is not None:
        origin = "the environment variable named by notices.webhook_env"
        url = os.environ.get(settings.webhook_env, "")
    elif settings.webhook is not None:
        origin, url = "notices.webhook", settings.webhook
    else:
        return None
    if not URL.fullmatch(url.strip()):
        raise InputError(
            f"{origin}: holds no usable webhook URL. "
            "Give one http:// or https:// address, without spaces and without user:password@."
        )
    return url.strip()


def body(notice: Notice, settings: Notices) -> dict[str, Any]:
    if settings.format == "gcn":
        return gcn_notice(notice.alert, notice.tense, notice.created, notice.page)
    prefix = PREFIXES[notice.tense]
    if settings.format == "json":
        extras = {"tense": notice.tense, "text": prefix + describe(notice.alert, notice.page)}
        links = {"link": settings.link or notice.page, "page": notice.page}
        return msgspec.to_builtins(notice.alert) | extras | links
    # In a code block no markup applies and no @name rings, unless the text itself closes the block.
    text = html.escape((prefix + describe(notice.alert)).replace("`", "'"), quote=False)
    named = (("Episode", notice.page), ("Plots", settings.link))
    lines = [f"<{html.escape(url, quote=False)}|{name}>" for name, url in named if url]
    return {"text": "\n".join([f"```\n{text}\n```", *lines]), "unfurl_links": False}


def post(url: str, notice: Notice, settings: Notices) -> None:
    """Send once within the time-out, or raise `DeliveryError`."""
    # A socket's own time-out starts anew with each byte, and does not cover the name's look-up.
    connections: list[Any] = []
    failures: list[DeliveryError] = []

    def attempt() -> None:
        try:
            _post(url, notice, settings, connections)
        except DeliveryError as failure:
            failures.append(failure)
        except Exception as failure:  # silence here would count as a delivery
            failures.append(DeliveryError(f"it cannot be worded ({type(failure).__name__})", True))

    sender = threading.Thread(target=attempt, daemon=True)
    sender.start()
    sender.join(settings.timeout)
    if sender.is_alive():
        for connection in connections:
            with suppress(OSError, AttributeError):  # not yet, or no longer, connected
                connection.sock.shutdown(socket.SHUT_RDWR)
        raise DeliveryError(f"no answer within {settings.timeout:g} s")
    if failures:
        raise failures[0]


def _post(url: str, notice: Notice, settings: Notices, connections: list[Any]) -> None:
    from http.client import HTTPException
    from urllib import error, parse, request

    class Tracked(request.HTTPHandler, request.HTTPSHandler):
        """Notes its connection, so that it can be cut."""

        def do_open(self, http_class: Any, req: Any, **options: Any) -> Any:
            def connect(*address: Any, **more: Any) -> Any:
                connections.append(http_class(*address, **more))
                return connections[-1]

            return super().do_open(connect, req, **options)

    class NoRedirects(request.HTTPRedirectHandler):
        """urllib would follow with a GET, drop the notice, and report success."""

        def redirect_request(self, *_: Any, **__: Any) -> None:
            return None

    headers = {
        "Content-Type": "application/json",
        "User-Agent": "flarewatch",
        "Idempotency-Key": parse.quote(notice.id, safe=":/"),
    }
    message = request.Request(url, msgspec.json.encode(body(notice, settings)), headers)
    try:
        request.build_opener(NoRedirects, Tracked).open(message, timeout=settings.timeout).close()
    except error.HTTPError as answer:
        answer.close()
        wait = answer.headers.get("Retry-After", "")
        raise DeliveryError(
            f"it answered HTTP {answer.code}",
            refused=answer.code in UNACCEPTABLE_BODY,
            retry_after=float(wait) if wait.isdecimal() else 0,
        ) from None
    except OSError as failure:
        raise DeliveryError(f"no answer ({getattr(failure, 'reason', failure)})") from None
    except (HTTPException, ValueError, OverflowError) as failure:  # Their texts may quote the URL.
        raise DeliveryError(f"no valid answer ({type(failure).__name__})") from None
