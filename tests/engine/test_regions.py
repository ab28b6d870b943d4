"""Regions that the engine cuts from directions, on simulated fields with known fluxes."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ncx2

from csea.sphere import unproject
from flarewatch.data.field import PSF_ENERGIES, PSF_RADII, OffsetTable, Position
from flarewatch.data.messages import Events, RunStart
from flarewatch.data.records import Night as NightRecord
from flarewatch.data.records import Run, unix_time
from flarewatch.engine import Engine
from flarewatch.engine.field.pointing import PointingEstimate
from flarewatch.engine.field.regions import Circles, ReflectedRegions
from flarewatch.simulation import Field, Flare, Night, Source, simulate_field
from flarewatch.simulation.camera import Camera
from nights import STREAM, T0, alerts, in_batches, plain_events, run, runs, settings, toy_model

TARGET = Position(150.1, -15.0)
ONE_RUN = Night(runs=1, run_length=300, features=False)
FORMAT_1 = Path(__file__).parents[1] / "stored" / "format-1" / "states"
NOTHING = Circles(np.empty(0, complex), np.empty(0))


def place(east, north):
    """Degrees from the target. The first run points 0.5 deg north of it."""
    ra, dec = unproject(east, north, *TARGET)
    return {"ra": float(ra), "dec": float(dec)}


def source(flux=0.0, east=0.0, north=0.0, **others):
    return Source(flux=flux, **place(east, north), **others)


def analyse(messages, model=None, **targets):
    config = settings(targets={name: {"mute": True} | t for name, t in targets.items()})
    return {r.target: r for r in runs(run(messages, config, model))}


def without(messages, **fields):
    return [replace(m, **fields) if isinstance(m, RunStart) else m for m in messages]


def events_near(source, messages):
    at, batches = Position(source.ra, source.dec), (m for m in messages if isinstance(m, Events))
    return sum(np.count_nonzero(at.separation(m.ra, m.dec) < 0.11) for m in batches)


def assert_flux(record, flux):
    assert record.flux_error < 0.06 * flux
    assert record.power_law_flux == pytest.approx(flux, abs=4 * record.flux_error)


@pytest.mark.parametrize("offset", [0.35, 0.4, 0.5, 0.7, 2.0])
@pytest.mark.parametrize("radius", [0.05, 0.11, 0.2, 0.3])
def test_reflected_regions_touch_neither_each_other_nor_any_source(offset, radius):
    other = Circles(np.array([offset * 1j]), np.array([0.1]))
    centers = ReflectedRegions.around(offset + 0j, radius, 0.3, other).centers
    assert abs(centers) == pytest.approx(offset)
    assert np.all(
        abs(centers - centers[:, None])[np.triu_indices(len(centers), 1)] > 1.999 * radius
    )
    assert abs(centers - offset).min() > radius + 0.299
    assert abs(centers - offset * 1j).min() >= radius + 0.1


def test_a_source_too_near_the_pointing_has_no_reflected_region():
    assert ReflectedRegions.around(0.2 + 0j, 0.11, 0.3, NOTHING) is None


@pytest.mark.parametrize(("wobble", "point_like"), [(0, False), (0.15, True), (0.5, False)])
def test_the_background_is_unbiased_wherever_the_target_lies(wobble, point_like):
    """In so narrow a camera, a ring that ignored the acceptance would be over 5 sigma too low."""
    field = Field([source()], wobble, background=800, gradient=0, camera=Camera(width=0.8))
    messages = simulate_field(field, replace(ONE_RUN, run_length=100))
    if point_like:
        cut = OffsetTable(np.zeros(1), np.array([[0.3, 0.2]]))
        response = replace(messages[0].field, psf=None, rad_max=cut, rad_max_edges=(0.0,))
        messages = without(messages, field=response)
    config = settings(selection={"on_radius": 0.3})
    (record,) = runs(run(messages, config))
    assert record.n_on > 1500 and abs(record.significance) < 3.3


@cache
def crowded_field():
    sources = [source(2e-9), source(3e-9, north=1.0), source(4e-9, east=1.2, extent=0.25)]
    return simulate_field(Field(sources, background=20), ONE_RUN)


NEIGHBOURS = {"Opposite": place(0, 1), "Nebula": place(1.2, 0) | {"extent": 0.25}}


def test_each_source_in_the_field_gets_its_own_flux():
    records = analyse(crowded_field(), **NEIGHBOURS, Beyond=place(4, 0))
    assert set(records) == {STREAM.target, "Opposite", "Nebula"}
    for name, flux in {STREAM.target: 2e-9, "Opposite": 3e-9, "Nebula": 4e-9}.items():
        assert_flux(records[name], flux)
    assert records[STREAM.target].alpha > 1 / 11  # The opposite source takes some regions away.


def test_each_source_accounts_for_every_event():
    events = sum(len(m) for m in crowded_field() if isinstance(m, Events))
    for record in analyse(crowded_field(), **NEIGHBOURS).values():
        assert record.n_on + record.n_off + sum(record.dropped.values()) == events


def test_a_source_that_the_search_finds_leaves_the_off_regions_and_gets_a_stream():
    messages = simulate_field(Field([source(1e-10), source(2e-9, north=1.0)]), ONE_RUN)
    records = analyse(messages)
    found = records.pop(next(name for name in records if name.startswith("J1000")))
    assert_flux(found, 2e-9)
    assert records[STREAM.target].n_off < 0.1 * found.n_on


def test_the_records_of_a_found_source_hold_the_events_before_the_find():
    burst = source(north=1.2, flares=[Flare(100, 3, flux=1e-8)])
    messages = simulate_field(
        Field([source(), burst], response=False), replace(ONE_RUN, run_length=200)
    )
    records = run(messages)
    (alert,) = alerts(records, "initial")
    own = [r for r in records if isinstance(r, Run | NightRecord) and r.target == alert.target]
    assert len(own) == 2
    for record in own:
        assert record.livetime == pytest.approx(200, abs=1) and not record.quality
        assert record.n_on == pytest.approx(events_near(alert, messages), abs=1)


def test_a_source_that_is_found_late_says_from_when_it_is_measured():
    burst = source(north=1.2, flares=[Flare(250, 3, flux=1e-8)])
    records = analyse(simulate_field(Field([source(), burst], background=30), ONE_RUN))
    (found,) = (record for name, record in records.items() if name != STREAM.target)
    assert 50 < found.livetime < 200 and found.quality[0].startswith("live only from")


def beside_a_flare(east, flux=0.0, **field):
    """The records of a configured position near the target, which flares from 60 s on."""
    flaring = source(flares=[Flare(60, 240, flux=3e-9)])
    messages = simulate_field(Field([flaring, source(flux, east)], **field), ONE_RUN)
    config = settings(target=TARGET._asdict(), targets={"Beside": place(east, 0)})
    records = run(messages, config)
    return {r.target: r for r in runs(records)}, {a.target for a in alerts(records, "initial")}


@pytest.mark.parametrize(("response", "psf"), [(True, 0.1), (False, 0.1), (False, 0.15)])
@pytest.mark.parametrize("east", [0.2, 0.3])
def test_a_flare_that_spills_into_an_empty_position_is_subtracted(east, response, psf):
    records, alerted = beside_a_flare(east, response=response, camera=Camera(psf=psf))
    assert alerted == {STREAM.target}
    assert records["Beside"].livetime == pytest.approx(300, abs=1)
    assert abs(records["Beside"].significance) < 3.7


def test_a_source_beside_a_brighter_one_keeps_its_flux_and_its_alert():
    records, alerted = beside_a_flare(0.2, flux=5e-10)
    assert "Beside" in alerted
    assert records["Beside"].power_law_flux == pytest.approx(
        5e-10, abs=4 * records["Beside"].flux_error
    )
    assert_flux(records[STREAM.target], 3e-9 * 240 / 300)


def test_a_source_is_not_live_while_a_flare_lies_in_its_on_region():
    flaring = source(flares=[Flare(60, 240, flux=3e-9)])
    messages = simulate_field(Field([flaring], response=False), ONE_RUN)
    nebula = {"Nebula": place(0.25, 0) | {"extent": 0.3}}
    records = run(messages, settings(target=TARGET._asdict(), targets=nebula))
    assert {alert.target for alert in alerts(records)} == {STREAM.target}
    (record,) = (r for r in runs(records) if r.target == "Nebula")
    assert record.livetime <= 65 and "outshines" in record.quality[0]


def test_a_target_at_the_pointing_gets_its_flux():
    messages = simulate_field(Field([source(2e-9)], wobble=0, background=50), ONE_RUN)
    assert_flux(analyse(messages)[STREAM.target], 2e-9)


def test_a_catalogued_source_needs_no_configuration():
    crab = Source(flux=2e-9, ra=83.633, dec=22.014)
    messages = simulate_field(Field([Source(flux=0, ra=83.633, dec=21.0), crab]), ONE_RUN)
    assert_flux(analyse(messages)["Crab Nebula"], 2e-9)


def test_an_extended_source_is_contained_as_a_gaussian_under_a_gaussian_psf():
    psf = 1 - np.exp(-0.5 * (PSF_RADII[:, None] / 0.06) ** 2) * np.ones(len(PSF_ENERGIES))
    field = replace(crowded_field()[0].field, psf=OffsetTable(np.zeros(1), psf[None]))
    contained = field.matrix(0.5, 0.25, extent=0.3).sum() / field.matrix(0.5).sum()
    assert contained == pytest.approx(
        ncx2.cdf(0.25**2 / (0.06**2 + (0.3 / 1.51) ** 2), 2, 0), rel=0.01
    )


@pytest.mark.parametrize("features", [False, True])
@pytest.mark.parametrize("told", ["the pointing", "only the run", "nothing"])
def test_directions_need_no_response_and_no_announcement(features, told):
    """The telescope wobbles with no pause, while a flare is on in the second half."""
    flaring = source(1e-11, flares=[Flare(200, 200, flux=3e-10)])
    night = Night(runs=4, run_length=100, pause=0, features=features)
    messages = simulate_field(Field([flaring], wobble=0.7, background=30, response=False), night)
    config = settings({"rate": 0.05}, target=TARGET._asdict())
    model = toy_model() if features else None
    n_on = events_near(TARGET, messages)
    if told == "only the run":
        messages = without(messages, pointing_ra=None, pointing_dec=None)
    elif told == "nothing":
        messages = [m for m in messages if isinstance(m, Events)]
    records = run(messages, config, model)
    assert {r.target for r in runs(records)} == {STREAM.target}
    assert sum(r.livetime for r in runs(records)) == pytest.approx(400, abs=6)
    assert sum(r.n_on for r in runs(records)) == pytest.approx(n_on, rel=0.02)
    (alert,) = alerts(records, "initial")
    assert 200 < unix_time(alert.time) - night.start <= 230


def test_without_a_response_a_far_source_has_the_exposure_of_its_offset():
    """Its acceptance is 0.6 of the target's, and it is as bright."""
    sources = [source(1e-9), source(1e-9, north=2.0)]
    night = replace(ONE_RUN, features=True)
    messages = simulate_field(Field(sources, background=50), night)
    engine = Engine(settings(targets={"Far": place(0, 2)}), toy_model(), sum_only=True)
    run(messages, engine=engine)
    near, far = (analysis.everything for analysis in engine.analyses.values())
    assert far.excess / near.excess < 0.7
    rates = [each.excess / sum(each.livetimes.values()) for each in (near, far)]
    assert rates[1] == pytest.approx(rates[0], rel=0.25)


@pytest.mark.parametrize(("extent", "rate", "flares"), [(0, 1.5, 1), (0.25, 1.5, 0), (0.25, 10, 1)])
def test_a_state_of_format_1_knew_only_the_middle_of_an_extended_source(extent, rate, flares):
    """It had learned 0.3 events/s within 0.11 deg. The wider ON region gets five times as many."""
    engine = Engine(settings(target=TARGET._asdict() | {"extent": extent}))
    engine.restore((FORMAT_1 / "learned-baseline.msgpack").read_bytes())
    next_night = plain_events((600, rate, 2.7), background=0.03, start=T0 + 86400)
    assert len(alerts(run([next_night], engine=engine), "initial")) == flares


def test_the_pointing_is_found_from_the_events_and_followed():
    rng, estimate = np.random.default_rng(0), PointingEstimate()
    moved = []
    for north in [0.0] * 200 + [1.0] * 200:
        x, y = rng.normal([[0], [north]], 1.1, (2, 25))
        moved.append(estimate.update(*unproject(x, y, 359.9, 80.0)))
    assert not any(moved[:200]) and any(moved[200:208])
    assert estimate.position.separation(359.9, 81.0) < 4 * estimate.error < 0.1


def test_events_far_from_the_announced_pointing_are_not_live():
    messages = crowded_field()
    lost = [
        replace(m, ra=m.ra * 0, dec=m.dec * 0) if isinstance(m, Events) and n == 2 else m
        for n, m in enumerate(messages)
    ]
    record = analyse(lost, **NEIGHBOURS)[STREAM.target]
    assert record.livetime == pytest.approx(240) and "pointing" in record.quality[0]
    assert_flux(record, 2e-9)


@pytest.mark.parametrize("announced", [True, False])
def test_batching_and_restarts_change_no_record(announced):
    burst = source(east=1.0, flares=[Flare(60, 30, flux=2e-9)])
    night = Night(runs=2, run_length=100, pause=10, features=False)
    messages = simulate_field(Field([source(2e-11), burst], wobble=0.1), night)
    if not announced:
        messages = [m for m in messages if isinstance(m, Events)]
    config = settings({"rate": 0.1}, target=TARGET._asdict())
    whole = run(messages, config)
    assert [alert.triggers[0] for alert in alerts(whole, "initial")] == ["field"]

    engine, records, history = Engine(config), [], {}
    for message in in_batches(messages, np.random.default_rng(0), 100):
        records += engine.process(message)
        for key, name, chunk in engine.take_history():
            history.setdefault(key, {})[name] = chunk
        snapshots, engine = {k: engine.snapshot(k) for k in engine.stored_keys}, Engine(config)
        for key, snapshot in snapshots.items():
            engine.restore(snapshot, history.get(key))
    assert records + engine.finish() == whole
