"""When to search for garbage: a poll that times out leaves its response in a reference cycle."""

import gc

YOUNG_BYTES = 16 * 2**20  # of input between two searches among the new objects
OLD_BYTES = 128 * 2**20


class Garbage:
    """An estimate of it. A search among all objects holds up a thousand streams for 0.2 s."""

    def __init__(self) -> None:
        self._young = self._old = self._largest = 0

    def add(self, polled_bytes: int) -> None:
        self._young += polled_bytes
        self._largest = max(self._largest, polled_bytes)

    def collect(self, pressed: bool) -> None:
        """If it is due. While the loop is `pressed`, twice as much may gather."""
        if self._young > YOUNG_BYTES * (1 + pressed):
            self._old += self._largest  # The response that is on its way survives.
            self._young = self._largest = 0
            if self._old > OLD_BYTES * (1 + pressed):
                self._old = 0
                gc.collect()
            else:
                gc.collect(1)
