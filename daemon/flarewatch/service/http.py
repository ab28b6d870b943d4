"""/metrics and /healthz."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector

from flarewatch.config.service import Metrics
from flarewatch.data.errors import InputError
from flarewatch.service.metrics import Monitor


@contextmanager
def serving(settings: Metrics, monitor: Monitor) -> Iterator[None]:
    class Handler(MetricsHandler):
        registry = CollectorRegistry()
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path != "/healthz":
                self.send_error(404, "Try /metrics or /healthz")
            elif monitor.healthy:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b"ok\n")
            else:
                self.send_error(503, "The loop is stuck or cannot reach its input")

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in settings.address[0] else socket.AF_INET

        def handle_error(self, *_: object) -> None:
            """A scraper that hangs up is not worth a traceback."""

    Handler.registry.register(monitor)
    ProcessCollector(registry=Handler.registry)
    try:
        server = Server(settings.address, Handler)
    except OSError as error:
        raise InputError(
            f"{settings.listen}: {error.strerror}. Choose another `listen` under [metrics]."
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
