"""`replay` and `baseline` on a simulated night, clean and spoilt."""

import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from command import flarewatch
from dl3_files import write_run
from flarewatch import simulation
from flarewatch.config import Config
from flarewatch.data import records
from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import unix_time
from flarewatch.engine import Engine
from flarewatch.io.baselines import read_baselines
from flarewatch.results import read_results
from flarewatch.workflows.archive import Inputs, replay_files
from flarewatch.workflows.replay import replay
from flarewatch.workflows.replay_input import Archive, unused_names
from flarewatch.workflows.replay_summary import Summary
from nights import STREAM, plain_events, run, settings, toy_model
from reading import read

RESULT_FILES = ("windows.jsonl", "runs.jsonl", "alerts.jsonl")
QUIET = {"rate": 0.3}


@pytest.fixture(scope="module")
def night():
    source = simulation.Source(flux=3e-11, flares=[simulation.Flare(600, 300, factor=8)])
    messages = simulation.simulate_night([source], simulation.Night(runs=1, run_length=900))
    return simulation.night_table(messages)


@pytest.fixture(scope="module")
def site(night, tmp_path_factory):
    """A folder with a table, a model and a configuration that names the model."""
    folder = tmp_path_factory.mktemp("site")
    toy_model().save(folder / "toy.csea")
    pq.write_table(pa.table(night), folder / "night.parquet")
    (folder / "site.toml").write_text(
        f'model = "toy.csea"\n[targets."{STREAM.target}"]\nbaseline = {{ rate = 0.3 }}\n'
    )
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def replay_table(columns, folder):
    folder.mkdir(exist_ok=True)
    pyarrow.csv.write_csv(pa.table(columns), folder / "events.csv")
    messages = read(folder / "events.csv", features=toy_model().features)
    replay(messages, Engine(settings(QUIET), toy_model()), folder / "out")
    return read_results(folder / "out")


def test_disorder_zero_stamps_and_unused_nan_change_no_record(night, tmp_path):
    clean = night | {"time": np.floor(night["time"])}  # so that many events share a time
    count = len(clean["time"])
    rows = np.append(np.random.default_rng(0).permutation(count), [0, 1, 2])
    spoilt = {name: column[rows] for name, column in clean.items()}
    spoilt["time"][count:] = 0
    spoilt["unused"] = np.full(len(rows), np.nan)
    expected, found = replay_table(clean, tmp_path / "a"), replay_table(spoilt, tmp_path / "b")
    assert expected.alerts
    assert found[:3] == expected[:3]
    assert found.statuses[STREAM].dropped["impossible time"] == 3


def test_events_with_an_unusable_feature_are_counted_and_left_out(night, tmp_path):
    bad = np.flatnonzero(night["gammaness"] > 0.8)[[10, 20, 30]]
    name = simulation.FEATURES[1]
    spoilt = night | {name: night[name].copy()}
    spoilt[name][bad] = np.nan, np.inf, -9999
    without = {name: np.delete(column, bad) for name, column in night.items()}
    expected, found = replay_table(without, tmp_path / "a"), replay_table(spoilt, tmp_path / "b")
    assert found.statuses[STREAM].dropped["unusable feature"] == 3
    assert found.windows == expected.windows


def test_a_weather_gap_is_no_live_time(tmp_path):
    path = write_run(tmp_path / "run.fits", gti=[(0, 305), (605, 1000)])
    replay(read(path), Engine(settings()), tmp_path / "out")
    (record,) = read_results(tmp_path / "out").runs
    assert record.livetime == pytest.approx(700 * 0.9)
    assert (record.n_on, record.dropped["outside the good times"]) == (69, 30)


def test_a_name_full_of_markup_stays_text(night, tmp_path):
    name = '<b>&"=1+1'
    results = replay_table(night | {"target": np.full(len(night["time"]), name)}, tmp_path)
    assert {record.target for record in results.windows + results.runs} == {name}


def test_contributions_sum_to_their_windows_and_do_not_outlive_them(site, tmp_path):
    arguments = "replay", site / "night.parquet", "--config", site / "site.toml", "--out", tmp_path
    printed = flarewatch(*arguments, "--contributions").stdout
    assert f"FLARE: {STREAM.target}" in printed
    results = read_results(tmp_path)
    notices = [json.loads(line) for line in (tmp_path / "gcn.jsonl").read_text().splitlines()]
    assert [notice["alert_tense"] for notice in notices] == ["archival"] * len(results.alerts)

    table = pq.read_table(tmp_path / "contributions.parquet")
    assert len(set(table["time"].to_pylist())) == results.runs[0].n_on
    for window in results.windows:
        events = table.filter(np.array(table["window"]) == window.id).to_pydict()
        if events["time"]:
            assert len(events["time"]) == window.n_on
            assert events["time"][0].timestamp() >= unix_time(window.start)
            assert events["log10_energy"][0] == pytest.approx(window.log10_energy)
            summed = np.sum(events["contribution"], axis=0)
            assert summed == pytest.approx(window.density, rel=1e-3, abs=1e-5)

    first = contents(tmp_path)
    flarewatch(*arguments)
    del first["contributions.parquet"]
    assert contents(tmp_path) == first


def test_a_stored_baseline_is_used_and_a_misspelt_target_is_pointed_out(night, site, tmp_path):
    quiet = pa.table(night).filter(night["time"] < night["time"][0] + 550)
    pq.write_table(quiet, tmp_path / "quiet.parquet")
    (tmp_path / "typo.toml").write_text('model = "none.csea"\n[targets."Toy blaser"]\nmute = true')
    options = "--config", tmp_path / "typo.toml", "--model", site / "toy.csea"
    flarewatch("baseline", tmp_path / "quiet.parquet", *options, "-o", tmp_path / "quiet.json")
    options += "--baseline", tmp_path / "quiet.json", "--out", tmp_path / "out"
    done = flarewatch("replay", site / "night.parquet", *options)
    assert "Toy blaser" in done.stderr
    assert read_results(tmp_path / "out").alerts[0].baseline.origin == "stored"
    assert STREAM in read_baselines(tmp_path / "out" / "learned-baselines.json")


def test_another_telescopes_rate_is_pointed_out_as_unused():
    engine = Engine(Config())
    run([plain_events((1800, 1, 2.7))], engine=engine)
    rate = engine.learned_baselines()[STREAM]
    archive, other = Archive([], Config()), STREAM._replace(telescope="Other")
    assert not unused_names(archive, {STREAM: rate}, [STREAM])
    [warning] = unused_names(archive, {other: rate}, [STREAM])
    assert "another telescope: Other" in warning


def test_notices_are_sent_only_on_request(site, tmp_path):
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        config = site / "hooked.toml"
        hook = f'[notices]\nwebhook = "http://127.0.0.1:{server.server_port}/"'
        config.write_text((site / "site.toml").read_text() + hook)
        arguments = "replay", site / "night.parquet", "--config", config, "--out", tmp_path
        flarewatch(*arguments)
        assert received == []
        flarewatch(*arguments, "--notify")
        server.shutdown()
    assert len(received) == len(read_results(tmp_path).alerts) > 0
    assert all(b"archival" in body for body in received)


@pytest.mark.parametrize(
    ("culprit", "cause"),
    [
        ("absent.csv", "no such file"),
        ("featureless.csv", "lacks the model's features"),
        ("empty.parquet", "has no rows"),
        ("cut.fits", "cut short"),
        ("cut.csea", "model"),
        ("unknown.toml", "lenght"),
    ],
)
def test_bad_input_exits_2_and_leaves_earlier_results_whole(night, site, tmp_path, culprit, cause):
    path, out = tmp_path / culprit, tmp_path / "out"
    out.mkdir()
    for name in RESULT_FILES:
        (out / name).write_text("earlier\n")
    files, options = [site / "night.parquet"], ["--model", site / "toy.csea"]
    if culprit == "featureless.csv":
        pyarrow.csv.write_csv(pa.table(night).drop_columns(simulation.FEATURES[0]), path)
    elif culprit == "empty.parquet":
        pq.write_table(pa.table(night)[:0], path)
    elif culprit == "cut.fits":  # later than the table, so that windows have been written by then
        path.write_bytes(write_run(tmp_path / "run.fits", MJDREFI=58000).read_bytes()[:-4000])
    elif culprit == "cut.csea":
        path.write_bytes((site / "toy.csea").read_bytes()[:2000])
        options = ["--model", path]
    elif culprit == "unknown.toml":
        path.write_text("[windows]\nlenght = 300")
        options += ["--config", path]
    files += [] if path in options else [path]
    done = flarewatch("replay", *files, *options, "--out", out, status=2)
    (message,) = (line for line in done.stderr.splitlines() if "warning" not in line)
    assert message.startswith(f"flarewatch: {path}: ")
    assert cause in message
    assert contents(out) == dict.fromkeys(RESULT_FILES, b"earlier\n")
    if path in files and path.exists():
        assert len(read_results(out / "incomplete").runs) == 1


def test_a_damaged_run_among_good_ones_is_named_and_alone_writes_nothing(tmp_path):
    (data := tmp_path / "data").mkdir()
    (cut := data / "cut.fits").write_bytes(write_run(data / "good.fits").read_bytes()[:4000])
    with pytest.raises(InputError, match=r"cut\.fits.*The other data were analysed"):
        replay_files(Inputs([data], settings()), tmp_path / "out")
    assert read_results(tmp_path / "out").runs[0].n_on == 99
    with pytest.raises(InputError, match=r"cut\.fits"):
        replay_files(Inputs([cut], settings()), tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_the_summary_leads_with_flares_and_calls_no_unreferenced_source_quiet():
    def stream(name, *pieces):
        return replace(plain_events(*pieces, background=0.1), stream=StreamKey("T", name))

    messages = [
        stream("Absent", (900, 0, 2.5)),
        stream("Bright", (900, 3, 2.5)),
        stream(STREAM.target, (600, 0.3, 2.5), (300, 2, 2.5)),
    ]
    summary = Summary()
    for record in run(messages, settings(QUIET)):
        summary.update(record)
    flare, flaring, bright, absent = summary.paragraphs({})
    assert flare.startswith(f"FLARE: {STREAM.target}")
    assert flaring.startswith(f"{STREAM.target} (T): flaring")
    assert bright.startswith("Bright (T): not judged")
    assert "detected at" in bright
    assert "not detected" in absent
    assert "quiet" not in bright + absent


def test_a_failed_first_replay_leaves_no_folder(tmp_path):
    with pytest.raises(InputError, match="no events"):
        replay([], Engine(settings()), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_results_are_read_while_a_line_is_half_written_but_not_from_the_future(night, tmp_path):
    whole, out = replay_table(night, tmp_path), tmp_path / "out"
    with (out / "windows.jsonl").open("a") as file:
        file.write('{"id": "half')
    assert read_results(out) == whole
    (out / "summary.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="newer"):
        read_results(out)


def test_the_dated_folders_of_the_daemon_are_read_as_one(night, tmp_path):
    nights = []
    for day in (0, 1):
        nights.append(replay_table(night | {"time": night["time"] + 86400 * day}, tmp_path))
        (tmp_path / "out").rename(tmp_path / f"2026-01-{15 + day}")
    both = read_results(tmp_path)
    assert both.windows == nights[0].windows + nights[1].windows
    assert both.statuses == nights[1].statuses


def test_every_key_of_the_records_is_documented():
    page = "".join(path.read_text() for path in Path(__file__).parents[2].glob("docs/*.md"))
    kinds = *records.RECORD_KINDS, records.Status, records.BaselineRecord, records.Kernels
    assert [key for kind in kinds for key in kind.__struct_fields__ if f"`{key}`" not in page] == []
