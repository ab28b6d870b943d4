"""The HTTP server: /metrics, /healthz and the live page. It only reads."""

import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from pathlib import Path

from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector

from flarewatch.config.service import Metrics
from flarewatch.data.errors import InputError
from flarewatch.service.live import LiveSite, Reply
from flarewatch.service.metrics import Monitor

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
}


@contextmanager
def serving(settings: Metrics, monitor: Monitor, output: Path | None) -> Iterator[None]:
    site = LiveSite(monitor, output)

    class Handler(MetricsHandler):
        registry = CollectorRegistry()
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
                return
            reply = _health(monitor) if path == "/healthz" else site.get(path.removeprefix("/"))
            self.send_response(reply.status)
            # A picture's path changes with its data.
            cache = "max-age=86400" if reply.content_type == "image/png" else "no-store"
            about = {"Content-Type": reply.content_type, "Content-Length": str(len(reply.content))}
            for name, value in (HEADERS | about | {"Cache-Control": cache}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.content)

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in settings.address[0] else socket.AF_INET

        def handle_error(self, *_: object) -> None:
            """A client that hangs up is not worth a traceback."""

    Handler.registry.register(monitor)
    ProcessCollector(registry=Handler.registry)
    try:
        server = Server(settings.address, Handler)
    except OSError as error:
        raise InputError(
            f"{settings.listen}: {error.strerror}. Choose another `listen` under [metrics]."
        ) from error
    with server, closing(site):
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def _health(monitor: Monitor) -> Reply:
    if monitor.healthy:
        return Reply(b"ok\n")
    reasons = [*monitor.problems.present.values()] or ["The loop is stuck or has yet to start."]
    return Reply("\n".join([*reasons, ""]).encode(), status=HTTPStatus.SERVICE_UNAVAILABLE)
