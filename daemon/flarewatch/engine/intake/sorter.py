"""Sorting events into open slices.

Only an event that leaves the current stretch of a few seconds can change anything but counts. The
events up to the next such one are counted together, and so batching cannot change a result.
"""

import math

import numpy as np
from msgspec import Struct, field

from flarewatch.data.messages import Events
from flarewatch.engine.intake.batch import Batch, placeable
from flarewatch.engine.intake.coverage import Interval
from flarewatch.engine.intake.loops import end_of_stretch
from flarewatch.engine.intake.selection import CUTS, REPEATED, Scored
from flarewatch.engine.intake.sequence import NEAR, EventSequence
from flarewatch.engine.intake.sequences import Sequences
from flarewatch.engine.intake.slicer import Slicer
from flarewatch.engine.intake.slices import OFF, ON, OpenSlice
from flarewatch.engine.intake.watermark import LONGEST_WAIT

TICK_SPACING = 1.3  # the most by which a silence exceeds the last tick's
MARKER_MISSED = 5.0  # seconds after which an event that has not come again will not


class Sorter(Struct):
    """It finds each event's sequence, or the live time that the event is late for.

    Attributes:
        idle: The silence that the latest tick reported, until an event comes.
        previous: The time of the latest event.
        unmatched_since: From when the latest events, which fell into live time, have been looked
            through for its markers.
    """

    sequences: Sequences = field(default_factory=Sequences)
    idle: float = 0.0
    previous: float = 0.0
    unmatched_since: float = 0.0

    @property
    def slicer(self) -> Slicer:
        return self.sequences.slicer

    def update(self, events: Events, keep_events: bool) -> None:
        slicer = self.slicer
        for reason, count in events.dropped.items():
            slicer.dropped.add(reason, count)
        events = placeable(events, slicer.dropped)
        if not len(events):
            return
        idle, self.idle = self.idle, 0.0
        if idle:
            # Event time has advanced less than the wall clock: these events were held back.
            ahead = float(events.time[0]) - (self.sequences.now or math.inf)
            if -NEAR < ahead < idle - slicer.context.analysis.windows.lateness:
                slicer.delays.note_silence(idle)
        batch, row = Batch(events, self.sequences.recent, slicer.context, keep_events), 0
        while row < len(batch.time):
            time = batch.time.item(row)
            if (interval := slicer.coverage.at(time)) is None:
                row = self._take_timely(batch, row, time, 0.0 if row else idle)
            else:
                row = self._take_late(batch, row, time, interval)

    def _take_timely(self, batch: Batch, row: int, time: float, idle: float) -> int:
        """Count the events from `row` on that need no further decision. Returns the next row."""
        sequences, slicer = self.sequences, self.slicer
        sequence = sequences.find(time)
        if sequence is None:
            conditions = batch.conditions(slicer.observations.conditions_at(time))
            sequence = sequences.begin(time, conditions, batch.directions)
            # A jump is true if the wall clock has made it too. Ticks tell that only roughly.
            ahead = time - (sequences.now or math.inf)
            if NEAR < ahead < TICK_SPACING * idle and not sequences.observation(sequence).borrows:
                sequence = sequences.confirm(sequence)
        if sequence.alone_since == math.inf:
            sequence.alone_since = time
        if time >= sequence.due:
            region = ON if batch.events.on[row] and not batch.directions else OFF
            sequence = sequences.advance(sequence, region, time)
        stop = min(sequence.due, sequences.end_of(sequence))
        end = end_of_stretch(batch.time, row, float(sequence.sliced_until), float(stop))
        observation = sequences.observation(sequence)
        scored = batch.scored(sequence.conditions, sequence.directions, observation)
        self._count(batch, scored, row, end, sequence, sequence.open)
        if sequence.confirmed:
            sequence.overtaken, sequences.now = 0.0, sequence.front
        self.previous = self.unmatched_since = batch.time.item(end - 1)
        return end

    def _take_late(self, batch: Batch, row: int, time: float, interval: Interval) -> int:
        """Likewise for events in time that has been handed on. They count if they are new."""
        sequences, slicer = self.sequences, self.slicer
        if abs(time - self.previous) > NEAR:
            self.unmatched_since = time
        slicer.delays.note_late((sequences.now or math.inf) - slicer.grid.start(time))
        marker = slicer.coverage.marker_after(self.unmatched_since, interval)
        forgotten = slicer.grid.start(time) <= interval.forgotten_until
        if forgotten and time > marker + MARKER_MISSED:
            slicer.coverage.reopen(interval, max(slicer.grid.start(time), interval.start))
            return row
        # Slice by slice, since being remembered and passing a marker depend on the time.
        start = max(slicer.grid.start(time), interval.start)
        stop = min(slicer.grid.stop(time), interval.stop)
        if time <= marker + MARKER_MISSED:
            stop = min(stop, math.nextafter(marker + MARKER_MISSED, math.inf))
        end = end_of_stretch(batch.time, row, float(start), float(stop))
        if (batch.time[row:end] == marker).any():
            self.unmatched_since = marker
        self.previous = batch.time.item(end - 1)

        observation = slicer.observations.for_late_events_at(time)
        conditions = slicer.conditions
        if forgotten or conditions is None:
            slicer.dropped.add("late", end - row)
        else:
            ahead = [
                s for s in sequences.open if s.confirmed and 0 <= s.front - time < LONGEST_WAIT
            ]
            scored = batch.scored(conditions, slicer.directions, observation)
            self._count(batch, scored, row, end, ahead[-1] if ahead else None, sequences.late)
        return end

    def _count(
        self,
        batch: Batch,
        scored: Scored | None,
        row: int,
        end: int,
        sequence: EventSequence | None,
        slices: dict[int, OpenSlice],
    ) -> None:
        """Add the new ones among these events to `slices`, whose keys are their starts."""
        slicer, recent = self.sequences.slicer, self.sequences.recent
        if scored is None:
            slicer.dropped.add("not like the stream's other events", end - row)
            return
        time, keys, bins = batch.time[row:end], batch.keys[row:end], scored.bin[row:end]
        if not batch.all_new:
            again = recent.repeated(time, keys, slicer.context.analysis.windows.lateness)
            slicer.dropped.add("repeated", np.count_nonzero(again))
            if again.all():
                return
            bins[again] = REPEATED
            time, keys, bins = time[~again], keys[~again], bins[~again]
        recent.add(time, keys, bins, batch.all_new)
        following = time.item(0 if batch.in_order else time.argmin())
        if sequence is not None and not (batch.in_order and following >= max(sequence.newest)):
            slicer.delays.update(time, bins < scored.n_cells + len(CUTS), sequence.newest)
        grid = slicer.grid_of(sequence) if sequence and slices is sequence.open else slicer.grid
        while following < math.inf:
            start, stop = grid.span(following)
            piece = slices.get(start) or slices.setdefault(
                start, OpenSlice.empty(scored.conditions)
            )
            following = piece.add(batch.time, scored, row, end, start, stop)
            if sequence is not None:
                on, off = sequence.newest
                sequence.newest = [max(on, piece.last[ON]), max(off, piece.last[OFF])]
