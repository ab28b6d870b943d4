"""One key for each stream, however its telescope and its source are spelled."""

from flarewatch.config.targets import ConfiguredCatalogue
from flarewatch.data.messages import StreamKey
from flarewatch.data.names import plain_name

MAX_SPELLINGS = 100_000


class StreamNames:
    """A stream keeps the key that it began with. A new one gets the catalogue's spelling."""

    def __init__(self, catalogue: ConfiguredCatalogue) -> None:
        self.catalogue = catalogue
        self._telescopes: dict[str, str] = {}
        self._keys: dict[tuple[str, str], StreamKey] = {}
        self._spellings: dict[StreamKey, StreamKey] = {}

    def identity(self, key: StreamKey) -> tuple[str, str]:
        return plain_name(key.telescope), self.catalogue.identity(key.target)

    def key_of(self, spelled: StreamKey) -> StreamKey:
        if (key := self._spellings.get(spelled)) is not None:
            return key
        identity = self.identity(spelled)
        if (key := self._keys.get(identity)) is not None:
            if len(self._spellings) < MAX_SPELLINGS:
                self._spellings[spelled] = key
            return key
        telescope = self._telescopes.get(identity[0], spelled.telescope)
        return StreamKey(telescope, self.catalogue.spelling(spelled.target))

    def add(self, key: StreamKey) -> None:
        identity = self.identity(key)
        if self._keys.setdefault(identity, key) != key:
            self._keys[identity] = key
            self._spellings.clear()
        self._telescopes.setdefault(identity[0], key.telescope)

    def remove(self, key: StreamKey) -> None:
        if self._keys.get(identity := self.identity(key)) == key:
            del self._keys[identity]
            self._spellings.clear()
