"""Making pages in a process of low priority, since drawing would hold up the engine's thread."""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import msgspec

from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import Status

PATIENCE = 120.0  # seconds for one page
NICENESS = 5


class PageWorker:
    """Starts its process at the first request, and a new one if that has died or hangs."""

    def __init__(self, output: Path) -> None:
        self._output = output
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def get(self, path: str, statuses: Mapping[StreamKey, Status]) -> tuple[bytes, str] | None:
        """The content and its type; None if there is no such page."""
        with self._lock:
            if self._process is None:
                command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()"]
                self._process = subprocess.Popen(
                    [*command, self._output], stdin=subprocess.PIPE, stdout=subprocess.PIPE
                )
            process = self._process
            assert process.stdin is not None and process.stdout is not None
            deadline = threading.Timer(PATIENCE, process.kill)
            deadline.daemon = True
            deadline.start()
            try:
                _send(process.stdin, (path, dict(statuses)))
                answer = _receive(process.stdout, tuple[bytes, str] | str | None)
            except (OSError, ValueError, msgspec.DecodeError) as error:
                self.close()
                raise InputError("its process ended; the log may say why.") from error
            finally:
                deadline.cancel()
        if isinstance(answer, str):
            raise InputError(answer)
        return answer

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()


def main() -> None:
    """Answer the daemon's requests until it closes the pipe."""
    with suppress(OSError):  # systemd's filter may forbid it
        os.nice(NICENESS)
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    from flarewatch.report.live import LivePages

    pages = LivePages(Path(sys.argv[1]))
    with suppress(msgspec.DecodeError, BrokenPipeError, KeyboardInterrupt):
        while request := _receive(sys.stdin.buffer, tuple[str, dict[StreamKey, Status]]):
            try:
                _send(answers, pages.get(*request))
            except InputError as error:
                _send(answers, str(error))


def _send(pipe: IO[bytes], value: object) -> None:
    packed = msgspec.msgpack.encode(value)
    pipe.write(len(packed).to_bytes(8) + packed)
    pipe.flush()


def _receive(pipe: IO[bytes], kind: Any) -> Any:
    """Raises `DecodeError` once the other side has gone."""
    return msgspec.msgpack.decode(pipe.read(int.from_bytes(pipe.read(8))), type=kind)
