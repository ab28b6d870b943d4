"""Wrong times, wrong run messages and missing data neither blind the engine nor fool it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from flarewatch.data.messages import Events, RunStart, RunStop, joined
from nights import STREAM, T0, in_batches, run, runs
from producer import ONSET, Producer

ALL = 0, 1e9
DAYS = 3 * 86400


def old_run_again(p):
    p = p.tell(1300, RunStart(STREAM, 1, T0, alpha=0.2)).repeat(p.during(0, 600), 1300.5)
    return p.tell(1301, RunStop(STREAM, 1, T0 + 600))


def moved(p, kind, number, seconds):
    [(at, message)] = [(at, m) for at, m in p.control if type(m) is kind and m.run == number]
    name = "start" if kind is RunStart else "stop"
    message = replace(message, **{name: getattr(message, name) + seconds})
    return p.without(kind, number).tell(at, message)


# The fault, the producer's own lag, and the seconds whose events may be lost.
FAULTS = {
    "stamped 40 minutes ahead": (lambda p: p.shift(p.during(1300, 1304), 2400), 0, (1300, 1304)),
    "stamped days ahead": (lambda p: p.shift(p.during(1300, 1304), DAYS), 0, (1300, 1304)),
    "stamped a minute ahead": (lambda p: p.shift(p.during(1300, 1304), 50), 0, (0, 0)),
    "stamped ahead for long": (lambda p: p.shift(p.during(1300, 1400), DAYS), 0, (0, 0)),
    "stamped 2 minutes ahead for long": (
        lambda p: p.shift(p.during(700, 1000), 120),
        0,
        (1000, 1130),
    ),
    "ON 15 s behind": (lambda p: p.delay(p.during(*ALL, on=True), 15), 15, (0, 0)),
    "OFF 8 s behind": (lambda p: p.delay(p.during(*ALL, on=False), 8), 8, (0, 0)),
    "OFF in batches": (lambda p: p.in_batches(p.during(*ALL, on=False), 60), 60, (0, 0)),
    "sent every 20 s": (lambda p: p.in_batches(p.during(*ALL), 20), 20, (0, 0)),
    "sent every 60 s": (lambda p: p.in_batches(p.during(*ALL), 60), 60, (0, 0)),
    "OFF stop for a while": (lambda p: p.drop(p.during(902, 1402, on=False)), 0, (900, 1405)),
    "a stall": (lambda p: p.drop(p.during(802, 1102)), 0, (0, 0)),
    "five minutes come late": (lambda p: p.hold(p.during(700, 1000), 1200), 0, (0, 0)),
    "the flare comes late": (lambda p: p.hold(p.during(1400, 1700), 1800), 300, (0, 0)),
}
RUN_FAULTS = {
    "a run_start far ahead": lambda p: p.tell(1300, RunStart(STREAM, 9, T0 + DAYS)),
    "a run_start stamped days ahead": lambda p: moved(p, RunStart, 3, DAYS),
    "a run_start stamped days behind": lambda p: moved(p, RunStart, 3, -DAYS),
    "a lost run_start": lambda p: p.without(RunStart, 3),
    "a lost run_stop": lambda p: p.without(RunStop, 2),
    "a run_stop stamped an hour late": lambda p: moved(p, RunStop, 2, 3600),
    "a run_stop that arrives late": lambda p: p.without(RunStop, 2).tell(
        1400, RunStop(STREAM, 2, T0 + 1220)
    ),
}


def punctual(p):
    """Run messages come from the producer of the prompter region, after its earlier events."""
    time = p.events.time
    control = []
    for at, m in p.control:
        edge = m.start if type(m) is RunStart else m.stop
        regions = ((time < edge) & (p.events.on == on) for on in (False, True))
        prompt, slow = sorted(p.sent[rows].max(initial=0) for rows in regions)
        control.append((max(at, (slow if slow < prompt + 1e-3 else prompt) + 1e-10), m))
    return replace(p, control=control)


@cache
def clean_delay(**night):
    [alert] = Producer.night(**night).run().alerts
    return alert - ONSET


def check(fault, lag, lost, **night):
    """The only alert comes after the onset, so the fault has raised none on the quiet sky."""
    clean = Producer.night(**night)
    faulty = fault(clean)
    outcome = faulty.run()
    [alert] = outcome.alerts
    assert 0 < alert - ONSET <= clean_delay(**night) + lag + 30
    dropped = sum(outcome.status.dropped.values())
    assert outcome.status.accepted + dropped == len(faulty.events)
    assert dropped <= clean.during(*lost).sum() + max(len(faulty.events) - len(clean.events), 0)
    return outcome


@pytest.mark.parametrize("with_runs", [True, False], ids=["runs", "no runs"])
@pytest.mark.parametrize("name", FAULTS)
def test_the_flare_is_found_and_the_quiet_sky_stays_quiet(name, with_runs):
    check(*FAULTS[name], runs=with_runs)


@pytest.mark.parametrize("name", RUN_FAULTS)
def test_wrong_run_messages_lose_nothing(name):
    outcome = check(RUN_FAULTS[name], 0, (0, 0))
    assert sum(r.livetime for r in runs(outcome.records)) == pytest.approx(1800, abs=25)


@pytest.mark.parametrize("ids", [True, False])
def test_an_old_run_sent_again_changes_no_run(ids):
    outcome = check(old_run_again, 0, (0, 0), ids=ids)
    clean = runs(Producer.night(ids=ids).run().records)
    assert [counts(r) for r in runs(outcome.records)] == list(map(counts, clean))


@pytest.mark.parametrize("period", [60, 200])
def test_a_second_producer_that_lags_costs_only_its_first_batch(period):
    clean = Producer.night(rate=5, background=5, factor=1, runs=False)
    second = np.arange(len(clean.events)) % 2 == 1
    outcome = clean.in_batches(second, period).run()
    assert not outcome.alerts
    assert sum(outcome.status.dropped.values()) <= clean.during(0, period).sum()
    livetime = sum(r.livetime for r in runs(outcome.records))
    assert livetime == pytest.approx(1860, abs=period)


def counts(record):
    return record.run, record.start, record.stop, record.livetime, record.n_on, record.n_off


@pytest.mark.parametrize(
    "name", ["ON 15 s behind", "OFF in batches", "sent every 60 s", "five minutes come late"]
)
def test_late_data_count_in_their_run(name):
    clean = Producer.night(factor=1)
    late = FAULTS[name][0](clean)
    late = late if "five" in name else punctual(late)
    expected, found = (runs(p.run().records) for p in (clean, late))
    assert [(r.run, r.n_on, r.n_off) for r in found] == [(r.run, r.n_on, r.n_off) for r in expected]
    assert [r.livetime for r in found] == pytest.approx([600] * 3, abs=10)


@pytest.mark.parametrize(
    ("name", "missing", "cause"),
    [("OFF stop for a while", 480, "OFF events"), ("a stall", 300, "no events")],
)
def test_missing_data_are_not_live_and_the_stream_says_why(name, missing, cause):
    outcome = FAULTS[name][0](Producer.night(factor=1)).run()
    found = runs(outcome.records)
    livetime = sum(r.livetime for r in found)
    assert livetime == pytest.approx(1800 - missing, abs=15)
    excess = sum(r.excess for r in found)
    assert excess == pytest.approx(livetime, abs=4 * np.sqrt(2.2 * livetime))
    assert any(cause in note for note in found[1].quality)
    assert any(cause in reason for reason in outcome.reasons)


def test_off_events_that_never_come_are_no_background_of_zero():
    night = Producer.night(factor=1)
    outcome = night.drop(~night.events.on).run()
    assert not outcome.alerts and not any(r.livetime for r in runs(outcome.records))
    assert all("OFF" in r.note for r in runs(outcome.records))


@pytest.mark.parametrize("background", [0, 0.004])
def test_the_lulls_of_a_faint_stream_stay_live(background):
    night = Producer.night(rate=0.005, background=background, factor=1, length=30 * 620)
    outcome = night.run()
    # A run without events is live once ten events have shown how faint the stream is.
    assert [r.livetime for r in runs(outcome.records)[10:]] == [600] * 20
    assert not outcome.alerts and not outcome.status.dropped


def test_a_late_flare_on_a_faint_stream_is_alerted_late():
    night = Producer.night(rate=0.02, background=0.002, factor=30, runs=False, length=2400)
    rows = night.during(ONSET, 1700)
    quiet_again = night.drop(night.during(1700, 2400) & (np.arange(len(rows)) % 30 > 0))
    outcome = quiet_again.hold(quiet_again.during(ONSET, 1700), 2100).run()
    assert len(outcome.alerts) == 1 and outcome.alerts[0] >= 2100
    assert not outcome.status.dropped


def random_fault(rng, p):
    """One fault that is over two minutes before the flare."""
    length = 10 ** rng.uniform(0.3, 2.4)
    end = rng.uniform(length, ONSET - 120)
    rows = p.during(end - length, end, on=[None, None, True, False][rng.integers(4)])
    rows &= p.sent < ONSET - 120
    match rng.choice(["drop", "repeat", "delay", "shift", "stall"]):
        case "drop":
            return p.drop(rows)
        case "repeat":
            return p.repeat(rows, rng.uniform(end, ONSET - 120))
        case "delay":
            return p.hold(rows, rng.uniform(end, ONSET - 120))
        case "shift":
            rows = p.during(end - min(length, 60), end)
            return p.shift(rows, rng.choice([-DAYS, -2400, 2400, DAYS]))
    return p.drop(p.during(end - length, end))


def random_night(seed, factor):
    rng = np.random.default_rng(seed)
    rate = 10 ** rng.uniform(-1, 0.5)
    night = {"rate": rate, "background": rate * rng.choice([0, 0.3, 1]), "factor": factor}
    night |= {"runs": rng.random() < 0.6, "ids": rng.random() < 0.5, "seed": seed}
    producer = Producer.night(**night)
    for _ in range(rng.integers(1, 6)):
        producer = random_fault(rng, producer)
    return night, producer


@pytest.mark.parametrize("seed", range(12))
def test_random_faults_neither_blind_nor_fool(seed):
    night, producer = random_night(seed, factor=10 if seed % 2 else 1)
    outcome = producer.run()
    assert outcome.status.accepted + sum(outcome.status.dropped.values()) == len(producer.events)
    assert len({record.id for record in outcome.records}) == len(outcome.records)
    if seed % 2:
        [alert] = outcome.alerts
        assert 0 < alert - ONSET <= clean_delay(**night) + 10
    else:
        assert not outcome.alerts


@pytest.mark.parametrize("seed", range(100, 104))
def test_random_faults_give_the_same_however_batched_or_restarted(seed):
    _, producer = random_night(seed, factor=10)
    messages = [message for _, message in producer.messages()]
    whole = []
    for message in messages:
        if whole and type(message) is Events and type(whole[-1]) is Events:
            whole[-1] = joined(whole[-1], message)
        else:
            whole.append(message)
    expected, engine, records = run(whole, engine=producer.engine()), producer.engine(), []
    rng = np.random.default_rng(seed)
    for message in in_batches(whole, rng, 20):
        records += engine.process(message)
        if rng.random() < 0.1:
            history = {}
            saved, engine = engine.snapshot(STREAM), producer.engine()
            engine.restore(saved, history)
    assert records + engine.finish() == expected
