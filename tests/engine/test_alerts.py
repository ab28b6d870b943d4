"""Flares, episodes, baselines, and the skies that must raise nothing."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from csea.distances import emd
from flarewatch import simulation as toy
from flarewatch.data.errors import InputError
from flarewatch.data.messages import BadData, Events, RunStart, Tick, joined
from flarewatch.data.records import unix_time
from flarewatch.engine import Engine
from flarewatch.io.baselines import measure_baselines, read_baselines, write_baselines
from flarewatch.simulation import Flare, Night, Source, simulate_night
from nights import STREAM, T0, alerts, plain_events, run, runs, settings, toy_model, windows

COARSE = {"step": 300}  # fewer windows to unfold, for the same sequential test
FLUX = {"flux": 2e-11, "index": 2.7}
QUIET = 3600, 0.3, 2.7


def night(*flares, runs=6, features=False, seed=0, start=T0, **source):
    source = Source(**{"flux": 2e-11, "flares": flares} | source)
    return simulate_night([source], Night(runs=runs, features=features, start=start), seed)


def seconds(iso):
    return unix_time(iso) - T0


def news(records):
    return [alert.news for alert in alerts(records)]


def test_a_flare_is_one_episode_with_the_right_numbers():
    messages = night(Flare(2000, 1800, 5, -0.5), ra=83.6, dec=22.0)
    first, *updates, last = alerts(run(messages, settings(FLUX, windows=COARSE)))
    assert (first.news, last.news) == ("flare", "quiet")
    # News of the shape that is already beyond doubt needs no confirmation.
    *early, faded = (alert.news for alert in updates)
    assert (
        sorted(early) in (["confirmed"], ["shape"], ["confirmed", "shape"]) and faded == "fainter"
    )
    assert {alert.episode for alert in (*updates, last)} == {first.episode}
    # The flare gains 0.7 nats a second, and the quiet sky loses 0.4.
    assert 2000 < seconds(first.time) <= 2060
    assert seconds(first.onset) == pytest.approx(2000, abs=40)
    assert first.false_alarms_per_year < 8.8 and last.false_alarms_per_year < 1e-100
    confirmed = next(alert for alert in updates if alert.false_alarms_per_year < 1e-6)
    during = min((seconds(confirmed.time) - 2000) / confirmed.livetime, 1)
    assert confirmed.baseline_multiple == pytest.approx(1 + 4 * during, rel=4 / confirmed.n_on**0.5)
    assert first.flux_crab == pytest.approx(first.flux / 2.26e-11)
    assert (first.ra, first.dec, first.background_proof) == (83.6, 22.0, True)
    assert 3800 + 1100 <= seconds(last.time) < 3800 + 2400
    assert last.index_change == pytest.approx(-0.43, abs=4 * last.index_change_error)
    assert first.triggers == ["likelihood"]
    assert sum(last.spectrum.weights) == pytest.approx(1)


def test_a_hardening_alone_fires_all_three_tests_and_gives_the_true_emd():
    messages = night(Flare(1800, 3000, 1, -0.7), flux=1e-9, runs=2, features=True)
    rate = toy.detected_rate(toy.power_law(2.7, 1e-9))
    records = run(messages, settings({"rate": rate}), toy_model())
    assert alerts(records)[-1].triggers == ["emd", "ks", "likelihood"]
    [window] = [w for w in windows(records) if seconds(w.stop) == 2400]
    x = np.linspace(-2, 3, 2001)
    true = emd(x, *(toy.detected_density(toy.power_law(index), x) for index in (2.7, 2.0)))
    assert window.emd == pytest.approx(true, rel=0.15) and window.drift


def test_a_softening_that_only_dims_is_drift_and_wakes_nobody():
    fading = toy.with_cutoff(toy.power_law(2.7), 1.0)
    messages = night(Flare(1800, 3000, 0.5, spectrum=fading), flux=1e-9, runs=3)
    records = run(messages, settings(FLUX | {"flux": 1e-9}))
    assert not alerts(records) and any(window.drift for window in windows(records))


def test_a_doubling_is_told_as_fast_as_a_new_flare_and_a_small_rise_is_not():
    events = plain_events((300, 0.3, 2.7), (600, 2, 2.7), (600, 2.4, 2.7), (300, 4.8, 2.7))
    found = alerts(run([events], settings({"rate": 0.3}, windows=COARSE)))
    assert [alert.news for alert in found] == ["flare", "confirmed", "brighter", "night"]
    # A new flare from 2.4 to 4.8 events/s takes 30 s, give or take 10.
    assert 1500 < seconds(found[2].time) <= 1570 and not found[0].background_proof


def test_a_cloud_over_a_flare_is_no_fading():
    events = under(3, (900, 1, 1), (900, 0.35, 0.35), (300, 1, 1))
    told = news(run([events], settings({"rate": 0.3}, windows=COARSE)))
    assert told[0] == "flare" and not {"fainter", "brighter"} & set(told)


def test_an_episode_spans_run_gaps_and_days_and_ends_when_unobserved_for_weeks():
    engine = Engine(settings({"rate": 0.3}, windows=COARSE))
    found = engine.process(plain_events((300, 2, 2.7), (600, 0, 2.7), (300, 2, 2.7)))
    assert len(alerts(found, "initial")) == 1
    assert news(engine.process(Tick(STREAM, 7 * 3600))) == ["night"]
    assert not engine.process(Tick(STREAM, 20 * 86400)) and engine.status(STREAM).episode
    [end] = engine.process(Tick(STREAM, 22 * 86400))
    assert (end.type, end.news) == ("end", "unobserved")


@pytest.mark.parametrize(
    ("start", "stop", "retracted"),
    [(590, 730, True), (100, 300, False), (590, 630, False)],  # The rest stands by itself.
)
def test_bad_data_retract_only_the_episode_that_rests_on_them(start, stop, retracted):
    events = plain_events((600, 0.3, 2.7), (120, 5, 2.7), (300, 0.3, 2.7))
    bad = BadData(STREAM, T0 + start, T0 + stop, "car lights")
    records = run([events, bad], settings({"rate": 0.3}, windows=COARSE))
    assert (len(alerts(records, "initial")), len(alerts(records, "retraction"))) == (1, retracted)


def test_bad_data_leave_an_open_episode():
    events = plain_events((600, 2, 2.7), (60, 100, 2.7), (120, 2, 2.7), (1800, 0.3, 2.7))
    cut, bad = np.searchsorted(events.time, T0 + 700), BadData(STREAM, T0 + 600, T0 + 660, "lights")
    records = run([events[:cut], bad, events[cut:]], settings({"rate": 0.3}, windows=COARSE))
    [end] = alerts(records, "end")
    assert 1200 < end.n_on < 2200  # The good data have 1,800, and the bad ones 6,000.


def test_a_target_can_be_muted_or_given_a_minimum_flux():
    messages = night(Flare(600, 1200, 3), Flare(2600, 1000, 30), runs=3)
    muted = run(messages, settings(FLUX, target={"mute": True}, windows=COARSE))
    assert not alerts(muted) and windows(muted)[-1].state == "flaring"
    [first] = alerts(run(messages, settings(FLUX, target={"min_flux": 2e-10})), "initial")
    assert 2600 < seconds(first.time) < 3000 and first.flux >= 2e-10


def test_a_flux_of_zero_watches_for_any_emission():
    config = settings({"flux": 0}, windows=COARSE)
    assert alerts(run(night(flux=5e-12, runs=2), config), "initial")
    assert not alerts(run(night(flux=1e-30, background=1.0), config))


def test_a_flux_needs_an_effective_area():
    with pytest.raises(InputError, match="effective area"):
        run([plain_events(QUIET)], settings(FLUX))


@pytest.mark.parametrize("features", [False, True])
@pytest.mark.parametrize("zenith", [(54, 5), (5, 54)])
def test_a_steady_source_is_learned_and_its_rising_or_setting_is_no_flare(features, zenith):
    messages = night(flux=1e-10, zenith=zenith, runs=8, features=features)
    records = run(messages, settings(windows=COARSE), toy_model() if features else None)
    found = windows(records)
    assert not alerts(records) and not any(window.drift for window in found)
    assert found[1].baseline is None and all(window.baseline for window in found[3:])
    assert {window.state for window in found} == {"learning"}
    # A run's own response is that of its middle.
    last = zenith[1] + (0 if features else (zenith[0] - zenith[1]) / 16)
    rate = toy.detected_rate(toy.power_law(2.7, 1e-10), float(last))
    assert found[-1].baseline.rate == pytest.approx(rate, rel=0.2)


@pytest.mark.parametrize("zenith", [(54, 5), (5, 54)])
@pytest.mark.parametrize("background", [0, 0.5])
def test_without_a_response_the_zenith_angle_gets_an_allowance(zenith, background):
    def replayed(*flares):
        messages = night(
            *flares, flux=1e-9, index=3.2, zenith=zenith, runs=10, background=background
        )
        return run([m for m in messages if isinstance(m, Events)], settings(windows=COARSE))

    steady = replayed()
    assert not alerts(steady)
    assert any("only large flares" in note for window in windows(steady) for note in window.quality)
    assert 9000 < seconds(alerts(replayed(Flare(9000, 600, 10)))[0].time) < 9060


def test_a_learned_baseline_is_frozen_in_an_episode():
    records = run(
        [plain_events(QUIET, (3600, 1.5, 2.7), background=0.05)], settings(windows=COARSE)
    )
    [first] = alerts(records, "initial")
    assert 3600 < seconds(first.time) < 3800
    assert windows(records)[-1].baseline.rate == pytest.approx(0.3, rel=0.15)


def test_a_warm_up_in_a_flare_is_revised_downward():
    events = plain_events((1800, 3, 2.7), QUIET, (600, 1.5, 2.7), background=0.2)
    [first] = alerts(run([events], settings(windows=COARSE)), "initial")
    assert 5400 < seconds(first.time) < 5600


def under(sky, *pieces):
    """`pieces` are (seconds, factor on the source, factor on the background)."""
    events, start = None, T0
    for seed, (length, source, background) in enumerate(pieces):
        part = plain_events(
            (length, sky * source, 2.7), background=background, start=start, seed=seed
        )
        events, start = part if events is None else joined(events, part), start + length
    return replace(events, event_id=None)


@pytest.mark.parametrize("baseline", [None, {"rate": 2}])
def test_clouds_and_moonlight_are_marked_and_neither_alert_nor_blind(baseline):
    events = under(2, (3600, 1, 1), (3000, 0.4, 0.4), (1800, 1, 1), (1800, 1, 6), (300, 3, 6))
    records = run([events], settings(baseline, windows=COARSE))
    [first] = alerts(records, "initial")
    assert 10_200 < seconds(first.time) < 10_300
    by_time = {seconds(window.stop): window for window in windows(records)}
    assert by_time[3600].state != "degraded" and by_time[4200].state == "degraded"
    assert "fell" in by_time[4200].quality[0] and "rose" in by_time[9000].quality[0]


@pytest.mark.parametrize(
    "pieces",
    [
        pytest.param([(2700, 1, 1), (1200, 1, 6), (3000, 0.45, 2.7)], id="a cloud in moonlight"),
        pytest.param([(7200, 1, 1), (3000, 0.4, 1)], id="a dip that is shorter than the past"),
    ],
)
def test_the_end_of_a_dim_spell_is_no_flare_and_a_real_one_is_found(pieces):
    records = run([under(2, *pieces, (900, 1, 1), (300, 4, 1))], settings(windows=COARSE))
    [first] = alerts(records, "initial")
    assert 0 < seconds(first.time) - sum(piece[0] for piece in pieces) - 900 <= 60


def test_a_cloud_is_not_learned_while_the_rising_source_keeps_the_off_rate_level():
    def clouded(events):
        cloudy = (events.time > T0 + 2400) & (events.time < T0 + 6000)
        return events[~cloudy | (rng.random(len(events)) < 0.6)]

    rng = np.random.default_rng(0)
    messages = night(flux=3e-9, zenith=(55, 25), runs=6, background=0.5)
    messages = [clouded(m) if isinstance(m, Events) else m for m in messages]
    assert not alerts(run(messages, settings(windows=COARSE)))


@pytest.mark.parametrize(("background", "episodes"), [(0.4, 0), (1, 1)])
def test_a_rise_after_the_warm_up_is_a_flare_unless_the_background_rose_too(background, episodes):
    events = under(5, (1800, 0.4, background), (1800, 1, 1))
    assert len(alerts(run([events], settings(windows=COARSE)), "initial")) == episodes


def test_a_rising_source_is_no_flare_without_a_zenith_column():
    messages = night(flux=3e-10, index=3.2, zenith=(55, 15), runs=8, background=0.3)
    events = [replace(m, zenith=None) for m in messages if isinstance(m, Events)]
    assert not alerts(run(events, settings(windows=COARSE)))


def test_a_shift_of_the_images_is_marked():
    messages = night(features=True, background=1.0, runs=3)
    for events in messages:
        if isinstance(events, Events):
            events.features["width"][events.time > T0 + 2400] *= 1.3
    found = windows(run(messages, settings(windows=COARSE), toy_model()))
    marked = [seconds(w.stop) for w in found if any("width" in note for note in w.quality)]
    assert marked and 2400 < marked[0] <= 3000


def test_outside_the_trained_zenith_range_shape_alerts_are_held():
    messages = night(features=True, zenith=(20, 55), flux=2e-10)
    records = run(messages, settings(windows=COARSE), toy_model(zenith=(0, 35)))
    last = windows(records)[-1]
    assert not alerts(records) and last.state == "degraded" and "zenith" in last.quality[0]


@pytest.mark.parametrize("features", [False, True])
def test_a_stored_baseline_alerts_at_dusk_and_outlives_its_model(features, tmp_path):
    models = (toy_model(0), toy_model(1)) if features else (None, None)
    path = tmp_path / "baselines.json"
    write_baselines(path, measure_baselines(night(features=features), settings(), models[0]))
    stored, config = read_baselines(path), settings(windows=COARSE)
    assert not alerts(
        run(night(features=features, seed=1, zenith=(45, 10)), config, models[1], stored)
    )
    bright = night(features=features, flux=2e-10, runs=1)
    assert seconds(alerts(run(bright, config, models[1], stored))[0].time) <= 20
    if not features:
        per_run = [record.flux for record in runs(run(night(), config))]
        assert stored[STREAM].flux == pytest.approx(np.mean(per_run), rel=0.05)


def test_a_new_model_takes_over_at_a_run_boundary_and_keeps_the_episode():
    old, new = toy_model(0), toy_model(1)
    messages = night(Flare(3000, 2000, 6), features=True, runs=8)
    engine, records = Engine(settings(windows=COARSE), old), []
    for message in messages:
        if isinstance(message, Events) and 3300 < message.time[0] - T0 < 3400:
            engine.reconfigure(settings(windows=COARSE), new, None)
        if isinstance(message, RunStart) and message.run == 4:
            assert engine.status(STREAM).episode is not None
        records += engine.process(message)
    assert [a.type for a in alerts(records) if a.type != "update"] == ["initial", "end"]
    for window in windows(records):
        assert window.model == (old.id if seconds(window.stop) <= 3900 else new.id)


def test_without_runs_a_new_model_takes_over_between_steps_and_loses_no_event():
    events = [m for m in night(features=True, runs=1, flux=1e-9) if isinstance(m, Events)]
    engine = Engine(settings(), toy_model(0))
    for message in (*events[:10], events[10][:100]):
        engine.process(message)
    engine.reconfigure(settings(), toy_model(1), None)
    found = windows(run([events[10][100:], *events[11:]], engine=engine))
    assert [w.model for w in found[:3]] == [toy_model(0).id, toy_model(1).id, toy_model(1).id]
    assert engine.status(STREAM).accepted == sum(map(len, events))


def test_a_restart_with_another_model_and_window_keeps_episode_and_baseline():
    messages = night(Flare(3000, 2000, 6), features=True, runs=8)
    half = next(
        i for i, m in enumerate(messages) if isinstance(m, Events) and m.time[0] > T0 + 3300
    )
    before, after = Engine(settings(), toy_model(0)), Engine(settings(windows=COARSE), toy_model(1))
    records = [record for message in messages[:half] for record in before.process(message)]
    after.restore(before.snapshot(STREAM))
    records += run(messages[half:], engine=after)
    assert [a.type for a in alerts(records) if a.type != "update"] == ["initial", "end"]
    stops = [seconds(window.stop) for window in windows(records)]
    assert np.all(np.diff(stops) > 0) and stops[-1] - stops[-2] == 300


def test_false_alarms_keep_to_the_set_rate():
    """At the tolerance, with alpha 5% too low, and set so loosely that there are some."""
    config = settings(
        {"rate": 0.25},
        detection={"hours_per_false_alarm": 1},
        selection={"alpha": 0.2 / 1.05},
        windows={"step": 600},
    )
    records = run([plain_events((24 * 3600, 0.3, 2.7), background=0.3)], config)
    quiet_hours = sum(window.state != "flaring" for window in windows(records)) / 6
    # The mean is at most one for each of these hours, and over half of that is spent.
    least, most = stats.poisson.ppf([0.001, 0.999], [quiet_hours / 2, quiet_hours])
    assert 0 < least <= len(alerts(records, "initial")) <= most


@pytest.mark.parametrize("method", ["likelihood", "contributions"])
def test_the_events_contributions_sum_to_their_windows_density(method):
    engine = Engine(settings(windows={"method": method}), toy_model(), keep_events=True)
    records = run(night(features=True, runs=2), engine=engine)
    by_id, found = {w.id: w for w in windows(records)}, engine.take_contributions()
    assert (
        len(np.unique(np.concatenate([part.time for part in found])))
        == engine.status(STREAM).accepted
    )
    for part in found:
        total = part.by_cell[part.cell[part.on]].sum(axis=0)
        assert total == pytest.approx(by_id[part.window_id].density, rel=1e-5)
