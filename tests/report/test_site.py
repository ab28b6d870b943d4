import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from csea.counts import li_ma_significance
from flarewatch.data.crab import CRAB_FLUX
from flarewatch.data.errors import InputError
from flarewatch.data.records import Run, Window
from flarewatch.notices.wording import episode_path
from flarewatch.report import figures, folder
from flarewatch.report.brightness import common_scale
from flarewatch.report.figures.choice import Figures
from flarewatch.report.folder import write_report
from flarewatch.report.site import source_path
from flarewatch.report.sources import combined
from flarewatch.results import Results
from made_up import QUIET, alert, append, measured, night, sky_map
from nights import T0
from pages import Page

EPISODE = {"episode": "episode/1", "state": "flaring"}
HISTORY = [
    *night(0),
    *night(1, telescope="MAGIC", target="Mkn421"),
    *night(2),
    *night(4, 4.0, **EPISODE),
    *night(5, 4.1, **EPISODE),
    *night(7),
    alert(4, news="flare"),
    alert(7, 1100, type="end", news="quiet", reason="it is back at its quiet level"),
    sky_map(5, episode="episode/1", alert="episode/1-4-100"),
    *night(0, 0.1, target="Faint"),
    *night(0, 2.0, target="Bright"),
]


@pytest.fixture
def undrawn(monkeypatch):
    """The figures that were asked for. None is rendered."""
    asked = []
    for name in figures.__all__:
        monkeypatch.setattr(figures, name, lambda *_, name=name: asked.append(name))
    monkeypatch.setattr(folder, "png", lambda _: b"")
    return asked


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    results = append(tmp_path_factory.mktemp("history"), HISTORY)
    return results, write_report(results, most_figures=1)


def test_flares_lead_and_detections_follow(history):
    results, printed = history
    assert printed.splitlines()[:3] == [
        "Mrk 421 flared.",
        "  Mrk 421: peak 4.1 Crab, or (9.3 +- 0.2)e-11 cm-2 s-1 above 1 TeV, 41.0 sigma",
        "  Bright (FACT): average 2.0 Crab, or (4.5 +- 0.2)e-11 cm-2 s-1 above 1 TeV, 20.0 sigma",
    ]
    table = Page(results).text.partition("|Sources|")[2]
    assert table.index("Mrk 421") < table.index("Bright") < table.index("Faint")


def test_every_link_and_picture_leads_to_a_file(history):
    results, _ = history
    for path in results.rglob("*.html"):
        page = Page(path)
        for address in (*page.links, *page.images):
            assert address.startswith("data:") or (path.parent / address).is_file()
    assert all(image.startswith("data:") for image in Page(results).images)


def test_a_sources_page_joins_its_telescopes_and_spellings(history):
    text = Page(history[0] / "report" / source_path("Markarian 421")).text
    assert "|MAGIC|" in text
    assert "2.0 h in 6 nights" in text
    assert "Bayesian blocks (FACT)|3, over 5 nights|" in text
    assert "Fractional variability (FACT)|0.75 +- 0.02|" in text
    assert "Fastest doubling|23.6 h +- 7%, falling from 2026-01-20" in text


def test_two_calibrations_of_a_steady_source_are_no_variability(tmp_path, undrawn):
    nights = [
        night(n, 1.4 if n > 2 else 1.0, telescope="MAGIC" if n > 2 else "FACT") for n in range(6)
    ]
    write_report(append(tmp_path, [record for each in nights for record in each]))
    text = Page(tmp_path / "report" / source_path("Mrk 421")).text
    for telescope in "FACT", "MAGIC":
        assert f"Bayesian blocks ({telescope})|1, over 3 nights" in text
        assert f"Fractional variability ({telescope})|none beyond the errors" in text


def test_an_episodes_page_has_what_a_shifter_needs(history):
    page = Page(history[0] / "report" / episode_path("episode/1"))
    for label in ("Began", "First alert", "Peak", "Ended", "How sure", "Nights"):
        assert f"|{label}|" in page.text
    assert [name.split("-")[0] for name in page.images] == ["panels", "map", "theta", "nights"]


@pytest.mark.parametrize(
    ("fields", "green"),
    [
        ({}, True),
        ({"baseline": replace(QUIET, origin="learned", nights=2)}, True),
        ({"baseline": replace(QUIET, origin="learned")}, False),
        ({"state": "learning"}, False),
        ({"state": "degraded"}, False),
        ({"evidence": None, "baseline": None}, False),
    ],
)
def test_only_a_source_watched_against_a_reference_is_green(tmp_path, undrawn, fields, green):
    write_report(append(tmp_path, night(0, **fields)))
    for path in tmp_path.rglob("*.html"):
        assert set(Page(path).colours) == {"quiet" if green else "unsure"}


def test_a_run_that_could_not_be_analysed_keeps_the_verdict_amber(tmp_path, undrawn):
    lost = measured(Run, T0 + 2000, 0, run=2, note="no live time", state="degraded")
    assert "not all data were watched" in write_report(append(tmp_path, [*night(0), lost]))
    assert "1 run could not be analysed" in Page(tmp_path).text


def test_only_what_changed_is_drawn_again(tmp_path, undrawn):
    write_report(append(tmp_path, HISTORY))
    (tmp_path / "report" / "my-notes.png").touch()
    before = set((tmp_path / "report").iterdir())
    undrawn.clear()
    write_report(tmp_path)
    assert not undrawn
    write_report(append(tmp_path, night(8)))
    assert sorted(undrawn) == ["long_term_figure", "night_figure"]
    [removed] = before - set((tmp_path / "report").iterdir())
    assert removed.name.startswith("nights-")


def test_the_results_of_the_first_release_give_a_report(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored/format-1/output", tmp_path / "output")
    assert "flared" in write_report(tmp_path / "output")
    assert Page(tmp_path / "output" / "2026-01-15").images


def test_records_combine_by_their_live_time():
    total = combined([measured(Window, T0, 100, 4.0), measured(Window, T0 + 100, 300, 0.0)])
    assert (total.n_on, total.n_off, total.livetime) == (80, 200, 400)
    assert total.significance == pytest.approx(li_ma_significance(80, 200, 0.2))
    assert total.flux_crab == pytest.approx(1)
    assert total.flux_error / CRAB_FLUX == pytest.approx(0.1 * 10**0.5 / 4)
    assert total.flux_upper_limit is None
    nothing = combined([measured(Window, T0 + start, 100, 0.0) for start in (0, 100)])
    assert nothing.flux_upper_limit == pytest.approx(1.645 * nothing.flux_error, abs=0)


@pytest.mark.parametrize(
    ("first", "second", "label"),
    [
        ({"covered_energy": 0.3}, {"covered_energy": 0.3}, "> 1 TeV"),
        ({"covered_energy": 2.0}, {"covered_energy": 2.0}, "> 2 TeV"),
        ({"covered_energy": 2.0}, {"covered_energy": 0.5}, "> 1 TeV"),
        ({"threshold_energy": 0.3}, {"threshold_energy": 0.3}, "> 300 GeV"),
        ({"threshold_energy": 0.3}, {"threshold_energy": 0.5}, "> 1 TeV"),
        ({"flux": None}, {"flux": None}, "Excess events"),
    ],
)
def test_light_curves_follow_the_threshold_or_an_energy_that_is_covered(first, second, label):
    assert label in common_scale([measured(Window, T0, 60, **f) for f in (first, second)]).label


def test_figures_one_by_one():
    draw = Figures(Results.of(HISTORY, {}))
    [axes] = draw.long_term().axes
    [blocks] = [lines for lines in axes.collections if lines.get_label() == "Bayesian blocks"]
    assert [line[0, 1] for line in blocks.get_segments()] == pytest.approx([1, 4.05, 1])
    assert "2026-01-20" in draw.light_curve("mkn 421").axes[0].get_xlabel()
    with pytest.raises(InputError, match=r"Choose from .*Bright"):
        draw.night("Nothing")
    with pytest.raises(InputError, match="too few gamma rays"):
        draw.spectrum("Faint")


def test_a_map_has_east_on_the_left_and_its_source_on_the_excess():
    [axes] = Figures(Results.of(HISTORY, {})).sky_map(night="2026-01-20").axes
    [image], [circle] = axes.images, axes.patches
    assert axes.xaxis_inverted()
    x, y = axes.transData.transform(circle.center)
    assert image.get_cursor_data(type("Pointer", (), {"x": x, "y": y})) == 12
