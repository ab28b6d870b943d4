"""The latest events, by which one that is sent again is known."""

import math

import numpy as np
from msgspec import Struct, field

from csea.arrays import Floats, Integers, Mask
from flarewatch.data.messages import Events
from flarewatch.engine.intake.loops import disorder, thin_out

REMEMBERED = 512
"""At least so many events are kept, which on a faint stream reach back for hours."""

LOOKED_BACK = 50_000
"""The most that are kept for the sake of late ones. They all go into each snapshot."""

MAX_REMEMBERED = 5_000_000


def event_keys(events: Events) -> Integers:
    """Each event's id or, as a negative number, a hash of its time, region and first value."""
    ids = events.event_id
    if ids is not None and ids[ids.argmin()] >= 0:
        return ids.astype(np.int64)
    value = next(iter(events.features.values()), None) if events.energy is None else events.energy
    keys = _bits(events.time) * 0x5851F42D4C957F2D + events.on
    if value is not None:
        keys += _bits(value)
    keys |= np.iinfo(np.int64).min
    return keys if ids is None else np.where(ids < 0, keys, ids)


def _bits(values: Floats) -> Integers:
    return values.astype(np.float64, copy=False).view(np.int64)


class RecentEvents(Struct):
    """Events in their order of arrival, as lists of arrays that are joined only when needed.

    Attributes:
        bins: Where each was counted; see `Scored.bin`.
        newest, highest_key: Bounds that spare most batches the search for repeats.
    """

    times: list[Floats] = field(default_factory=lambda: [np.zeros(0)])
    keys: list[Integers] = field(default_factory=lambda: [np.zeros(0, dtype=np.int64)])
    bins: list[Integers] = field(default_factory=lambda: [np.zeros(0, dtype=np.int16)])
    size: int = 0
    trim_at: int = 2 * REMEMBERED
    newest: float = 0.0
    highest_key: int = -1

    def all_new(self, times: Floats, keys: Integers) -> bool:
        """A quick sufficient test, for a batch in time order."""
        if times.item(0) < self.newest:
            return False
        if keys.item(0) > self.highest_key and not any(disorder(keys)):
            return True
        return bool(keys.max() < 0)

    def repeated(self, times: Floats, keys: Integers, within: float) -> Mask:
        """Which of these events have come before, at a time no more than `within` away.

        Without ids, only an event out of order can be one: coarse values may be equal by chance.
        """
        known_times, known_keys, _ = self.joined()
        near = (known_times >= times.min() - within) & (known_times <= times.max() + within)
        all_times = np.concatenate([known_times[near], times])
        all_keys = np.concatenate([known_keys[near], keys])
        order = np.argsort(all_keys, kind="stable")
        same = (np.diff(all_keys[order]) == 0) & (np.abs(np.diff(all_times[order])) <= within)
        again = np.zeros(len(order), dtype=bool)
        again[order[1:][same]] = True
        out_of_order = times < np.maximum(np.maximum.accumulate(times), self.newest)
        return again[-len(times) :] & ((keys >= 0) | out_of_order)

    def add(self, times: Floats, keys: Integers, bins: Integers, in_order: bool) -> None:
        """`in_order` promises that the last event has the latest time and the highest id."""
        self.times.append(times)
        self.keys.append(keys)
        self.bins.append(bins)
        self.size += len(times)
        self.newest = max(self.newest, times.item(-1 if in_order else times.argmax()))
        self.highest_key = max(self.highest_key, keys.item(-1 if in_order else keys.argmax()))

    def joined(self) -> tuple[Floats, Integers, Integers]:
        if len(self.times) > 1:
            self.times, self.keys = [np.concatenate(self.times)], [np.concatenate(self.keys)]
            self.bins = [np.concatenate(self.bins, dtype=np.int16)]
        return self.times[0], self.keys[0], self.bins[0]

    def trim(self, start: float, stop: float, all_from: float) -> list[tuple[float, float]]:
        """Forget the older events, and return the spans of their times.

        The latest stay, as do those with ids from `start` to `stop`, and any from `all_from` on.
        """
        times, keys, _ = self.joined()
        keep = (keys >= 0) & (times >= start) & (times < stop)
        if all_from < math.inf:
            keep[-LOOKED_BACK:] |= times[-LOOKED_BACK:] >= all_from
        keep[-REMEMBERED:] = True
        forgotten = self.keep(keep, stop)
        self.trim_at = self.size + max(REMEMBERED, self.size // 4)
        return forgotten

    def keep(self, rows: Mask, split: float = math.inf) -> list[tuple[float, float]]:
        """Returns the spans of the other events, before `split` and from then on."""
        times, keys, bins = self.joined()
        size, self.newest, self.highest_key, *spans = thin_out(times, keys, bins, rows, split)
        # Copies, so that the room of the others is freed.
        self.times, self.keys = [times[:size].copy()], [keys[:size].copy()]
        self.bins, self.size = [bins[:size].copy()], size
        return [(first, last) for first, last in spans if first <= last]
