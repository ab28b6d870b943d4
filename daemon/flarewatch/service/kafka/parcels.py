"""Decoded messages, each with the Kafka records that it came from."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Integers
from flarewatch.data.messages import Events, StreamKey
from flarewatch.engine import MAX_NAME_LENGTH
from flarewatch.service.kafka import wire
from flarewatch.service.kafka.client import KafkaRecord

MAX_DAYS_AHEAD = 30

LONG_NAME = f"a name has over {MAX_NAME_LENGTH} characters. Shorten it."
FROM_THE_FUTURE = (
    f"a time lies over {MAX_DAYS_AHEAD} days after the message was sent; any other events in it "
    "were used. Check the clock, and that times are Unix seconds."
)


class Parcel(NamedTuple):
    """One message for the engine; `origins` holds the place of each event's record."""

    content: Events | wire.AnyControl
    origins: Integers

    @property
    def times(self) -> Floats:
        """One for each of the origins."""
        match content := self.content:
            case Events():
                return content.time
            case wire.RunStart():
                return np.array([content.start])
            case wire.RunStop() | wire.BadData():
                return np.array([content.stop])
        return np.zeros(1)

    @property
    def concerns_a_field(self) -> bool:
        if isinstance(self.content, wire.RunStart):
            return self.content.pointing_ra is not None
        return isinstance(self.content, Events) and self.content.ra is not None


class Stretch:
    """Consecutive records, decoded.

    Attributes:
        refusals: Why the records at these places cannot be used.
    """

    def __init__(self, records: Sequence[KafkaRecord]) -> None:
        self.records = records
        self.parcels: list[Parcel] = []
        self.refusals: dict[int, str] = {}
        # The engine has no clock. Only the record's own time stamp shows that a camera's has run
        # ahead, and it shows that alike whenever the record is read.
        sent = np.array([record.timestamp for record in records]) / 1000
        self._latest = np.where(sent > 0, sent + MAX_DAYS_AHEAD * 86400, np.inf)

    @property
    def stop(self) -> int:
        """The offset after its last record."""
        return self.records[-1].offset + 1

    def add(self, parcel: Parcel) -> None:
        """Keep what can be used of it, and refuse the rest."""
        content, origins = parcel
        if is_too_long(content.stream):
            self.refusals |= dict.fromkeys(origins.tolist(), LONG_NAME)
        elif not (ahead := parcel.times > self._latest[origins]).any():
            self.parcels.append(parcel)
        else:
            self.refusals |= dict.fromkeys(origins[ahead].tolist(), FROM_THE_FUTURE)
            if isinstance(content, Events) and not ahead.all():
                self.parcels.append(Parcel(content[~ahead], origins[~ahead]))


def is_too_long(stream: StreamKey) -> bool:
    return max(map(len, stream)) > MAX_NAME_LENGTH


def in_order(parcels: list[Parcel]) -> list[Parcel]:
    """The parcels in the order of their records, cut wherever another comes between."""
    if len(parcels) == 1:
        return parcels
    # One for each parcel and record; those of one record go by their time.
    pieces: list[tuple[int, float, int, list[int]]] = []
    for number, parcel in enumerate(parcels):
        places, starts, counts = np.unique(parcel.origins, return_index=True, return_counts=True)
        times = np.nan_to_num(parcel.times[starts])
        rows = np.column_stack([starts, starts + counts]).tolist()
        pieces += zip(places.tolist(), times.tolist(), [number] * len(rows), rows, strict=True)
    ordered = []
    for number, group in groupby(sorted(pieces), key=lambda piece: piece[2]):
        (content, origins), spans = parcels[number], [piece[3] for piece in group]
        part = slice(spans[0][0], spans[-1][1])
        content = content[part] if isinstance(content, Events) else content
        ordered.append(Parcel(content, origins[part]))
    return ordered
