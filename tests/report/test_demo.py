import pytest

from command import flarewatch
from flarewatch.data.records import unix_time
from flarewatch.results import read_results
from flarewatch.workflows.demo import FLARE, NIGHT


def test_the_demo_finds_its_flare_and_leaves_inputs_that_replay(tmp_path):
    printed = flarewatch("demo", cwd=tmp_path).stdout
    folder = tmp_path / "flarewatch-demo"
    first, *later = read_results(folder).alerts
    start = NIGHT.start + FLARE.start
    assert "FLARE: Toy blazar" in printed
    assert 0 < unix_time(first.time) - start < 120
    assert {alert.episode for alert in later} == {first.episode}
    assert later[-1].type == "end"
    assert later[-1].index_change == pytest.approx(FLARE.index_change, abs=0.2)
    for pattern in ("report.html", "night.png", "fluxpoints/*_lightcurve_runs.fits"):
        assert list(folder.glob(pattern))

    inputs = "events.parquet", "--config", "flarewatch.toml"
    flarewatch("replay", *inputs, "--out", tmp_path / "again", cwd=folder / "example")
    assert 0 < unix_time(read_results(tmp_path / "again").alerts[0].time) - start < 120
