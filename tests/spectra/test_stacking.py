import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from click.testing import CliRunner
from msgspec.structs import replace

from flarewatch import simulation as toy
from flarewatch.cli import app
from flarewatch.data.errors import InputError
from flarewatch.data.messages import BadData, Events
from flarewatch.engine import Engine
from flarewatch.io.fluxpoints import write_flux_points
from flarewatch.io.observations import by_target
from flarewatch.io.ogip import write_ogip
from flarewatch.io.stacks import Stack
from flarewatch.results import read_results
from flarewatch.workflows.replay import replay
from nights import T0, plain_events, run, runs, settings

FLUX, DAY = 5e-11, 86400


@pytest.fixture(scope="module")
def messages():
    """Thursday, Friday with a flare, and the Monday after; a second source is not there."""
    return [
        message
        for day, flares in ((0, []), (1, [toy.Flare(300, 300)]), (4, []))
        for message in toy.simulate_night(
            [toy.Source(flux=FLUX, flares=flares, zenith=(50, 10)), toy.Source("Dark", flux=0)],
            toy.Night(2, 300, 0, T0 + day * DAY, 10 * day + 1, 0.2 + day / 50, features=False),
            seed=day,
        )
    ]


@pytest.fixture(scope="module")
def folder(messages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    config = settings({"flux": FLUX, "index": 2.7}, windows={"step": 300})
    replay(messages, Engine(config), folder)
    return folder


@pytest.fixture(scope="module")
def blazar(folder):
    return [run for run in read_results(folder).runs if run.target == "Toy blazar"]


def stack(*arguments):
    return CliRunner().invoke(app, ["stack", *map(str, arguments)], catch_exceptions=False).stdout


def test_one_run_stacks_to_itself(blazar):
    record = Stack.of(blazar[:1]).record()
    for key in "n_on", "n_off", "livetime", "significance", "power_law_flux", "index":
        assert getattr(record, key) == pytest.approx(getattr(blazar[0], key), rel=2e-3)


def test_any_interval_is_stacked_to_the_minute(blazar, messages):
    stacked = Stack.of(blazar, T0 + 120, T0 + 420).dataset
    events = [m for m in messages if isinstance(m, Events) and m.stream.target == "Toy blazar"]
    inside = sum((m.on & (m.time >= T0 + 120) & (m.time < T0 + 420)).sum() for m in events)
    assert (stacked.n_on, stacked.livetime) == (inside, 300)
    assert Stack.of(blazar, T0 + 1000, T0 + 2000) is None


def test_the_ogip_files_fold_the_true_spectrum_into_their_counts(blazar, tmp_path):
    quiet = blazar[:2] + blazar[4:]
    path = write_ogip(quiet, tmp_path)
    on, header = fits.getdata(path, "SPECTRUM", header=True)
    off, area, matrix = (
        fits.getdata(tmp_path / header[key], 1) for key in ("BACKFILE", "ANCRFILE", "RESPFILE")
    )
    assert on["COUNTS"].sum() == sum(run.n_on for run in quiet)
    assert off["COUNTS"].sum() == sum(run.n_off for run in quiet)
    excess = on["COUNTS"] - off["COUNTS"] * on["BACKSCAL"] / off["BACKSCAL"]
    assert excess.sum() == pytest.approx(sum(run.excess for run in quiet), rel=1e-6)
    flux = FLUX * (area["ENERG_LO"] ** -1.7 - area["ENERG_HI"] ** -1.7)
    expected = (header["EXPOSURE"] * area["SPECRESP"] * flux) @ matrix["MATRIX"]
    assert np.abs(np.cumsum(excess - expected)).max() < 4 * np.sqrt(2 * on["COUNTS"].sum())
    times = fits.getdata(path, "GTI")
    assert (times["STOP"] - times["START"]).sum() == pytest.approx(1200, abs=0.01)


@pytest.mark.parametrize(("by", "stacks"), [("all", 1), ("night", 3), ("episode", 1), ("run", 6)])
def test_the_command_writes_one_dataset_for_each_group(folder, tmp_path, by, stacks):
    printed = stack(folder, "--by", by, "--target", "toy BLAZAR", "-o", tmp_path)
    assert len([*tmp_path.glob("*_pha.fits")]) == printed.count("sigma") == stacks


def test_data_that_are_disowned_days_later_leave_the_stacks(messages, blazar, tmp_path):
    """The first run's third minute proves bad. Saying so again, or of the future, is no news."""
    own = [message for message in messages if message.stream.target == "Toy blazar"]
    times = (T0 + 130, T0 + 170), (T0 + 130, T0 + 170), (T0 + 9 * DAY, T0 + 99 * DAY)
    bad = [BadData(own[0].stream, *interval, "car lights") for interval in times]
    replay(own + bad, Engine(settings({"flux": FLUX}, windows={"step": 300})), tmp_path)
    results = read_results(tmp_path)
    assert [r.note for r in results.runs if r.disowned] == ["bad data: car lights"]

    [target] = by_target(results)
    left, whole, lost = (
        Stack.of(target.runs),
        Stack.of(blazar),
        Stack.of(blazar, T0 + 120, T0 + 180),
    )
    assert left.dataset.n_on == whole.dataset.n_on - lost.dataset.n_on < whole.dataset.n_on
    assert target.runs[0].quality[-1] == "holds bad data: car lights"
    assert f"{left.dataset.livetime / 3600:.2f} h" in stack(tmp_path)


def test_what_cannot_be_stacked_is_refused(folder, blazar):
    with pytest.raises(InputError, match="no finished run of Vela"):
        stack(folder, "--target", "Vela")
    with pytest.raises(InputError, match="no live time"):
        stack(folder, "--until", "2020-01-01")
    with pytest.raises(InputError, match="damaged"):
        Stack.of([replace(blazar[0], counts=blazar[0].counts[:-9])])
    assert Stack.of(runs(run([plain_events((100, 1, 2.7))]))) is None


def test_nights_weeks_and_stacked_limits_are_exported(folder, tmp_path):
    write_flux_points(by_target(read_results(folder)), tmp_path)

    def table(pattern):
        [path] = tmp_path.glob(f"{pattern}.fits")
        return Table.read(path)

    assert list(table("Toy*lightcurve_nights")["livetime"]) == [600] * 3
    weeks = table("Toy*lightcurve_weeks")
    assert list(weeks["livetime"]) == [1200, 600]
    assert abs(weeks["flux"][1, 0] - FLUX) < 4 * weeks["flux_err"][1, 0]
    assert table("Toy*bands_runs")["flux"].shape == (6, 3)
    [limit] = table("Dark*lightcurve_stacked")["flux_ul"]
    assert limit < np.mean(table("Dark*lightcurve_runs")["flux_ul"])
    assert table("Dark*stacked_limits")["is_ul"].mean() > 0.5
