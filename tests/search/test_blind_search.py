"""Simulated fields through the search and through the whole engine."""

from dataclasses import replace

import numpy as np
import pytest

from csea.sphere import project, unproject
from field_runs import SETTINGS, UNLISTED, finds, runs_of, troubled_field
from flarewatch import simulation as toy
from flarewatch.config.analysis import Analysis, Detection
from flarewatch.data.field import Position
from flarewatch.data.names import position_name
from flarewatch.data.records import SkyMap, unix_time
from flarewatch.engine import Engine
from flarewatch.engine.field import FieldSettings
from flarewatch.engine.field.search import FieldSearch
from flarewatch.engine.state import search as stored
from flarewatch.engine.steps import Disowned
from nights import T0, alerts, in_batches, run, runs, settings

TARGET = toy.Source(flux=0, ra=UNLISTED[0], dec=UNLISTED[1])
SHORT = toy.Night(runs=1, run_length=300, features=False)


def unlisted(east, north, **source):
    ra, dec = map(float, unproject(east, north, *UNLISTED))
    return toy.Source(**{"flux": 0} | source, ra=ra, dec=dec)


def burst(east=0.8, north=0.3, start=100, length=60, flux=4e-10):
    return unlisted(east, north, flares=[toy.Flare(start, length, flux=flux)])


def miss(found, source):
    return Position(found.ra, found.dec).separation(source.ra, source.dec)


def simulated(*sources, night=SHORT, seed=0, target=TARGET, **field):
    return toy.simulate_field(toy.Field([target, *sources], **field), night, seed)


@pytest.mark.parametrize("response", [True, False])
@pytest.mark.parametrize(
    "place", [(0.8, 0.3), (0.0, 0.5), (0.3, 0.0)], ids=["anywhere", "on axis", "by the target"]
)
def test_a_burst_opens_one_episode_and_becomes_a_stream(place, response):
    source = burst(*place)
    records = run(simulated(source, response=response))
    (alert,) = alerts(records, "initial")
    assert alert.triggers == ["field"] and alert.target == position_name(alert.ra, alert.dec)
    assert miss(alert, source) < 3.5 * alert.position_error < 0.2
    assert 80 <= unix_time(alert.onset) - T0 < unix_time(alert.time) - T0 <= 130
    assert alert.excess > 2
    assert {record.target for record in runs(records)} == {TARGET.target, alert.target}


def test_a_burst_whose_events_come_late_is_found_and_measured():
    (observed,) = runs_of(simulated(burst(length=2, flux=1e-8), response=False))
    events, rng = observed.events, np.random.default_rng(0)
    near = Position(*unproject(0.8, 0.3, *UNLISTED)).separation(events.ra, events.dec) < 0.5
    late = (abs(events.time - T0 - 101) < 1) & (near | (rng.random(len(events)) < 0.5))
    first = events.time < T0 + 130
    batches = events[first & ~late], events[late], events[~first]
    records = run([observed.opening, *batches, observed.closing])
    (alert,) = alerts(records, "initial")
    (record,) = (r for r in runs(records) if r.target == alert.target)
    assert record.n_on > 0.4 * np.count_nonzero(late & near) and record.livetime > 295


def test_maps_show_the_source_where_it_is():
    source = burst(flux=1e-9)
    records = run(simulated(source))
    maps = [record for record in records if isinstance(record, SkyMap)]
    assert maps[0].alert == alerts(records)[0].id and maps[-1].run == 1
    for sky in (maps[0], maps[-1]):
        values = np.array(sky.significance, float)
        peak = np.unravel_index(np.nanargmax(values), values.shape)
        north, east = (np.array(peak) - len(values) // 2) * sky.pixel
        x, y = project(source.ra, source.dec, sky.ra, sky.dec)
        assert np.hypot(east - x, north - y) < 0.15 and np.nanmax(values) > 5
        (theta,) = (each for each in sky.sources if each.target != TARGET.target)
        assert sum(theta.counts[:2]) > 4 * sum(theta.background[:2])
    assert 0.8 < np.nanstd(np.clip(values, -3, 3)) < 1.25


@pytest.mark.parametrize("psf", [0.1, 0.2])
def test_a_known_source_that_flares_gives_one_alert(psf):
    target = replace(TARGET, flux=2e-11, flares=[toy.Flare(100, 200, factor=100)])
    messages = simulated(target=target, camera=toy.Camera(psf=psf), response=psf == 0.1)
    baseline = {"flux": 2e-11, "index": 2.7} if psf == 0.1 else {"rate": 0.1}
    (alert,) = alerts(run(messages, settings(baseline)), "initial")
    assert alert.target == TARGET.target and "field" not in alert.triggers


def test_a_faint_source_is_found_over_several_runs_also_with_other_fields_between():
    source = unlisted(0.7, 0.7, flux=2.5e-12)
    night = toy.Night(runs=10, run_length=1200, pause=100, features=False, batch=1200)
    observed = runs_of(simulated(source, night=night))
    between = replace(night, run_length=20, pause=1280, start=night.start + 1240, first_run=100)
    elsewhere = runs_of(simulated(target=replace(TARGET, ra=200.0), night=between, seed=1))
    assert not list(finds(observed[:1]))
    find = next(finds(each for pair in zip(observed, elsewhere, strict=True) for each in pair))
    assert miss(find, source) < 0.15
    assert find.onset < find.slices[-1].stop - 1200


def test_a_burst_that_outshines_the_whole_field_gives_one_alert():
    messages = simulated(burst(length=10, flux=1e-7), night=replace(SHORT, run_length=200))
    assert len(alerts(run(messages), "initial")) == 1


def test_a_wide_source_is_found_once():
    night = toy.Night(runs=2, run_length=1200, features=False, batch=600)
    messages = simulated(unlisted(1.3, 0.3, flux=4e-10, extent=0.6), night=night)
    assert len(alerts(run(messages), "initial")) == 1


def test_the_stated_error_holds_68_percent_of_the_positions():
    night, inside = toy.Night(runs=1, run_length=40, features=False), []
    for seed in range(60):
        source = burst(*np.random.default_rng(seed).uniform(0.4, 1.1, 2), 20, 20, 6e-10)
        find = next(finds(runs_of(simulated(source, night=night, seed=seed))))
        inside.append(miss(find, source) < find.position_error)
    assert np.mean(inside) == pytest.approx(0.68, abs=3 * np.sqrt(0.68 * 0.32 / len(inside)))


@pytest.mark.parametrize("response", [True, False])
def test_gradients_stars_clouds_and_jumps_stay_within_the_allowance(response):
    night = toy.Night(runs=4, run_length=1800, features=False, batch=1800)
    field = troubled_field(np.random.default_rng(0), night, {"flux": 2e-11}, {"response": response})
    eager = FieldSettings("eager", Analysis(detection=Detection(hours_per_false_alarm=5)))
    # 0.4 are allowed in these 2 h, and chance gives over 3 of those once in a thousand times.
    assert len(list(finds(runs_of(toy.simulate_field(field, night)), settings=eager))) <= 3


@pytest.mark.parametrize("cut", ["regions", "around the target"])
def test_events_that_were_cut_beforehand_raise_no_alert(cut):
    (observed,) = runs_of(simulated(night=replace(SHORT, run_length=600), background=30))
    x, y = project(observed.events.ra, observed.events.dec, *observed.pointing)
    centres, radius = (1j ** np.arange(4), 0.11) if cut == "regions" else (np.ones(1), 1.0)
    kept = (abs(x + 1j * y + 0.5j * centres[:, None]) < radius).any(axis=0)
    assert not list(finds([observed._replace(events=observed.events[kept])]))


def test_a_flare_with_a_wide_halo_does_not_lower_the_model_elsewhere():
    def far_out(flares):
        target = replace(TARGET, flux=2e-11, flares=flares)
        field = {"camera": toy.Camera(psf=0.2), "response": False, "background": 50}
        (observed,) = runs_of(simulated(target=target, **field))
        search, view = FieldSearch(), observed.view()
        for step in observed.slices():
            search.update(SETTINGS, view, step)
        observation = search.observations[view.observation]
        model = observation.model(observation.layout(SETTINGS, view))
        return model.shares[model.layout.pixels.ring > 30].sum()

    # The halo holds a quarter of the events outside the mask.
    assert far_out([toy.Flare(0, 300, factor=200)]) > 0.88 * far_out([])


def test_placeholder_directions_are_no_source():
    (observed,) = runs_of(simulated())
    failed = np.arange(len(observed.events)) % 30 == 0
    observed.events.ra[failed], observed.events.dec[failed] = observed.pointing
    assert not list(finds([observed]))


def test_batching_and_restarts_change_no_record():
    messages = simulated(burst(start=130), night=replace(SHORT, runs=2, run_length=100, pause=10))
    expected, records, engine = run(messages), [], Engine(settings())
    assert len(alerts(expected, "initial")) == 1
    history = {}
    for message in in_batches(messages, np.random.default_rng(0), 50):
        records += engine.process(message)
        for key, name, chunk in engine.take_history():
            history.setdefault(key, {})[name] = chunk
        saved = {key: engine.snapshot(key) for key in engine.stored_keys}
        engine = Engine(settings())
        for key, snapshot in saved.items():
            engine.restore(snapshot, {n: c for n, c in history.get(key, {}).items() if c})
    assert records + engine.finish() == expected


def test_the_state_stops_growing_and_shrinks_between_runs():
    (observed,) = runs_of(simulated(night=replace(SHORT, run_length=3000), background=30))
    search, view, sizes = FieldSearch(), observed.view(), []
    for number, step in enumerate(observed.slices(), 1):
        search.update(SETTINGS, view, step)
        if number % 200 == 0:
            sizes.append(len(stored.save(search, None).search.data))
    search.close(view.observation)
    assert max(sizes) < 1.15 * sizes[0] < 130_000
    assert len(stored.save(search, None).search.data) < 15_000


def test_slices_without_events_are_searched_and_stored():
    (observed,) = runs_of(simulated(background=0.1))
    search, view = FieldSearch(), observed.view()
    for step in observed.slices():
        search = stored.load(stored.save(search, None), None) if not len(step.sky.time) else search
        assert search.update(SETTINGS, view, step) is None
    assert search.observations[view.observation].recent.events == len(observed.events)


def test_disowned_data_leave_no_evidence():
    (observed,) = runs_of(simulated())
    search, view = FieldSearch(), observed.view()
    for step in observed.slices():
        search.update(SETTINGS, view, step)
    search.disown(Disowned(T0 - 100, T0 - 50, "earlier", T0 + 300))
    assert search.observations
    search.disown(Disowned(T0 + 50, T0 + 60, "a car's headlights", T0 + 300))
    assert search == FieldSearch()
