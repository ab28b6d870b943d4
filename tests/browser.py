"""Headless Chromium, driven over the pipes of its DevTools protocol."""

import base64
import json
import os
import socket
import subprocess

QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --no-proxy-server --remote-debugging-pipe"
)


class Browser:
    """One tab."""

    def __init__(self, chromium, folder):
        options = [*QUIET.split(), f"--user-data-dir={folder}"]
        options += ["--no-sandbox"] * (os.geteuid() == 0)  # root cannot start it otherwise
        self._pipe, theirs = socket.socketpair()
        self._pipe.settimeout(120)
        with theirs:
            command = ["sh", "-c", 'exec "$@" 3<&0 4<&0 </dev/null', "-", chromium, *options]
            self._process = subprocess.Popen(command, stdin=theirs, stderr=subprocess.DEVNULL)
        self._unread, self._calls, self._session = b"", 0, {}
        tab = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", flatten=True, **tab)

    def _call(self, method, **parameters):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": parameters} | self._session
        self._pipe.sendall(json.dumps(request).encode() + b"\0")
        while True:
            while b"\0" not in self._unread:
                self._unread += (received := self._pipe.recv(2**20))
                assert received, "Chromium has ended"
            message, _, self._unread = self._unread.partition(b"\0")
            if (answer := json.loads(message)).get("id") == self._calls:
                return answer.get("result", {})

    def open(self, url):
        self._call("Page.navigate", url=url)

    def value(self, script):
        return self._call("Runtime.evaluate", expression=script).get("result", {}).get("value")

    @property
    def text(self):
        return self.value("document.body?.innerText") or ""

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
        self._call("Emulation.setDeviceMetricsOverride", **size)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self._call("Page.captureScreenshot")["data"]))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()
        self._pipe.close()
