import pytest

from command import flarewatch
from csea.sphere import project
from flarewatch.data.nights import DAY
from flarewatch.data.records import unix_time
from flarewatch.notices.wording import episode_path
from flarewatch.results import read_results
from flarewatch.workflows.demo import BURST, BURST_DAY, FLARE, NIGHT, SOURCE, UNLISTED
from pages import Page

FLARE_START = NIGHT.start + FLARE.start


def test_the_demo_finds_its_flare_and_its_burst_and_leaves_inputs_that_replay(tmp_path):
    printed = flarewatch("demo", cwd=tmp_path).stdout
    folder = tmp_path / "flarewatch-demo"
    results = read_results(folder)
    burst, flare = (alert for alert in results.alerts if alert.type == "initial")
    assert "FLARE: Toy blazar" in printed
    assert 0 < unix_time(flare.time) - FLARE_START < 120
    assert 0 < unix_time(burst.time) - (NIGHT.start + BURST_DAY * DAY + BURST.start) < BURST.length
    assert abs(complex(*project(burst.ra, burst.dec, UNLISTED.ra, UNLISTED.dec))) < 0.1

    [end] = [a for a in results.alerts if a.type == "end" and a.episode == flare.episode]
    assert end.index_change == pytest.approx(FLARE.index_change, abs=0.2)
    quiet = next(night for night in results.nights if night.target == SOURCE.target)
    assert abs(quiet.flux - SOURCE.flux) < 4 * quiet.flux_error
    for alert in (burst, flare):
        pictures = Page(folder / "report" / episode_path(alert)).images
        assert [name.split("-")[0] for name in pictures[:3]] == ["panels", "map", "theta"]
    for pattern in ("report.html", "night.png", "fluxpoints/*_lightcurve_runs.fits"):
        assert list(folder.glob(pattern))

    inputs = "events.parquet", "--config", "flarewatch.toml", "--since", "2026-01-15"
    flarewatch("replay", *inputs, "--out", tmp_path / "again", cwd=folder / "example")
    assert 0 < unix_time(read_results(tmp_path / "again").alerts[0].time) - FLARE_START < 120
