import base64
import re
import shutil

import numpy as np
import pytest

from command import flarewatch
from flarewatch.data.messages import BadData, RunStart, RunStop
from flarewatch.io.observations import by_target
from flarewatch.report.figures import night_figure, png
from flarewatch.report.figures.spectra import peak_and_quiet
from flarewatch.report.folder import write_report
from flarewatch.results import read_results
from flarewatch.simulation import Flare, Night, Source, simulate_night
from nights import STREAM, T0, plain_events
from pages import Page

QUIET = {"flux": 2e-11, "index": 2.7}
ODD_NAME = '<b>&"=1+1'


def short_night(*sources, **schedule):
    return simulate_night(sources, Night(runs=1, run_length=240, features=False, **schedule))


def test_the_page_says_what_flared_when_how_bright_and_how_sure(flare_results):
    assert "Toy blazar (Toy telescope) flared" in flarewatch("report", flare_results).stdout
    page, results = Page(flare_results), read_results(flare_results)
    top = page.text[: page.text.index("Data quality")]
    assert f"Began|2026-01-15 {results.alerts[0].onset[11:19]} UTC" in top
    assert 7 < float(re.search(r"Peak\|([\d.]+) Crab", top)[1]) < 10  # simulated: 8.5
    assert re.search(r"How sure\|chance fakes this .* sigma above its quiet level", top)
    assert f"gamma cut: {results.statuses[STREAM].dropped['gamma cut']:,}" in page.text
    images = [base64.b64decode(x.removeprefix("data:image/png;base64,")) for x in page.images]
    assert all(image.startswith(b"\x89PNG") for image in images)
    assert (flare_results / "night.png").read_bytes() in images


def test_the_spectra_compared_are_of_the_peak_and_of_the_quiet(flare_results):
    [target] = by_target(read_results(flare_results))
    chosen = peak_and_quiet(target)
    assert chosen["peak"].index == pytest.approx(2.2, abs=0.2)
    assert chosen["quiet"].index == pytest.approx(2.7, abs=0.3)
    assert chosen["quiet"].episode is None


def test_a_quiet_night_differs_from_one_that_was_not_watched(replayed):
    messages = short_night(Source(flux=2e-11))
    assert write_report(replayed(messages, baseline=QUIET)).startswith("No flare.")
    learning = replayed(messages)
    assert "not all data were watched" in write_report(learning)
    assert "could have been missed on Toy blazar" in Page(learning).text


def test_a_muted_flare_is_still_reported(replayed):
    messages = short_night(Source(flux=2e-10))
    folder = replayed(messages, baseline=QUIET, target={"mute": True})
    assert not read_results(folder).alerts
    assert "flared, and it was not over" in write_report(folder)
    assert "muted" in Page(folder).text


def test_a_retracted_flare_is_no_flare(replayed):
    messages = [*short_night(Source(flux=2e-10)), BadData(STREAM, T0, T0 + 240, "headlights")]
    folder = replayed(messages, baseline=QUIET)
    assert write_report(folder).startswith("No flare")
    assert re.search(r"Retracted\|[^|]*headlights", Page(folder).text)


def test_names_stay_text_in_page_figure_and_file_names(replayed):
    names = [ODD_NAME, "../$\\frac{$ λ 星"]
    folder = replayed(short_night(*(Source(name, ODD_NAME) for name in names)))
    write_report(folder)
    page = Page(folder)
    assert "b" not in page.tags
    assert all(f"|{name} ({ODD_NAME})|" in page.text for name in names)
    assert not any("b" in Page(path).tags for path in (folder / "report").glob("*.html"))
    files = [path.name for path in folder.glob("*/*")]
    assert len({name.split("_lightcurve")[0] for name in files if "lightcurve" in name}) == 2
    assert all(re.fullmatch(r"\w[\w+.-]+", name, re.ASCII) for name in files)


def test_events_without_response_runs_or_off_region(replayed):
    events = plain_events((300, 1, 2.7), (200, 6, 2.2))
    folder = replayed([events], baseline={"rate": 1.0})
    assert "no effective area" in write_report(folder)
    text = Page(folder).text
    for phrase in ("excess events a minute", "face value", "estimated from", "no OFF events"):
        assert phrase in text
    assert "None" not in text


def test_a_single_window_without_gamma_rays_and_an_unusable_run(replayed):
    other = STREAM._replace(target="At the pointing")
    unusable = [RunStart(other, 1, T0, unusable="no reflected region"), RunStop(other, 1, T0 + 60)]
    empty = simulate_night([Source(flux=0, background=0.2)], Night(1, 50, features=False))
    folder = replayed([*empty, *unusable])
    write_report(folder)
    assert "1 run not analysed: no reflected region" in Page(folder).text
    assert re.search(r"below \d", Page(folder).text)


def test_nights_years_apart_are_drawn_apart_and_flares_first(replayed):
    flaring = Source(flux=2e-11, flares=[Flare(60, 180, 8)])
    messages = short_night(flaring, start=T0 - 1e8) + short_night(Source(flux=2e-11), first_run=2)
    folder = replayed(messages, baseline=QUIET)
    [target] = by_target(read_results(folder))
    assert [len(night.flares) for night in target.nights] == [1, 0]
    assert [len(night.runs) for night in target.nights] == [1, 1]
    write_report(folder, most_figures=1)
    [drawn] = (folder / "report").glob("night-*.html")
    assert "2022111" in drawn.name
    assert "1 night not drawn" in Page(folder).text


def test_the_daemons_output_during_a_night(flare_results, tmp_path):
    for night in ("2026-01-14", "2026-01-15"):
        (tmp_path / night).mkdir()
        (tmp_path / night / "windows.jsonl").touch()
    assert write_report(tmp_path / "2026-01-14").startswith("No observations")
    shutil.copy(flare_results / "alerts.jsonl", tmp_path / night)
    assert "flared" in write_report(tmp_path)  # An alert can come before the first window.
    windows = (flare_results / "windows.jsonl").read_bytes()
    (tmp_path / night / "windows.jsonl").write_bytes(windows[:-100])
    assert "flared" in write_report(tmp_path)
    assert Page(tmp_path / night).images and Page(tmp_path).images


def test_independent_windows_hold_each_second_once(flare_results):
    [target] = by_target(read_results(flare_results))
    for field in ("livetime", "n_on"):
        in_windows = np.sum([getattr(window, field) for window in target.independent_windows])
        assert in_windows == pytest.approx(sum(getattr(run, field) for run in target.runs))


def test_a_folder_without_results_is_refused(tmp_path):
    assert "windows.jsonl" in flarewatch("report", tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_the_figure_is_drawn_from_the_whole_records(flare_results):
    write_report(flare_results)
    [target] = by_target(read_results(flare_results))
    assert (flare_results / "night.png").read_bytes() == png(night_figure(target.nights[0]))
