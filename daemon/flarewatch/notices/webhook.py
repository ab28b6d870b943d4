"""One notice to one webhook. No message of this module holds the URL, which is a secret."""

import html
import os
import re
from typing import Any

import msgspec

from flarewatch.config.notices import Notices
from flarewatch.data.errors import InputError
from flarewatch.data.records import Alert
from flarewatch.notices.gcn import Tense, gcn_notice
from flarewatch.notices.wording import describe

PREFIXES: dict[Tense, str] = {
    "current": "",
    "archival": "[ARCHIVAL, a replay of past data] ",
    "test": "[TEST, no real flare] ",
}
URL = re.compile(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?([/?][!-~]*)?", re.ASCII | re.I)
UNACCEPTABLE_BODY = (400, 413, 422)


class Notice(msgspec.Struct, kw_only=True):
    alert: Alert
    tense: Tense
    created: str

    @property
    def id(self) -> str:
        return self.alert.id if self.tense == "current" else f"{self.tense}-{self.alert.id}"


class DeliveryError(Exception):
    """`final` is set where sending the same notice again cannot help."""

    def __init__(self, cause: str, final: bool = False, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.final = final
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
        return gcn_notice(notice.alert, notice.tense, notice.created)
    text = PREFIXES[notice.tense] + describe(notice.alert)
    if settings.format == "json":
        extras = {"tense": notice.tense, "text": text, "link": settings.link}
        return msgspec.to_builtins(notice.alert) | extras
    # In a code block no markup applies and no @name rings, unless the text itself closes the block.
    text = html.escape(text.replace("`", "'"), quote=False)
    link = f"\n<{html.escape(settings.link, quote=False)}|Plots>" if settings.link else ""
    return {"text": f"```\n{text}\n```{link}", "unfurl_links": False}


def post(url: str, notice: Notice, settings: Notices) -> None:
    """Send once, or raise `DeliveryError`."""
    from http.client import HTTPException
    from urllib import error, parse, request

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
        request.build_opener(NoRedirects).open(message, timeout=settings.timeout).close()
    except error.HTTPError as answer:
        answer.close()
        wait = answer.headers.get("Retry-After", "")
        raise DeliveryError(
            f"it answered HTTP {answer.code}",
            final=answer.code in UNACCEPTABLE_BODY,
            retry_after=float(wait) if wait.isdecimal() else 0,
        ) from None
    except OSError as failure:
        raise DeliveryError(f"no answer ({getattr(failure, 'reason', failure)})") from None
    except (HTTPException, ValueError, OverflowError) as failure:  # Their texts may quote the URL.
        raise DeliveryError(f"no valid answer ({type(failure).__name__})") from None
