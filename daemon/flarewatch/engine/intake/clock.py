"""Which time stamps to accept. The engine has no wall clock, so only other events can tell."""

import numpy as np
from msgspec import Struct, field

from csea.arrays import Floats, Integers, Mask
from flarewatch.data.messages import EARLIEST_TIME, LATEST_TIME, Events, joined
from flarewatch.engine.intake.dropped import Dropped

NEAR_JUMP = 60.0
"""An event further ahead than this many seconds waits for the next, lest it make others late."""

FAR_JUMP = 3600.0
"""Further ahead than this, it needs company within this time, and most of `WITNESSES` events."""

WITNESSES = 16
MAX_REMEMBERED_IDS = 5_000_000


class Clock(Struct):
    """
    Attributes:
        now: The newest time that was believed.
        held: An event far ahead of `now` and those after it, until it is known what to make of it.
    """

    now: float | None = None
    held: Events | None = None

    def accept(self, events: Events, dropped: Dropped) -> Events:
        """Pass on the events whose times are credible, in their order of arrival."""
        possible = (events.time >= EARLIEST_TIME) & (events.time < LATEST_TIME)
        if not possible.all():
            dropped.add("impossible time", np.count_nonzero(~possible))
            events = events[possible]
        if self.held is not None:
            events, self.held = joined(self.held, events), None
        return self._judge(events, dropped, patient=True)

    def release(self, dropped: Dropped, final: bool) -> Events | None:
        """No more witnesses are coming: for now or, if `final`, at all."""
        events = self.held
        if events is None or (not final and len(events) == 1 and self._is_far(events.time[0])):
            return None
        self.held = None
        return self._judge(events, dropped, patient=False)

    def _is_far(self, time: float) -> bool:
        return self.now is None or time - self.now > FAR_JUMP

    def _judge(self, events: Events, dropped: Dropped, patient: bool) -> Events:
        time = events.time
        faults: list[int] = []
        leaps = (np.flatnonzero(np.diff(time) > NEAR_JUMP) + 1).tolist()
        suspects = [*reversed(leaps), 0]  # a stack, earliest on top
        believed_to, end = 0, len(time)
        while suspects and (i := suspects.pop()) < end:
            if i < believed_to:
                continue
            self._advance(time[believed_to:i])
            believed_to = i
            if self.now is not None and time[i] - self.now <= NEAR_JUMP:
                continue
            needed = WITNESSES if self._is_far(time[i]) else 1
            witnesses = time[i + 1 : i + 1 + needed] - time[i]
            if patient and len(witnesses) < needed:
                self.held, end = events[i:], i
                break
            contradicted = (witnesses < -NEAR_JUMP / 2).sum() * 2 > len(witnesses)
            alone = needed > 1 and not (np.abs(witnesses) <= FAR_JUMP).any()
            if contradicted or alone:
                faults.append(i)
                believed_to = i + 1
                suspects.append(i + 1)
        self._advance(time[believed_to:end])
        if not faults:
            return events[:end]
        dropped.add("clock fault", len(faults))
        return events[np.delete(np.arange(end), faults)]

    def _advance(self, times: Floats) -> None:
        if len(times):
            self.now = max(self.now or 0.0, float(times.max()))


class RecentIds(Struct):
    """The identifiers of events that could still be sent again."""

    ids: Integers = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    times: Floats = field(default_factory=lambda: np.zeros(0))

    def repeats(self, ids: Integers, times: Floats, within: float) -> Mask:
        """Which of these events have come before, at a time no more than `within` away."""
        known = len(self.ids)
        self.ids = ids = np.concatenate([self.ids, ids])
        self.times = times = np.concatenate([self.times, times])
        repeated = np.zeros(len(ids), dtype=bool)
        if not (ids[1:] > ids[:-1]).all():
            order = np.argsort(ids, kind="stable")
            same = (np.diff(ids[order]) == 0) & (np.abs(np.diff(times[order])) <= within)
            repeated[order[1:][same]] = True
        return (repeated & (ids >= 0))[known:]

    def forget_before(self, time: float) -> None:
        if len(self.times) and self.times[0] < time:
            recent = self.times >= time
            self.ids, self.times = self.ids[recent], self.times[recent]
