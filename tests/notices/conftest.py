import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from msgspec.structs import replace

from flarewatch.notices.example import example_alert


@pytest.fixture
def alert():
    """Decided at 2027-01-15 08:00:00 UTC."""
    return replace(example_alert(1.8e9), telescope="FACT", target="Mrk 421", ra=166.11, dec=38.21)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.answers.pop(0) if self.server.answers else self.server.usual_answer
        self.server.requests.put((self.headers["Idempotency-Key"], body))
        self.server.awake.wait()
        self.send_response(status)
        self.send_header("Location", "/moved")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """Gives the `answers` in turn, and then the `usual_answer`, but only while it is `awake`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook/s3cret"
        self.answers, self.usual_answer = [], 200
        self.requests = queue.Queue()
        self.awake = threading.Event()
        self.awake.set()

    def take(self):
        return self.requests.get(timeout=20)


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("flarewatch.notices.outbox.FIRST_RETRY", 0.01)
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.awake.set()
        server.shutdown()
