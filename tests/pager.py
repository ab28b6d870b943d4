"""Prometheus and Alertmanager with the shipped configuration, made quicker, and a pager."""

import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

from rig import ROOT, fetch, free_port


class Receiver(ThreadingHTTPServer):
    """Keeps the path and the JSON body of each request, and gives the same `answer` to all."""

    def __init__(self):
        self.requests, self.answer = [], 200

        class Handler(BaseHTTPRequestHandler):
            def do_POST(handler):
                body = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
                self.requests.append((handler.path, body))
                handler.send_response(self.answer)
                handler.end_headers()

            def log_message(*_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def installed(program):
    """The command for Debian's Alertmanager, which needs its templates in /usr/share."""
    share = Path(program).parents[1] / "share"
    if share == Path("/usr/share") or not (share / "prometheus").is_dir():
        return [program]
    script = 'mount --bind "$0" /usr/share && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, share, program]


class Pager:
    """Watches one address, at which the tests' daemons take turns."""

    def __init__(self, folder, prometheus, alertmanager):
        self.port = free_port()
        self._receiver = Receiver()
        self._address, manager = (f"127.0.0.1:{free_port()}" for _ in range(2))
        addresses = {
            "127.0.0.1:9464": f"127.0.0.1:{self.port}",
            "127.0.0.1:9093": manager,
            "127.0.0.1:9465": self._receiver.address,
        }
        for path in (ROOT / "deploy").glob("[ap]*/*.yml"):
            text = re.sub(r"127[\d.:]+", lambda found: addresses[found[0]], path.read_text())
            text = re.sub(r"(for|_interval|_wait): \d+[sm]\b", r"\1: 1s", text)
            (folder / path.name).write_text(text)
        commands = [
            [prometheus, "--storage.tsdb.path=tsdb", f"--web.listen-address={self._address}"],
            [
                *installed(alertmanager),
                "--storage.path=silences",
                f"--web.listen-address={manager}",
            ],
        ]
        commands[0].append("--config.file=prometheus.yml")
        commands[1] += ["--config.file=alertmanager.yml", "--cluster.listen-address="]
        self._log = folder / "log"
        with self._log.open("w") as log:
            self._processes = [subprocess.Popen(c, cwd=folder, stderr=log) for c in commands]

    def api(self, path, **parameters):
        return json.loads(fetch(f"http://{self._address}/api/v1/{path}?{urlencode(parameters)}"))

    def paged(self, who, alertname, **labels):
        assert all(process.poll() is None for process in self._processes), self._log.read_text()
        wanted = labels | {"alertname": alertname}
        return any(
            alert["status"] == "firing" and wanted.items() <= alert["labels"].items()
            for path, body in self._receiver.requests
            if path == f"/{who}"
            for alert in body["alerts"]
        )

    def forget(self):
        self._receiver.requests.clear()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()
        self._receiver.__exit__()
