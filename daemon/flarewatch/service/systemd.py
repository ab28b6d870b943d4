"""Speaking to systemd and its journal."""

import logging
import os
import socket
import time
from contextlib import suppress

SYSLOG_PRIORITY = {logging.INFO: 6, logging.WARNING: 4}


def notify(state: str) -> None:
    """See sd_notify(3). Without systemd, or while it is not listening, nothing happens."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
            abstract = address.startswith("@")
            path = "\0" + address[1:] if abstract else address
            manager.sendto(state.encode(), socket.MSG_DONTWAIT, path)


class OneLine(logging.Formatter):
    """Names come from the network, and must not be able to start a line of their own."""

    def format(self, record: logging.LogRecord) -> str:
        text = "".join(c if c.isprintable() else " " for c in super().format(record))
        if "JOURNAL_STREAM" in os.environ:  # it adds the time itself
            return f"<{SYSLOG_PRIORITY.get(record.levelno, 3)}>{text}"
        moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        return f"{moment} {record.levelname} {text}"


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(OneLine())
    logging.getLogger("flarewatch").addHandler(handler)
    logging.getLogger("flarewatch").setLevel(logging.INFO)
