"""A simulated producer that can go wrong: events and run messages, each with its arrival time."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from flarewatch.data.messages import Events, RunStart, RunStop, Tick, joined
from flarewatch.data.records import Alert
from flarewatch.engine import Engine
from nights import STREAM, T0, plain_events, settings

RUN, PAUSE, ONSET = 600.0, 20.0, 1500.0
IDLE_AFTER = 10.0


@dataclass
class Producer:
    """Times are in seconds after `T0`. `sent` is when each event arrives."""

    rate: float
    events: Events
    sent: np.ndarray
    control: list = field(default_factory=list)

    @classmethod
    def night(cls, rate=1.0, background=1.0, factor=10, runs=True, seed=0, ids=True, length=1860):
        """Three runs of a source that grows `factor` times brighter in the last."""
        pieces = (ONSET, rate, 2.7), (length - ONSET, factor * rate, 2.7)
        events = plain_events(*pieces, background=background, seed=seed)
        control = []
        if runs:
            events = events[(events.time - T0) % (RUN + PAUSE) < RUN]
            for number, start in enumerate(np.arange(0, length - 1, RUN + PAUSE).tolist(), 1):
                alpha = 0.2 if background else None
                control.append((start, RunStart(STREAM, number, T0 + start, alpha=alpha)))
                control.append((start + RUN, RunStop(STREAM, number, T0 + start + RUN)))
        events = replace(events, event_id=np.arange(len(events)) if ids else None)
        return cls(rate, events, events.time - T0, control)

    def during(self, start, stop, on=None):
        rows = (self.events.time >= T0 + start) & (self.events.time < T0 + stop)
        return rows if on is None else rows & (self.events.on == on)

    def drop(self, rows):
        return replace(self, events=self.events[~rows], sent=self.sent[~rows])

    def delay(self, rows, seconds):
        return replace(self, sent=self.sent + rows * seconds)

    def hold(self, rows, until):
        return replace(self, sent=np.where(rows, until + 1e-7 * self.sent, self.sent))

    def in_batches(self, rows, period):
        return self.hold(rows, np.ceil((self.sent + 2.3) / period) * period - 2.3)

    def shift(self, rows, seconds):
        return replace(self, events=replace(self.events, time=self.events.time + rows * seconds))

    def repeat(self, rows, at):
        sent = np.concatenate([self.sent, np.full(rows.sum(), at)])
        return replace(self, events=joined(self.events, self.events[rows]), sent=sent)

    def tell(self, at, message):
        return replace(self, control=[*self.control, (at, message)])

    def without(self, kind, run):
        kept = [(at, m) for at, m in self.control if not (type(m) is kind and m.run == run)]
        return replace(self, control=kept)

    def messages(self):
        """(arrival, message): the events of each second together, and ticks in the silences."""
        order = np.argsort(self.sent, kind="stable")
        events, sent = self.events[order], self.sent[order]
        control = [at for at, _ in self.control]
        edges = np.union1d(np.flatnonzero(np.diff(sent // 2)) + 1, sent.searchsorted(control))
        edges = np.union1d(edges, [0, len(sent)]).astype(int)
        batches = [(sent[b - 1], events[a:b]) for a, b in pairwise(edges)]
        heard = None
        for at, message in sorted([*self.control, *batches], key=lambda pair: pair[0]):
            idle = IDLE_AFTER
            while heard is not None and heard + idle < at:
                yield heard + idle, Tick(STREAM, idle)
                idle += max(IDLE_AFTER, idle / 4)
            heard = at
            yield at, message

    def engine(self):
        return Engine(settings({"rate": self.rate}, windows={"length": 600, "step": 600}))

    def run(self):
        engine, outcome = self.engine(), Outcome()
        for at, message in self.messages():
            outcome.add(at, engine.process(message))
            if (
                at % 10 < 2
                and engine.streams
                and (status := engine.status(STREAM)).state == "degraded"
            ):
                outcome.reasons.add(status.reason)
        outcome.add(at, engine.finish())
        outcome.status = engine.status(STREAM)
        return outcome


@dataclass
class Outcome:
    """`alerts` has the arrival time at which each first alert went out."""

    records: list = field(default_factory=list)
    alerts: list = field(default_factory=list)
    reasons: set = field(default_factory=set)
    status: object = None

    def add(self, at, records):
        self.records += records
        self.alerts += [at for r in records if type(r) is Alert and r.type == "initial"]
