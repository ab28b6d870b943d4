"""The command line on public runs of H.E.S.S. and FACT."""

import csv
import json

import numpy as np
import pytest

from command import flarewatch
from flarewatch.config import load_config
from flarewatch.data.records import Alert, unix_time
from flarewatch.engine import Engine
from flarewatch.results import read_results
from nights import alerts, runs
from reading import analysed, read

QUIET_PKS = '[targets."PKS 2155-304"]\nbaseline = { flux = 1.5e-12, index = 3.5 }\n'


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "flarewatch.toml"
    path.write_text(QUIET_PKS)
    return path


@pytest.fixture(scope="module")
def flare(shared_data, config, tmp_path_factory):
    out = tmp_path_factory.mktemp("flare")
    runs = sorted((shared_data / "hess" / "flare").glob("*.fits.gz"), reverse=True)
    printed = flarewatch("replay", *runs, "--config", config, "--out", out).stdout
    return read_results(out), printed


@pytest.fixture(scope="module")
def calm(shared_data, config, tmp_path_factory):
    """The quiet runs against their configured level, the Crab against its own, and empty sky."""
    out, hess = tmp_path_factory.mktemp("calm"), shared_data / "hess"
    flarewatch("baseline", hess / "crab", "-o", out / "crab.json")
    folders = [hess / name for name in ("quiet", "crab", "empty")]
    options = "--config", config, "--baseline", out / "crab.json", "--out", out
    flarewatch("replay", *folders, *options)
    return read_results(out)


def test_the_flare_night_is_one_episode_that_opens_early(flare):
    results, printed = flare
    assert len({alert.episode for alert in results.alerts}) == 1
    assert [alert.type for alert in results.alerts].count("initial") == 1
    assert unix_time(results.alerts[0].time) - unix_time(results.runs[0].start) <= 200
    assert printed.startswith("FLARE: PKS 2155-304")


def test_the_flare_windows_have_densities_and_distances(flare):
    full = [window for window in flare[0].windows[20:] if window.livetime > 300]
    assert len(full) > 150
    for window in full:
        assert np.trapezoid(window.density, window.log10_energy) == pytest.approx(1, abs=0.01)
    assert np.mean([w.emd is not None and 0 <= w.ks <= 1 for w in full]) > 0.9


def test_quiet_steady_and_empty_sky_raise_no_alert(calm):
    results = calm
    assert results.alerts == []
    assert len({run.run for run in results.runs}) == 28
    assert all(run.livetime > 1000 for run in results.runs)  # also with the target at the pointing
    origins = {run.target: run.baseline.origin for run in results.runs if run.baseline}
    assert (origins["Crab Nebula"], origins["PKS 2155-304"]) == ("stored", "configured")


def test_each_run_agrees_with_gammapy(shared_data, flare, calm):
    runs = {run.run: run for run in flare[0].runs + calm.runs}
    pulls = []
    with (shared_data / "hess" / "gammapy-reference.csv").open() as file:
        for row in csv.DictReader(file):
            run = runs[int(row["run"])]
            assert run.start == row["start_utc"] + "Z"
            assert run.livetime == pytest.approx(float(row["livetime_s"]), rel=0.005)
            assert run.n_on == pytest.approx(int(row["n_on"]), abs=2)
            flux, error = float(row["flux_above_1tev"]), float(row["flux_error"])
            pulls.append(abs(run.power_law_flux - flux) / error)
    assert len(pulls) == 13
    assert np.median(pulls) <= 0.5
    assert max(pulls) <= 1.5


@pytest.mark.parametrize("run", range(33787, 33795))
def test_a_cold_start_on_each_flare_run_alerts_in_time(shared_data, config, run):
    start, events, _ = read(*(shared_data / "hess" / "flare").glob(f"*{run}.fits.gz"))
    engine = Engine(load_config(config))
    records = engine.process(start) + engine.process(events[events.time < start.start + 210])
    first = next(record for record in records if isinstance(record, Alert))
    assert unix_time(first.time) - start.start <= (200 if run == 33787 else 75)


def test_an_extended_source_is_one_stream_under_its_three_names(shared_data):
    folder = shared_data / "hess" / "extended"
    records = analysed(*(next(folder.glob(f"*{n}.fits.gz")) for n in (20137, 20151, 20283)))
    own = [run for run in runs(records) if not run.target.startswith("HESS J")]
    assert [run.target for run in own] == ["MSH 15-52"] * 3
    assert len(runs(records)) > 6 and not alerts(records)


def test_the_fact_runs_give_the_crab_and_stay_quiet_against_it(shared_data, tmp_path):
    folder, stored = shared_data / "fact-dl3", tmp_path / "crab.json"
    flarewatch("baseline", folder, "-o", stored)
    (crab,) = json.loads(stored.read_text())["baselines"]
    assert crab["flux"] == pytest.approx(1.88e-11, rel=0.15, abs=0)
    assert crab["index"] == pytest.approx(2.77, abs=0.15)
    flarewatch("replay", *folder.iterdir(), "--baseline", stored, "--out", tmp_path)
    results = read_results(tmp_path)
    assert (len(results.runs), results.alerts) == (125, [])
