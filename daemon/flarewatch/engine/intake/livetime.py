"""Whether a slice was live. Cosmic rays never stop, so time without them was not observed."""

import math
from enum import Enum

from msgspec import Struct, field

from flarewatch.data.messages import IMPLAUSIBLE_MEDIAN_ENERGY
from flarewatch.engine.intake.observation import LONGEST_SILENCE, Observation
from flarewatch.engine.intake.rates import IMPOSSIBLE, LONGEST_LULL, SUSPICIOUS, EventRate
from flarewatch.engine.intake.sequence import EventSequence
from flarewatch.engine.intake.slices import OFF, ON, OpenSlice
from flarewatch.engine.intake.watermark import LONGEST_WAIT, Delays

SHORTEST_PAUSE = 20.0
"""Seconds added to the longest lull where no background sets it: a source can fade abruptly."""

WAIT_FOR_FIRST_OFF = 90.0
"""Seconds for which a new stream waits to learn whether it has OFF events at all."""

NEW_SKY = 2.0  # by which the zenith angle and the moon may have lowered the rates
SHORTEST_STALL = 5.0  # s
FEW_EVENTS = 3  # too few to show the unit of the energies
KNOWN_RATE = 10  # events
ENERGY_MEMORY = 20  # events


class Verdict(Enum):
    """What becomes of a slice. The values of those that are not live give the cause."""

    LIVE = "live"
    WAIT = "wait"
    NO_EVENTS = "no events came"
    NO_ON = "the ON events are missing"
    NO_OFF = "the OFF events are missing"
    GEV = f"most energies are above {IMPLAUSIBLE_MEDIAN_ENERGY:.0f} TeV, and probably in GeV"


DROP_REASONS = {
    Verdict.NO_EVENTS: "no live time",
    Verdict.NO_ON: "no ON events beside them",
    Verdict.NO_OFF: "no OFF events beside them",
    Verdict.GEV: "energy in GeV",
}


class Candidate(Struct):
    """A slice whose time has passed.

    Attributes:
        piece: None if it has no events.
        now: The time that the sequence has reached, by events or by silence.
        final: No more events will come for it.
    """

    sequence: EventSequence
    observation: Observation
    piece: OpenSlice | None
    start: float
    stop: float
    alpha: float
    now: float
    final: bool


class LiveTime(Struct):
    """What one stream's recent events say about its lulls and its energies.

    Attributes:
        rates: Of the ON and of the OFF events. Events with directions count as OFF.
        has_off: Whether any OFF event has come.
        first_event: The time of the stream's first event.
        latest: That of the latest ON and OFF event that was judged.
        alpha: That with which the OFF rate holds.
        energies, implausible: The latest events, and those that look like GeV; both fade.
    """

    rates: list[EventRate] = field(default_factory=lambda: [EventRate(), EventRate()])
    has_off: bool = False
    first_event: float = math.inf
    latest: list[float] = field(default_factory=lambda: [0.0, 0.0])
    alpha: float = 0.0
    energies: float = 0.0
    implausible: float = 0.0

    @property
    def rate_known(self) -> bool:
        return max(rate.events for rate in self.rates) >= KNOWN_RATE

    def longest_lull(self, nats: float = IMPOSSIBLE) -> float:
        """Of all events together."""
        if self.rates[OFF].events:
            return self.rates[OFF].longest_lull(nats)
        return min(SHORTEST_PAUSE + self.rates[ON].longest_lull(nats), LONGEST_LULL)

    def resume(self, start: float, alpha: float) -> None:
        """Allow for other rates where slicing begins with other OFF regions or a new sky."""
        if abs(start - max(self.latest)) > LONGEST_SILENCE:
            for rate in self.rates:
                rate.seconds *= NEW_SKY
        self.rates[OFF].seconds *= alpha / (self.alpha or alpha)
        self.alpha = alpha
        self.latest = [t if abs(start - t) <= LONGEST_SILENCE else start for t in self.latest]

    def judge(self, slot: Candidate, delays: Delays) -> Verdict:
        sequence, piece = slot.sequence, slot.piece
        self.has_off |= not sequence.directions and sequence.newest[OFF] > -math.inf
        if piece is not None and (piece.implausible or self.implausible):
            verdict = self._judge_energies(slot, piece)
            if verdict is not Verdict.LIVE:
                return verdict
        if not (sequence.directions or self.has_off):
            return self._judge_without_off(slot)
        for region in (OFF,) if sequence.directions else (OFF, ON):
            verdict = self._judge_region(slot, region, delays)
            if verdict is not Verdict.LIVE:
                return Verdict.NO_EVENTS if piece is None and verdict in DROP_REASONS else verdict
        if piece is not None and not sequence.directions and self._off_falls_short(slot, piece):
            return Verdict.NO_OFF
        return Verdict.LIVE

    def update(self, slot: Candidate) -> None:
        """Take a slice that has been judged, live or not."""
        if (piece := slot.piece) is None:
            return
        for region, n in enumerate(piece.seen):
            if n:
                first, last = piece.first[region], piece.last[region]
                before = slot.sequence.handed[region]
                if (
                    slot.observation.run is None
                    and 0 < first - self.latest[region] < LONGEST_SILENCE
                ):
                    before = self.latest[region]  # Ticks may have ended a sequence in this lull.
                lull = slot.observation.good_seconds(before, first)
                if region == OFF:  # An outage says nothing of the background; a source can fade.
                    lull = min(lull, self.rates[OFF].longest_lull())
                self.rates[region].update(n, max(lull, 0), last - first)
                slot.sequence.handed[region] = self.latest[region] = last
        self.energies += sum(piece.seen)
        fading = min(ENERGY_MEMORY / max(self.energies, 1), 1)
        self.energies *= fading
        self.implausible = (self.implausible + piece.implausible) * fading
        if self.implausible < 0.1:
            self.implausible = 0.0

    def observed_part(self, slot: Candidate, piece: OpenSlice) -> tuple[float, float]:
        """A live slice, without the part that belongs to a stall before or after it."""
        sequence, start, stop = slot.sequence, slot.start, slot.stop
        rate = self.rates[ON].expected(1) + self.rates[OFF].expected(1)
        first, last, before = min(piece.first), max(piece.last), max(sequence.handed)
        if before < first - SHORTEST_STALL and self._is_stall(slot, before, first) and rate:
            start = max(start, first - 1 / rate)
        if stop not in sequence.open and rate:
            after = min(sequence.next_event(ON, stop), sequence.next_event(OFF, stop))
            if after < math.inf and self._is_stall(slot, last, after):
                stop = min(stop, last + 1 / rate)
        return start, stop

    def _is_stall(self, slot: Candidate, start: float, stop: float) -> bool:
        longest = self._longest_lull(slot, OFF if self.has_off or slot.sequence.directions else ON)
        return slot.observation.good_seconds(start, stop) > max(longest, SHORTEST_STALL)

    def _longest_lull(self, slot: Candidate, region: int, nats: float = IMPOSSIBLE) -> float:
        rate = self.rates[region]
        if rate.events < KNOWN_RATE:  # Then the slices that are still open know more.
            ahead = [piece for piece in slot.sequence.open.values() if piece.seen[region]]
            span = slot.sequence.newest[region] - min((p.first[region] for p in ahead), default=0)
            n = sum(p.seen[region] if p.last[region] > p.first[region] else 1 for p in ahead)
            if n > 1:
                rate = EventRate(rate.events + n - 1, rate.seconds + span)
        longest = rate.longest_lull(nats)
        if region == OFF:
            return longest
        if not self.has_off:
            return min(SHORTEST_PAUSE + longest, LONGEST_LULL)
        # A source can fade, but the ON region keeps its background.
        return max(longest, self._longest_lull(slot, OFF, nats) / slot.alpha)

    def _judge_region(self, slot: Candidate, region: int, delays: Delays | None) -> Verdict:
        sequence, good_seconds = slot.sequence, slot.observation.good_seconds
        newest = sequence.newest[region]
        if newest < slot.stop and not slot.final and slot.now - slot.stop < LONGEST_WAIT:
            # Only the other region's events can show that this one's are behind.
            lull = good_seconds(max(newest, sequence.handed[region]), sequence.front)
            if delays is not None and delays.still_due(region, slot.now - slot.stop):
                return Verdict.WAIT
            if lull > self._longest_lull(slot, region, SUSPICIOUS):
                return Verdict.WAIT
        if slot.piece is not None and slot.piece.seen[region]:
            return Verdict.LIVE
        if (end := sequence.next_event(region, slot.stop)) == math.inf:
            # Where all events end within the slice, neither region has gone on without the other.
            end = slot.now if slot.piece is None else min(slot.now, sequence.front)
        lull = good_seconds(sequence.handed[region], end)
        if lull > self._longest_lull(slot, region):
            return Verdict.NO_OFF if region == OFF else Verdict.NO_ON
        return Verdict.LIVE

    def _judge_without_off(self, slot: Candidate) -> Verdict:
        """For a stream that has had no OFF event yet."""
        if slot.piece is None and self._judge_region(slot, ON, None) is not Verdict.LIVE:
            return Verdict.NO_EVENTS
        self.first_event = min(self.first_event, slot.start)
        if slot.observation.alpha is not None:  # which promises them
            given_up = slot.final or slot.now - slot.stop >= LONGEST_WAIT
            return Verdict.NO_OFF if given_up else Verdict.WAIT
        new = slot.now - self.first_event < WAIT_FOR_FIRST_OFF
        return Verdict.WAIT if new and not slot.final else Verdict.LIVE

    def _off_falls_short(self, slot: Candidate, piece: OpenSlice) -> bool:
        """Have OFF events been lost within the slice, while the ON events went on?"""
        seconds = slot.observation.good_seconds(min(piece.first), max(piece.last))
        if seconds <= 0 or not self.rates[OFF].falls_short(piece.seen[OFF], seconds):
            return False
        share = piece.seen[OFF] / self.rates[OFF].expected(seconds)
        in_step = share * self.rates[ON].expected(seconds)
        return piece.seen[ON] > in_step + 3 * math.sqrt(in_step + 1)

    def _judge_energies(self, slot: Candidate, piece: OpenSlice) -> Verdict:
        """Only a majority of the events can show a wrong unit, so a few wait for more."""
        total = self.energies + sum(piece.seen)
        if 2 * (self.implausible + piece.implausible) > total >= FEW_EVENTS + sum(piece.seen):
            return Verdict.GEV
        if not piece.implausible:
            return Verdict.LIVE
        high = sum(later.implausible for later in slot.sequence.open.values())
        if 2 * high <= slot.sequence.n_open:
            return Verdict.LIVE
        if high > FEW_EVENTS or (slot.final and high > 1):
            self.energies = self.implausible = 2 * FEW_EVENTS  # The earlier events no longer count.
            return Verdict.GEV
        return Verdict.LIVE if slot.final else Verdict.WAIT
