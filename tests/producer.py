"""A simulated producer that can go wrong: events and run messages, each with its arrival time."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from flarewatch.data.messages import BadData, EndOfInput, Events, RunStart, RunStop, Tick, joined
from flarewatch.data.records import Alert
from flarewatch.engine import Engine
from flarewatch.simulation import response
from nights import STREAM, T0, plain_events, settings

RUN, PAUSE, ONSET = 600.0, 20.0, 1500.0
IDLE_AFTER = 10.0
NEAR_THE_CRAB = 83.6, 22.5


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
        """(arrival, message): the events of a few seconds together, and ticks in the silences."""
        order = np.argsort(self.sent, kind="stable")
        events, sent = self.events[order], self.sent[order]
        control = [at for at, _ in self.control]
        edges = np.union1d(np.flatnonzero(np.diff(sent // 4)) + 1, sent.searchsorted(control))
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
                at % 20 < 4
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


def wild_messages(rng):
    """Stretches of events and run messages, at times that mostly follow each other."""
    now, rate, share = T0, 10 ** rng.uniform(-1.7, 0.7), rng.choice([0.3, 0.3, 1])
    sent, number, with_ids, directions = [], 0, rng.random() < 0.5, rng.random() < 0.3
    with_area = rng.random() < 0.3
    for _ in range(30):
        wrong = rng.choice([-1, 1]) * 10 ** rng.uniform(0, 5.5) * (rng.random() < 0.25)
        match rng.choice(["events"] * 6 + ["start", "stop", "tick", "pause", "again", "bad"]):
            case "events":
                length = 10 ** rng.uniform(0, 2.5)
                time = np.sort(rng.uniform(now, now + length, rng.poisson(rate * length))) + wrong
                time += rng.normal(0, rng.choice([0, 0, 3, 20]), len(time))
                on = rng.random(len(time)) < rng.choice([share] * 6 + [0, 1])
                energy = rng.choice([1] * 20 + [1000]) * 0.3 * (1 + rng.pareto(1.7, len(time)))
                ids = sum(map(len, sent)) + np.arange(len(time)) if with_ids else None
                sent.append(Events(STREAM, time, on, energy, event_id=ids))
                if directions:
                    ra, dec = rng.normal(NEAR_THE_CRAB, 1.0, (len(time), 2)).T
                    sent[-1] = replace(sent[-1], ra=ra, dec=dec)
                yield sent[-1]
                now += length
            case "start":
                number += rng.choice([1, 1, 1, 0, -1])
                gaps = ((now + 20, now + 50),) * (rng.random() < 0.2)
                unusable = "a test" if rng.random() < 0.1 else None
                alpha = 0.2 if rng.random() < 0.5 else None
                start = RunStart(STREAM, int(number), float(now + wrong), 1, alpha, None, gaps)
                if directions and rng.random() < 0.8:
                    start = replace(
                        start, pointing_ra=NEAR_THE_CRAB[0], pointing_dec=NEAR_THE_CRAB[1]
                    )
                elif not directions and with_area:
                    start = replace(start, response=response(20.0))
                yield replace(start, unusable=unusable)
            case "stop":
                yield RunStop(STREAM, int(number), float(now + wrong))
            case "bad":
                yield BadData(STREAM, now - 20, float(now + abs(wrong)), "a test")
            case "tick":
                yield Tick(STREAM, 10 ** rng.uniform(1, 4))
            case "pause":
                now += 10 ** rng.uniform(0, 4.7)
            case "again" if sent:
                yield sent[rng.integers(len(sent))]
    yield EndOfInput(STREAM)
