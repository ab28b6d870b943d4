"""The history, the catalogue as its prior, and episodes that last for days."""

import json
from dataclasses import replace

import numpy as np
import pytest

from csea import grid
from flarewatch import simulation as toy
from flarewatch.data.crab import CRAB_FLUX
from flarewatch.data.errors import InputError
from flarewatch.data.messages import BadData, StreamKey, Tick
from flarewatch.data.records import Night
from flarewatch.engine import Engine
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.detection import stage as detection
from flarewatch.engine.reference import history, measure_baseline
from flarewatch.engine.reference.blocks import Block, BlockTable
from flarewatch.engine.reference.usual import usual_level
from flarewatch.io.baselines import measure_baselines, read_baselines, write_baselines
from nights import STREAM, T0, alerts, plain_events, run, runs, settings, toy_model

DAY = 86400
WINDOWS = {"length": 1800, "step": 1800}
FLUX = {"flux": 2e-11, "index": 2.7}
STANDARD = grid.power_law(2.7)
NOWHERE = {"ra": 10.0, "dec": -60.0}


def night(day, factor=1, seconds=300, features=False, **source):
    source = toy.Source(**{"flux": 2e-11 * factor} | source)
    plan = toy.Night(
        1, seconds, start=T0 + day * DAY, first_run=round(100 * day), features=features
    )
    return toy.simulate_night([source], plan, seed=round(100 * day))


def nights(*factors, first=0, **source):
    return [m for day, factor in enumerate(factors, first) for m in night(day, factor, **source)]


def config(baseline=None):
    return settings(baseline, windows=WINDOWS)


def news(records):
    return [alert.news for alert in alerts(records) if alert.news not in ("confirmed", "shape")]


def night_records(records):
    return [record for record in records if type(record) is Night]


def block(level=1.0, sky=1.0, zenith=20.0, index=2.7, seconds=1800.0):
    """Of exactly the expected counts: 0.2 events/s at level 1, over 0.1 of background."""
    conditions = Conditions(f"{zenith}", toy.response(zenith))
    unit = 0.2 / (toy.response(20.0).acceptance @ grid.power_law(index))
    signal = conditions.response.matrix @ grid.power_law(index) * unit * level * sky
    background = conditions.cosmic_rays * 0.1 * sky / toy.response(20.0).acceptance.dot(STANDARD)
    counts = seconds * np.array([signal + background, 5 * background])
    return OnOffDataset.of_slice(0, seconds, counts, 0.2, seconds, conditions)


def usual(datasets):
    blocks = BlockTable.of([Block.of(dataset) for dataset in datasets])
    return usual_level(blocks, np.arange(len(datasets)), datasets[0].conditions)


@pytest.mark.parametrize("index", [2.0, 3.5])
def test_blocks_give_the_spectrum_that_the_whole_responses_do(index):
    parts = [block(zenith=zenith, index=index, seconds=1e4) for zenith in (5.0, 35.0, 50.0)]
    found, whole = usual(parts).baseline, measure_baseline(parts[0] + parts[1] + parts[2])
    assert found.index == pytest.approx(index, abs=0.03)
    for part in parts:
        expected = part.expected(whole.spectrum).sum()
        assert part.expected(found.spectrum).sum() == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    "others",
    [
        pytest.param([{"sky": 0.5}] * 8, id="mostly clouds"),
        pytest.param([{"level": 8}] * 4, id="a start in a flare"),
    ],
)
def test_the_usual_level_is_that_of_the_clear_and_ordinary_nights(others):
    found = usual([block(**settings) for settings in others] + [block()] * 9)
    assert block().expected(found.baseline.spectrum).sum() == pytest.approx(360, rel=0.03)
    assert found.scatter == 0


def test_the_scatter_of_a_variable_source_is_measured():
    found = usual([block(level, seconds=1e5) for level in [0.7, 1.3] * 6])
    assert found.scatter == pytest.approx(0.3, rel=0.05)


@pytest.mark.parametrize("known_by", [{"target": "Mkn421"}, {"ra": 166.11, "dec": 38.21}])
def test_a_known_source_is_watched_from_its_first_second(known_by):
    first = alerts(run(night(0, flux=10 * CRAB_FLUX, **known_by), config()))[0]
    assert first.baseline.origin == "catalogue" and first.livetime <= 60
    [quiet] = runs(run(night(0, flux=0.3 * CRAB_FLUX, **known_by), config()))
    assert quiet.state == "quiet"


def test_the_history_takes_over_from_the_catalogue():
    """The last night is only a little above what is tolerated, and so is made long."""
    messages = nights(*[0.4] * 9, target="Crab", seconds=900) + night(9, 1.5, 2700, target="Crab")
    records = run(messages, config())
    origins = [record.baseline.origin for record in runs(records)]
    # The fifth night has only three to go by if the fourth is, by chance, a little brighter.
    assert origins[:4] == ["catalogue"] * 4 and origins[5:] == ["learned"] * 5
    [first] = alerts(records, "initial")
    assert first.time > "2026-01-24"


def test_emission_where_no_source_is_listed_is_news_once():
    records = run(nights(*[1] * 8, **NOWHERE), config())
    assert news(records) == ["new source", *["night"] * 5, "new level"]
    assert runs(records)[-1].baseline.origin == "learned"


def test_a_source_is_quiet_only_against_an_earlier_night():
    found = runs(run(nights(1, 1, seconds=1200), config()))
    assert [(record.state, record.baseline.nights) for record in found] == [
        ("learning", 0),
        ("quiet", 1),
    ]


def test_fourteen_bright_nights_are_one_flare():
    records = run(nights(*[6] * 14, seconds=200) + night(14, seconds=2400), config(FLUX))
    assert news(records) == ["flare", *["night"] * 14, "fainter", "quiet"]
    summaries = [alert for alert in alerts(records) if alert.news == "night"]
    for summary, record in zip(summaries, night_records(records), strict=False):
        assert (summary.n_on, summary.flux) == (record.n_on, record.flux)
    assert [record.night for record in night_records(records)[:2]] == ["2026-01-15", "2026-01-16"]


def test_evidence_adds_up_over_nights_too_short_to_show_a_flare():
    """Each night brings 2 nats of the 13 that are needed."""
    [first] = alerts(run(nights(*[2] * 24, seconds=50), config(FLUX)), "initial")
    assert first.livetime > 50 and first.onset[:10] < first.time[:10]


def test_a_high_state_that_lasts_becomes_the_usual_level(monkeypatch):
    monkeypatch.setattr(detection, "NEW_LEVEL_NIGHTS", 4)
    records = run(night(0, seconds=1200) + nights(*[8] * 6, 50, first=1), config())
    assert news(records) == ["flare", *["night"] * 4, "new level", "flare", "night"]


def test_night_by_night_equals_one_replay_and_the_daemon():
    days = [night(0, seconds=1200), night(1, 8), night(2, 8), night(3, seconds=2000), night(4)]
    whole = run([message for day in days for message in day], config())
    assert {"flare", "night", "quiet"} <= set(news(whole))

    resumed, saved, chunks = [], None, {}
    for day in days:
        engine = Engine(config())
        if saved is not None:
            engine.restore(saved, chunks)
        resumed += run(day, engine=engine)
        chunks |= {name: chunk for _, name, chunk in engine.take_history()}
        saved = engine.snapshot(STREAM)
    assert resumed == whole and len(chunks) == len(days)

    live = Engine(config())
    ticks = [message for day in days for message in (*day, Tick(STREAM, 7 * 3600))]
    assert [record for message in ticks for record in live.process(message)] == whole


def test_the_history_is_small_and_bounded(monkeypatch):
    monkeypatch.setattr(history, "MOST_NIGHTS", 3)
    engine, chunks, sizes = Engine(config()), {}, []
    for day in range(8):
        run(night(day, seconds=600), engine=engine)
        chunks |= {name: chunk for _, name, chunk in engine.take_history()}
        sizes.append(len(engine.snapshot(STREAM)))
    kept = [chunk for chunk in chunks.values() if chunk is not None]
    assert len(kept) == 3 and max(map(len, kept)) < 1000
    # The first snapshot is mostly one response. Data that might be the start of a flare are kept
    # for a while, with up to four more.
    assert max(sizes) < min(sizes[1:]) + 4 * sizes[0]
    with pytest.raises(InputError, match="damaged"):
        engine.restore(engine.snapshot(STREAM), {"2020-01-01": kept[0][:-5]})


def test_the_history_serves_another_host_with_another_model():
    first, second = Engine(config(), toy_model(0)), Engine(config(), toy_model(1))
    run(night(0, 5, seconds=1200, features=True), engine=first)
    second.reset(STREAM, {name: chunk for _, name, chunk in first.take_history()})
    [record] = runs(run(night(1, 5, features=True), engine=second))
    assert record.state == "quiet"
    assert record.baseline.rate == pytest.approx(record.excess / record.livetime, rel=0.25)


def test_bad_data_leave_the_history():
    engine = Engine(config())
    run(night(0, 30, seconds=1200), engine=engine)
    [(_, name, _)] = engine.take_history()
    engine.process(BadData(STREAM, T0, T0 + 1200, "wrong calibration"))
    assert engine.take_history() == [(STREAM, name, None)] and not engine.learned_baselines()


@pytest.mark.parametrize(("features", "left"), [(True, 300), (False, 240)])
def test_bad_data_reported_the_next_day_cost_the_night_only_a_part(features, left):
    """With a model each run is kept apart. Six runs with their own responses are four parts."""
    messages = toy.simulate_night(
        [toy.Source(flux=2e-11, zenith=(40, 10))], toy.Night(6, 60, start=T0, features=features)
    )
    bad = BadData(STREAM, T0 + 10, T0 + 20, "car lights")
    records = run(
        [*messages, Tick(STREAM, 7 * 3600), bad], config(), toy_model() if features else None
    )
    assert [record.livetime for record in night_records(records)] == pytest.approx([360, left])


def test_a_late_run_completes_its_night():
    records = run(night(0) + night(1, seconds=100) + night(0.05), config(FLUX))
    partial, whole = (record for record in night_records(records) if record.night == "2026-01-15")
    assert partial.start == whole.start and (partial.livetime, whole.livetime) == (300, 600)


def test_a_run_stamped_a_year_ahead_neither_blinds_nor_counts_as_a_night():
    wrong = night(365, seconds=60)
    messages = night(0, seconds=1200) + wrong + night(0.02) + night(0.03, 10)
    records = run(messages, config())
    [first] = alerts(records, "initial")
    assert first.time < "2026-01-15T21:44:30" and runs(records)[2].state == "learning"


def test_a_baseline_leaves_out_and_names_the_runs_that_disagree():
    left_out = []
    found = measure_baselines(
        nights(1, 6, 1, 0.1, 1, 1, seconds=1200), config(), None, lambda _, r: left_out.append(r)
    )
    assert [(left.run, left.ratio > 1) for left in left_out] == [(100, True), (300, False)]
    assert found[STREAM].flux == pytest.approx(2e-11, rel=0.25)


@pytest.mark.parametrize(("target", "episodes"), [("MSH 15-52", 0), ("Crab", 1)])
def test_a_baseline_of_format_1_holds_only_the_middle_of_an_extended_source(
    target, episodes, tmp_path
):
    path = tmp_path / "baselines.json"
    write_baselines(path, measure_baselines(night(0, seconds=1200, target=target), config(), None))
    content = json.loads(path.read_text()) | {"format_version": 1}
    assert content["baselines"][0].pop("as_point") is False
    path.write_text(json.dumps(content))
    records = run(night(1, 3.8, seconds=600, target=target), config(), None, read_baselines(path))
    assert len(alerts(records, "initial")) == episodes


def test_another_telescopes_flux_does_not_lock_out_one_without_an_area():
    stored = measure_baselines(night(0), config(), None)
    events = replace(plain_events((1200, 0.3, 2.7)), stream=StreamKey("Other", STREAM.target))
    [record] = runs(run([events], config(), baselines=stored))
    assert record.baseline.origin == "learned"
