"""Telling streams apart, however their names are spelled."""

import unicodedata
from collections import Counter
from collections.abc import Hashable

from flarewatch.data.messages import StreamKey
from flarewatch.data.names import plain_name


class Streams:
    """Numbers the streams as they turn up.

    "Mrk 421" and "mrk421" are one stream, under the commoner spelling. With `exact`, they are
    two, as they must be where no batch knows of the others.
    """

    def __init__(self, exact: bool = False) -> None:
        self.keys: list[StreamKey] = []
        self.settled = False  # Once events have gone out, no stream may change its name.
        self._exact = exact
        self._numbers: dict[Hashable, int] = {}
        self._seen: Counter[StreamKey] = Counter()

    def number(self, key: StreamKey, events: int = 1) -> int:
        plain = key if self._exact else tuple(map(_plain, key))
        number = self._numbers.setdefault(plain, len(self.keys))
        self._seen[key] += events
        if number == len(self.keys):
            self.keys.append(key)
        elif not self.settled:
            self.keys[number] = max(key, self.keys[number], key=lambda k: (self._seen[k], k))
        return number

    def spelling(self, key: StreamKey) -> StreamKey:
        return self.keys[self.number(key, 0)]


def _plain(name: str) -> str:
    return plain_name(unicodedata.normalize("NFKC", name)).rstrip(".")
