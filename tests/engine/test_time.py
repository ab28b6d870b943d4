"""Windows, live time, and what becomes of bad time stamps."""

from dataclasses import replace

import numpy as np
import pytest

from flarewatch.data.errors import InputError
from flarewatch.data.messages import BadData, Events, RunStart, RunStop, StreamKey, Tick, joined
from flarewatch.data.records import unix_time
from flarewatch.engine import Engine
from flarewatch.simulation import Night, Source, response, simulate_night
from nights import STREAM, T0, alerts, plain_events, run, runs, settings, toy_model, windows


@pytest.mark.parametrize(("length", "step"), [(600, 60), (100, 40), (21, 7)])
def test_a_window_holds_the_events_of_its_time(length, step):
    events = plain_events((1500, 2, 2.7), background=0.5, start=T0 + 17)
    found = windows(run([events], settings(windows={"length": length, "step": step})))
    stops = np.array([unix_time(window.stop) for window in found])
    assert np.all(stops % step == 0) and np.all(np.diff(stops) == step)
    assert stops[0] - step <= events.time[0] and events.time[-1] < stops[-1]
    for window, stop in zip(found, stops, strict=True):
        on = events.on[(events.time >= stop - length) & (events.time < stop)]
        assert (window.n_on, window.n_off) == (on.sum(), (~on).sum())
        assert window.excess == pytest.approx(on.sum() - 0.2 * (~on).sum())
        assert window.livetime_estimated and not window.unfolded and window.flux is None
    assert max(window.livetime for window in found) == length


def test_the_day_yields_no_windows_and_no_comparison():
    nights = [plain_events((1800, 1, 2.7), start=T0 + day * 86400 * 400) for day in (0, 1)]
    found = windows(run([joined(*nights)]))
    assert [window.emd is None for window in found] == 2 * ([True] * 10 + [False] * 20)
    assert len({window.id for window in found}) == 60


def test_a_pause_is_dead_time_but_the_lulls_of_a_faint_stream_are_live():
    busy = runs(run([plain_events((900, 5, 2.7), (120, 0, 2.7), (900, 5, 2.7))]))
    assert [(r.run, r.livetime) for r in busy] == [(None, 900), (None, 900)]
    faint = plain_events((20_000, 0.01, 2.7))
    [whole] = runs(run([faint]))
    assert whole.livetime == pytest.approx(np.ptp(faint.time), abs=10)


def test_run_messages_set_live_time_and_alpha():
    events = plain_events((700, 2, 2.7), background=1)
    gap = (T0 + 101, T0 + 233)
    start = RunStart(STREAM, 7, T0, live_fraction=0.9, alpha=0.25, gaps=(gap,))
    early, after = events[events.time < T0 + 602], events[events.time >= T0 + 602][:50]
    engine = Engine(settings())
    [record] = runs(run([start, early, RunStop(STREAM, 7, T0 + 602), after], engine=engine))
    in_gap = int(((events.time >= gap[0]) & (events.time < gap[1])).sum())
    assert record.livetime == pytest.approx((602 - 132) * 0.9)
    assert (record.run, record.alpha, record.livetime_estimated) == (7, 0.25, False)
    assert record.n_on + record.n_off == len(early) - in_gap
    dropped = {"outside the good times": in_gap, "outside any run": len(after)}
    assert engine.status(STREAM).dropped == dropped


def test_a_run_without_events_or_without_use_measures_nothing():
    messages = [
        RunStart(STREAM, 1, T0, alpha=0.2, response=response(20.0)),
        RunStop(STREAM, 1, T0 + 600),
        RunStart(STREAM, 2, T0 + 700, unusable="the pointing is unknown"),
        RunStop(STREAM, 2, T0 + 1300),
    ]
    engine = Engine(settings())
    records = run(messages, engine=engine)
    empty, unusable = runs(records)
    for record in (empty, unusable):
        assert (record.livetime, record.flux, record.flux_upper_limit) == (0, None, None)
    assert "no events" in empty.note and not windows(records)
    assert "pointing" in unusable.note and "pointing" in engine.status(STREAM).reason


def test_a_short_run_of_a_faint_stream_can_be_live_without_events():
    start, stop = RunStart(STREAM, 2, T0 + 5000), RunStop(STREAM, 2, T0 + 5100)
    last = runs(run([plain_events((4990, 0.01, 2.7)), start, stop]))[-1]
    assert (last.run, last.livetime, last.n_on) == (2, 100, 0)


@pytest.mark.parametrize(
    ("stamps", "reason"),
    [
        ([0.0], "impossible time"),
        ([np.nan, np.inf, 1e18], "impossible time"),
        ([T0 + 1e8], "clock fault"),
        ([T0 + 1e8] * 5, "clock fault"),
        ([T0 + 2400], "clock fault"),
    ],
)
@pytest.mark.parametrize("row", [0, 400])
def test_a_wrong_time_stamp_never_moves_the_clock(stamps, reason, row):
    clean = plain_events((1200, 1, 2.7))
    bad = replace(clean[: len(stamps)], time=np.array(stamps), event_id=None)
    engine = Engine(settings())
    assert run([clean[:row], bad, clean[row:]], engine=engine) == run([clean])
    assert engine.status(STREAM).dropped == {reason: len(stamps)}


def test_a_lone_event_hours_away_is_set_aside():
    clean = plain_events((1200, 1, 2.7))
    before, after = (replace(clean[:1], time=np.array([T0 + h * 3600.0])) for h in (-5, 5))
    assert run([before, clean, after]) == run([clean])


def test_repeats_count_once_and_stragglers_count_within_the_lateness():
    clean = plain_events((600, 10, 2.7))
    order = np.argsort(clean.time + np.random.default_rng(0).uniform(0, 4.9, len(clean)))
    engine = Engine(settings())
    messages = [clean[order[:3000]], clean[order[2995:]], clean[:4]]
    assert run(messages, engine=engine) == run([clean])
    assert engine.status(STREAM).dropped == {"repeated": 5, "late": 4}


def test_a_tick_closes_the_last_window_and_spares_a_backlog():
    events = plain_events((900, 5, 2.7))
    engine, first = Engine(settings()), events.time < T0 + 630
    assert len(windows(engine.process(events[first]))) == 10
    assert len(windows(engine.process(Tick(STREAM, 60)))) == 1
    assert engine.status(STREAM).state == "not observing"
    assert windows(run([events[~first]], engine=engine))[-1].n_on == (events.time >= T0 + 300).sum()
    assert engine.status(STREAM).dropped == {}


def test_streams_share_nothing():
    one = plain_events((900, 1, 2.7))
    other = replace(plain_events((900, 3, 2.2), start=T0 + 1e6), stream=StreamKey("B", "b"))
    mixed = run([one[:300], other, one[300:]])
    assert [record for record in mixed if record.target == STREAM.target] == run([one])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"energy": None}, "no energy"),
        ({"stream": StreamKey("a", "b" * 1000)}, "characters"),
    ],
)
def test_unusable_events_are_refused_and_leave_no_trace(change, cause):
    engine = Engine(settings())
    events = Events(STREAM, T0 + np.arange(100.0), np.ones(100, bool), np.ones(100))
    with pytest.raises(InputError, match=cause):
        engine.process(replace(events, **change))
    assert not engine.streams


@pytest.mark.parametrize("batch", [1, 40])
@pytest.mark.parametrize("seconds", [2, 400])
def test_energies_in_gev_are_no_flare_however_they_are_batched(batch, seconds):
    quiet = plain_events((1200, 0.1, 2.7))
    energy = np.where(np.arange(40) % 8 == 7, 40.0, 300.0)
    wrong = Events(STREAM, T0 + 1205 + np.linspace(0, seconds, 40), np.ones(40, bool), energy)
    engine = Engine(settings({"rate": 0.1}))
    records = run([quiet, *(wrong[i : i + batch] for i in range(0, 40, batch))], engine=engine)
    status = engine.status(STREAM)
    assert not alerts(records) and status.dropped == {"energy in GeV": 40}
    assert "GeV" in status.reason


def test_a_rare_event_of_high_energy_counts():
    events = plain_events((3000, 0.05, 2.7))
    events.energy[[20, 90, -1]] = 80
    engine = Engine(settings())
    run([events], engine=engine)
    assert engine.status(STREAM).accepted == len(events)


def test_all_spellings_of_a_source_are_one_stream():
    events = plain_events((900, 1, 2.7))
    keys = [
        StreamKey("LST-1", "Mrk 421"),
        StreamKey("lst-1", "mrk421"),
        StreamKey("LST-1", "Mkn 421"),
    ]
    parts = [replace(events[i : i + 100], stream=keys[i // 100 % 3]) for i in range(0, 1000, 100)]
    assert run(parts) == run([replace(events, stream=keys[0])])


@pytest.mark.parametrize("gaps", [(), ((T0 + 100, T0 + 200),)])
def test_a_stall_is_cut_out_to_the_second(gaps):
    events = plain_events((600, 10, 2.7), background=10)
    events = events[(events.time < T0 + 301.5) | (events.time > T0 + 333.5)]
    messages = [RunStart(STREAM, 1, T0, alpha=0.2, gaps=gaps), events, RunStop(STREAM, 1, T0 + 600)]
    [record] = runs(run(messages))
    assert record.livetime == pytest.approx(568 - 100 * len(gaps), abs=0.2)


def test_off_events_lost_within_a_slice_are_no_excess():
    events = plain_events((600, 1, 2.7), background=50)
    events = events[events.on | (events.time < T0 + 300.5) | (events.time > T0 + 304)]
    assert not alerts(run([events], settings({"rate": 1})))


def test_bad_data_take_the_slices_that_are_still_open():
    events = plain_events((600, 1, 2.7), (8, 100, 2.7), (300, 1, 2.7), background=0.1)
    before = events.time < T0 + 608
    messages = [events[before], BadData(STREAM, T0 + 600, T0 + 608, "a car"), events[~before]]
    records = run(messages, settings({"rate": 1}))
    assert not alerts(records) and runs(records)[0].livetime == pytest.approx(900, abs=5)


def test_a_lull_after_wrong_time_stamps_does_not_confirm_them():
    events = plain_events((3000, 0.1, 2.7))
    events = events[(events.time <= events.time[99]) | (events.time > events.time[99] + 30)]
    wrong = replace(events[:3], time=T0 + 1e7 + np.arange(3.0), event_id=None)
    assert run([events[:100], wrong, Tick(STREAM, 30), events[100:]]) == run([events])


def test_input_that_ends_just_into_a_slice_loses_nothing():
    for seed in range(40):
        engine = Engine(settings())
        run([plain_events((15.05 + seed / 200, 20, 2.7), background=8, seed=seed)], engine=engine)
        assert not engine.status(STREAM).dropped


def test_fewer_off_regions_and_a_darker_sky_leave_the_next_night_live():
    messages = []
    for number, (alpha, share) in enumerate([(0.2, 1), (1.0, 0.1)]):
        start = T0 + 86400 * number
        events = plain_events((600, 1, 2.7), background=0.2, start=start)
        events = events[events.on | (np.random.default_rng(0).random(len(events)) < share)]
        messages += [RunStart(STREAM, number, start, alpha=alpha), events]
        messages.append(RunStop(STREAM, number, start + 600))
    assert [r.livetime for r in runs(run(messages))] == [600, 600]


def test_coarse_time_stamps_leave_the_time_between_them_live():
    events = plain_events((3600, 5, 2.7), background=1)
    [record] = runs(run([replace(events, time=events.time // 30 * 30)]))
    assert record.livetime == pytest.approx(3600, abs=30)


def test_one_source_can_get_events_of_two_kinds_from_two_inputs():
    scored = simulate_night([Source("Crab Nebula")], Night(runs=1, run_length=300))
    events = plain_events((300, 5, 2.7), start=T0 + 400)
    ra, dec = np.random.default_rng(0).normal((83.6, 22.5), 0.7, (len(events), 2)).T
    field = StreamKey(STREAM.telescope, "a field")
    start = RunStart(field, 2, T0 + 400, pointing_ra=83.6, pointing_dec=22.5)
    messages = [*scored, start, replace(events, stream=field, ra=ra, dec=dec)]
    found = [r for r in runs(run(messages, model=toy_model())) if r.target == "Crab Nebula"]
    assert [(r.run, r.model is None) for r in found] == [(1, False), (2, True)]
    assert [r.livetime for r in found] == pytest.approx([300, 300], abs=5)
