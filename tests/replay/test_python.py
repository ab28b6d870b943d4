"""The Python interface, and the walk-through of docs/python.md."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from astropy import units as u
from astropy.table import QTable
from astropy.time import Time

import flarewatch
from dl3_files import write_run
from flarewatch.config import Config
from flarewatch.workflows.archive import Inputs, replay_files

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def run_file(tmp_path_factory):
    """One gamma ray a second for 1,000 s, far above the Crab's level."""
    energy = 0.3 * (1 + np.random.default_rng(0).pareto(1.5, 1000))
    path = tmp_path_factory.mktemp("run") / "run.fits"
    return write_run(path, time=np.arange(0.5, 1000), energy=energy)


@pytest.fixture(scope="module")
def results(run_file):
    return flarewatch.replay(str(run_file), {"targets": {"Crab": {"baseline": {"crab": 0.1}}}})


def test_the_tables_have_units_and_times(results):
    (run,), (record,) = results.runs, results.records.runs
    assert run["target"] == "Crab"
    assert u.isclose(run["livetime"], 15 * u.min)
    assert u.isclose(run["flux"], record.flux * 1e4 * u.Unit("m-2 s-1"))
    assert u.isclose(run["baseline_flux"], 2.26e-12 * u.Unit("cm-2 s-1"))
    assert u.isclose((run["stop"] - run["start"]).to(u.s), 1000 * u.s)
    assert run["start"].unix == pytest.approx(Time(record.start).unix, abs=1e-3)
    assert run["threshold_energy"] == 1 * u.TeV
    assert "counts" not in results.runs.colnames
    assert len(results.nights) == 1
    assert results.alerts["type"][0] == "initial"
    assert len(results.points()) == len(record.points) > 0
    assert results.points()["dnde"].unit == u.Unit("cm-2 s-1 TeV-1")


def test_what_is_unknown_is_no_number(results):
    assert np.isnan(results.runs["flux_upper_limit"][0])
    assert results.nights["run"].mask.all()


def test_the_tables_can_be_saved(results, tmp_path):
    for table in results.windows, results.alerts, results.bands():
        table.write(tmp_path / "table.ecsv", overwrite=True)
        assert np.all(QTable.read(tmp_path / "table.ecsv")["flux"][-1] == table["flux"][-1])


def test_it_writes_nothing_and_equals_the_command(run_file, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    results = flarewatch.replay([run_file])
    assert list(tmp_path.iterdir()) == []
    assert list(run_file.parent.iterdir()) == [run_file]
    replay_files(Inputs([run_file], Config()), tmp_path)
    assert flarewatch.load(tmp_path).records == results.records
    assert repr(results).rsplit("\n\n", 1)[0] in capsys.readouterr().out


def test_empty_tables_keep_their_columns(run_file):
    alerts = flarewatch.replay(run_file, {"targets": {"Crab": {"mute": True}}}).alerts
    assert len(alerts) == 0
    assert alerts["flux"].unit == u.Unit("cm-2 s-1")
    assert isinstance(alerts["onset"], Time)


def test_bad_input_raises_and_a_bad_file_among_good_ones_warns(run_file, tmp_path):
    (cut := tmp_path / "cut.fits").write_bytes(run_file.read_bytes()[:4000])
    for arguments, cause in [
        (([],), "no files"),
        ((cut,), "cut.fits"),
        ((run_file, {"windows": {"lenght": 1}}), "lenght"),
        ((run_file, None, ROOT / "tests/stored/format-1/model.csea"), "Leave the model out"),
    ]:
        with pytest.raises(flarewatch.InputError, match=cause):
            flarewatch.replay(*arguments)
    with pytest.warns(UserWarning, match="cut.fits"):
        assert len(flarewatch.replay([cut, run_file]).runs) == 1


def test_importing_the_package_loads_no_library():
    code = "import sys, flarewatch; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_walk_through(shared_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "python.md").read_text().replace("../shared/data", str(shared_data))
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        if "gammapy" not in block:
            exec(block, names)
    # gammapy 2.1 fits a power law of 7.5e-11 to the brightest run; the curved flux is lower.
    assert names["runs"]["power_law_flux"].max().value == pytest.approx(7.5e-11, rel=0.1, abs=0)
    assert {"light-curve.png", "sky-map.png", "runs.ecsv"} <= {p.name for p in tmp_path.iterdir()}
    assert list(tmp_path.glob("datasets/*"))
