"""Making pages in a process of low priority, since drawing would hold up the engine's thread."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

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
                pickle.dump((path, statuses), process.stdin)
                process.stdin.flush()
                answer = pickle.load(process.stdout)
            except (OSError, EOFError, ValueError, pickle.PickleError) as error:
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
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while request := pickle.load(sys.stdin.buffer):
            try:
                pickle.dump(pages.get(*request), answers)
            except InputError as error:
                pickle.dump(str(error), answers)
            answers.flush()
